#include "http/head.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define TOKEN_MARKS "!#$%&'*+-.^_`|~"

void http_head_free(struct http_head *head)
{
    buf_free(&head->text);
}

/* Returns the length through the first empty line that ends at `from` or later, or 0. */
static size_t measure(const char *bytes, size_t length, size_t from)
{
    for (size_t at = from ? from : 1; at < length && at < HTTP_MAX_HEAD; at++) {
        if (bytes[at] == '\n' &&
            (bytes[at - 1] == '\n' || (at > 1 && bytes[at - 1] == '\r' && bytes[at - 2] == '\n')))
            return at + 1;
    }
    return 0;
}

bool http_head_may_end(const struct buf *bytes, size_t seen)
{
    return bytes->length >= HTTP_MAX_HEAD || measure(buf_text(bytes), bytes->length, seen) > 0;
}

bool http_is_token(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr(TOKEN_MARKS, *at))
            return false;
    }
    return *text != '\0';
}

bool http_has_control(const char *text)
{
    while (*text == '\t' || !iscntrl((unsigned char)*text))
        text++;
    return *text != '\0';
}

/* Returns the next line, or NULL if it holds a control character. */
static char *take_line(char **rest)
{
    char *line = strsep(rest, "\n"), *end = line + strlen(line);
    if (end > line && end[-1] == '\r')
        end[-1] = '\0';
    return http_has_control(line) ? NULL : line;
}

static bool split_field(char *line, struct http_field *out)
{
    out->name = strsep(&line, ":");
    if (!line || !http_is_token(out->name))
        return false;
    out->value = line + strspn(line, " \t");
    for (char *end = strchr(line, '\0'); end > out->value && isblank((unsigned char)end[-1]);)
        *--end = '\0';
    return true;
}

static ssize_t parse(const void *bytes, size_t length, struct http_head *out)
{
    size_t size = measure(bytes, length, 0);
    if (size == 0)
        return length < HTTP_MAX_HEAD ? 0 : -EBADMSG;
    buf_add(&out->text, bytes, size);
    char *rest = out->text.bytes, *line;
    if (out->text.failed || memchr(bytes, '\0', size) || !(out->first_line = take_line(&rest)))
        return -EBADMSG;
    while ((line = take_line(&rest)) && *line) {
        if (out->count == HTTP_MAX_FIELDS || !split_field(line, &out->fields[out->count++]))
            return -EBADMSG;
    }
    return line ? (ssize_t)size : -EBADMSG;
}

ssize_t http_parse_request(const void *bytes, size_t length, struct http_head *out)
{
    ssize_t size = parse(bytes, length, out);
    if (size > 0 && !text_ends_with(out->first_line, " HTTP/1.1") &&
        !text_ends_with(out->first_line, " HTTP/1.0"))
        return -EBADMSG;
    return size;
}

ssize_t http_parse_response(const void *bytes, size_t length, struct http_head *out)
{
    ssize_t size = parse(bytes, length, out);
    if (size <= 0)
        return size;
    const char *code = text_after(out->first_line, "HTTP/1.1 ");
    code = code ? code : text_after(out->first_line, "HTTP/1.0 ");
    if (!code || strspn(code, "0123456789") != 3 || (code[3] != ' ' && code[3] != '\0'))
        return -EBADMSG;
    out->status = (unsigned)strtoul(code, NULL, 10);
    return out->status >= 100 ? size : -EBADMSG;
}

size_t http_head_find(const struct http_head *head, const char *name, const char **value)
{
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (strcasecmp(head->fields[i].name, name) == 0) {
            *value = head->fields[i].value;
            count++;
        }
    }
    return count;
}

bool http_head_framing(const struct http_head *head, bool *is_chunked, uint64_t *length)
{
    const char *encoding, *digits = NULL;
    size_t encodings = http_head_find(head, "Transfer-Encoding", &encoding);
    *is_chunked = encodings > 0;
    return encodings + http_head_find(head, "Content-Length", &digits) <= 1 &&
           (!digits || text_to_u64(digits, length));
}

bool http_field_passes(const char *name, unsigned own)
{
    static const struct {
        const char *name;
        unsigned group; /* 0: the connection */
    } hop_fields[] = {
        {"Connection", 0},
        {"Keep-Alive", 0},
        {"Proxy-Connection", 0},
        {"Upgrade", HTTP_OWN_UPGRADE},
        {"Content-Length", HTTP_OWN_FRAMING},
        {"Expect", HTTP_OWN_FRAMING},
        {"TE", HTTP_OWN_FRAMING},
        {"Trailer", HTTP_OWN_FRAMING},
        {"Transfer-Encoding", HTTP_OWN_FRAMING},
        {"Host", HTTP_OWN_HOST},
        {"Date", HTTP_OWN_DATE},
    };
    for (size_t i = 0; i < COUNT_OF(hop_fields); i++) {
        if (strcasecmp(name, hop_fields[i].name) == 0)
            return hop_fields[i].group & ~own;
    }
    return true;
}

void http_pass_field(struct buf *out, const char *name, const char *value, unsigned own)
{
    /* A stray carriage return could start a field that the sender did not give us as one. */
    if (http_field_passes(name, own) && !strpbrk(name, "\r\n") && !strpbrk(value, "\r\n"))
        buf_format(out, "%s: %s\r\n", name, value);
}
