#include "guest/preview_head.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define TOKEN_MARKS "!#$%&'*+-.^_`|~"

enum { MAX_FIELDS = 256 };

struct head {
    struct buf text;
    const char *first_line;
    struct head_field {
        char *name, *value;
    } fields[MAX_FIELDS];
    size_t count;
};

static void head_free(struct head *head)
{
    buf_free(&head->text);
}

/* Up to and including the first empty line that ends at `from` or later; 0 if there is none. */
static size_t measure(const char *bytes, size_t length, size_t from)
{
    for (size_t at = from ? from : 1; at < length && at < PREVIEW_MAX_HEAD; at++) {
        if (bytes[at] == '\n' &&
            (bytes[at - 1] == '\n' || (at > 1 && bytes[at - 1] == '\r' && bytes[at - 2] == '\n')))
            return at + 1;
    }
    return 0;
}

bool preview_head_may_end(const struct buf *bytes, size_t seen)
{
    return bytes->length >= PREVIEW_MAX_HEAD || measure(buf_text(bytes), bytes->length, seen) > 0;
}

/* NULL if it holds a control character. */
static char *take_line(char **rest)
{
    char *line = strsep(rest, "\n"), *end = line + strlen(line);
    if (end > line && end[-1] == '\r')
        *--end = '\0';
    for (const char *at = line; at < end; at++) {
        if (iscntrl((unsigned char)*at) && *at != '\t')
            return NULL;
    }
    return line;
}

static bool split_field(char *line, struct head_field *out)
{
    out->name = strsep(&line, ":");
    for (const char *at = out->name; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr(TOKEN_MARKS, *at))
            return false;
    }
    if (!line || !*out->name)
        return false;
    out->value = line + strspn(line, " \t");
    for (char *end = strchr(line, '\0'); end > out->value && isblank((unsigned char)end[-1]);)
        *--end = '\0';
    return true;
}

static ssize_t parse(const void *bytes, size_t length, struct head *out)
{
    size_t size = measure(bytes, length, 0);
    if (size == 0)
        return length < PREVIEW_MAX_HEAD ? 0 : -EBADMSG;
    buf_add(&out->text, bytes, size);
    char *rest = out->text.bytes, *line;
    if (out->text.failed || memchr(bytes, '\0', size) || !(out->first_line = take_line(&rest)))
        return -EBADMSG;
    while ((line = take_line(&rest)) && *line) {
        if (out->count == MAX_FIELDS || !split_field(line, &out->fields[out->count++]))
            return -EBADMSG;
    }
    return line ? (ssize_t)size : -EBADMSG;
}

static bool is_named(const struct head_field *field, const char *name)
{
    return strcasecmp(field->name, name) == 0;
}

/* Returns how many there are. */
static size_t find(const struct head *head, const char *name, const char **value)
{
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (is_named(&head->fields[i], name)) {
            *value = head->fields[i].value;
            count++;
        }
    }
    return count;
}

static bool is_about_the_connection(const struct head_field *field)
{
    return is_named(field, "Connection") || is_named(field, "Keep-Alive") ||
           is_named(field, "Proxy-Connection") || is_named(field, "Upgrade");
}

static void end_head(struct buf *out, bool websocket)
{
    buf_add_text(out, websocket ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                                : "Connection: close\r\n\r\n");
}

static bool read_request(const struct head *head, struct preview_request *out)
{
    const char *host = "", *upgrade = "", *length = "0", *encoding;
    size_t encodings = find(head, "Transfer-Encoding", &encoding);
    if (find(head, "Host", &host) != 1 || !TEXT_COPY(out->host, host) ||
        encodings + find(head, "Content-Length", &length) > 1 ||
        !text_to_u64(length, &out->body_length))
        return false;
    out->host[strcspn(out->host, ":")] = '\0';
    for (char *at = out->host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    find(head, "Upgrade", &upgrade);
    out->wants_websocket = strcasecmp(upgrade, "websocket") == 0;
    if (encodings)
        out->body_length = BODY_UNTIL_CLOSE;
    return text_ends_with(head->first_line, " HTTP/1.1") ||
           text_ends_with(head->first_line, " HTTP/1.0");
}

ssize_t preview_rewrite_request(const void *bytes, size_t length, struct preview_request *request,
                                struct buf *out)
{
    AUTO(head_free) struct head head = {0};
    ssize_t size = parse(bytes, length, &head);
    if (size <= 0 || !read_request(&head, request))
        return size == 0 ? 0 : -EBADMSG;
    buf_format(out, "%s\r\n", head.first_line);
    for (const struct head_field *field = head.fields; field < head.fields + head.count; field++) {
        if (!is_about_the_connection(field))
            buf_format(out, "%s: %s\r\n", field->name, field->value);
    }
    end_head(out, request->wants_websocket);
    return size;
}

/* With a Domain, a cookie would reach the other sandboxes' subdomains. */
static void add_cookie(struct buf *out, const struct head_field *field)
{
    char *rest = field->value;
    buf_format(out, "%s: %s", field->name, strsep(&rest, ";"));
    for (const char *attribute; (attribute = strsep(&rest, ";"));) {
        if (strncasecmp(attribute + strspn(attribute, " \t"), "Domain", strlen("Domain")) != 0)
            buf_format(out, ";%s", attribute);
    }
    buf_add_text(out, "\r\n");
}

/* Some servers take an underscore in a name for a hyphen. */
static bool begins_with(const char *name, const char *lower_case)
{
    for (; *lower_case; name++, lower_case++) {
        if ((*name == '_' ? '-' : tolower((unsigned char)*name)) != *lower_case)
            return false;
    }
    return true;
}

/* Whole families are matched, so that a member that is added to one later is dropped too. */
static bool reaches_beyond_its_sandbox(const struct head_field *field)
{
    static const char *const families[] = {
        /* A proxy in front would obey these, with access to the host's files, cache and network. */
        "x-accel-",
        "x-sendfile",
        "x-lighttpd-",
        "x-litespeed-",
        "x-reproxy-",
        "surrogate-",
        /* A browser applies these to the whole site, which has the other sandboxes' subdomains. */
        "clear-site-data",
        "set-cookie2",
        "sec-session-",
        "secure-session-",
        /* How the site is reached is the operator's choice. */
        "alt-svc",
    };
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (begins_with(field->name, families[i]))
            return true;
    }
    return false;
}

static bool read_status(const char *line, unsigned *status)
{
    const char *code = text_after(line, "HTTP/1.1 ");
    code = code ? code : text_after(line, "HTTP/1.0 ");
    if (!code || strspn(code, "0123456789") != 3 || (code[3] != ' ' && code[3] != '\0'))
        return false;
    *status = (unsigned)strtoul(code, NULL, 10);
    return *status >= 100;
}

ssize_t preview_rewrite_response(const void *bytes, size_t length, bool wants_websocket,
                                 unsigned *status, struct buf *out)
{
    AUTO(head_free) struct head head = {0};
    ssize_t size = parse(bytes, length, &head);
    if (size <= 0 || !read_status(head.first_line, status) || (*status == 101 && !wants_websocket))
        return size == 0 ? 0 : -EBADMSG;
    buf_format(out, "%s\r\n", head.first_line);
    for (const struct head_field *field = head.fields; field < head.fields + head.count; field++) {
        if (is_named(field, "Set-Cookie"))
            add_cookie(out, field);
        else if (!is_about_the_connection(field) && !reaches_beyond_its_sandbox(field))
            buf_format(out, "%s: %s\r\n", field->name, field->value);
    }
    if (*status == 101 || *status >= 200)
        end_head(out, *status == 101);
    else
        buf_add_text(out, "\r\n");
    return size;
}
