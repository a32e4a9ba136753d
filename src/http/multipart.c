#include "http/multipart.h"

#include <string.h>
#include <strings.h>

#include "base/fields.h"
#include "base/text.h"

#define SPACE " \t"

/*
 * Appends a value, quoted or not, and returns what follows it, or NULL if a quote is left open.
 * Browsers write a quote as %22 and other clients as \", and only the latter escape a backslash.
 */
static const char *read_value(const char *at, struct buf *out)
{
    if (*at != '"') {
        size_t length = strcspn(at, ";" SPACE);
        buf_add(out, at, length);
        return at + length;
    }
    for (at++; *at && *at != '"'; at++) {
        static const char *const escapes[][2] = {
            {"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}, {"\\\"", "\""}, {"\\\\", "\\"}};
        size_t i = 0;
        while (i < COUNT_OF(escapes) && !text_after(at, escapes[i][0]))
            i++;
        buf_add(out, i < COUNT_OF(escapes) ? escapes[i][1] : at, 1);
        at += i < COUNT_OF(escapes) ? strlen(escapes[i][0]) - 1 : 0;
    }
    return *at ? at + 1 : NULL;
}

/* Finds a parameter in a header such as `kind; a=1; b="2"`. Returns 1, 0, or -1 if malformed. */
static int find_parameter(const char *header, const char *name, struct buf *out)
{
    for (const char *at = strchrnul(header, ';'); *at == ';';) {
        const char *key = at + 1 + strspn(at + 1, SPACE);
        size_t length = strcspn(key, "=;");
        if (key[length] != '=')
            return *key ? -1 : 0;
        buf_truncate(out, 0);
        if (!(at = read_value(key + length + 1, out)))
            return -1;
        if (length == strlen(name) && strncasecmp(key, name, length) == 0)
            return 1;
        at += strspn(at, SPACE);
    }
    return 0;
}

int multipart_open(struct multipart *parser, const char *content_type, struct multipart_sink sink,
                   struct err *e)
{
    AUTO_BUF struct buf boundary = {0};
    *parser = (struct multipart){.sink = sink};
    if (find_parameter(content_type, "boundary", &boundary) <= 0 || boundary.length == 0 ||
        !TEXT_FORMAT(parser->delimiter, "\r\n--%s", buf_text(&boundary)))
        return err_bad_request(e, "a multipart body needs a boundary of 1 to %d characters",
                               MULTIPART_MAX_BOUNDARY);
    /* The first delimiter may be at the very start, with no line before it. */
    buf_add_text(&parser->pending, "\r\n");
    return buf_check(&boundary, e);
}

void multipart_free(struct multipart *parser)
{
    buf_free(&parser->pending);
}

static int begin_part(struct multipart *parser, char *head, struct err *e)
{
    static const char wanted[] = "\r\nContent-Disposition:";
    AUTO_BUF struct buf name = {0}, filename = {0};
    if (!text_after(head + strspn(head, SPACE), "\r\n"))
        return err_bad_request(e, "the multipart body has text after a boundary");
    char *disposition = strcasestr(head, wanted);
    if (disposition)
        *strstr(disposition += strlen(wanted), "\r\n") = '\0';
    int has_filename = disposition ? find_parameter(disposition, "filename", &filename) : -1;
    if (has_filename < 0 || find_parameter(disposition, "name", &name) <= 0)
        return err_bad_request(e, "a part has no well-formed Content-Disposition with a name");
    if (buf_check(&name, e) < 0 || buf_check(&filename, e) < 0)
        return err_code(e);
    parser->place = IN_PART;
    return parser->sink.begin(parser->sink.state, buf_text(&name),
                              has_filename ? buf_text(&filename) : NULL, e);
}

/* These two return how many bytes they have dealt with, which is 0 if they need more. */
static ssize_t take_head(struct multipart *parser, const char *bytes, size_t length, struct err *e)
{
    if (length >= 2 && memcmp(bytes, "--", 2) == 0) {
        parser->place = IN_EPILOGUE;
        return 2;
    }
    const char *end =
        memmem(bytes, length < MULTIPART_MAX_HEAD ? length : MULTIPART_MAX_HEAD, "\r\n\r\n", 4);
    if (!end)
        return length < MULTIPART_MAX_HEAD
                   ? 0
                   : err_bad_request(e, "a part's headers are longer than %d bytes",
                                     MULTIPART_MAX_HEAD);
    size_t size = (size_t)(end - bytes) + 4;
    if (memchr(bytes, '\0', size))
        return err_bad_request(e, "a part's headers hold a NUL");
    AUTO_FREE char *head = strndup(bytes, size);
    if (!head)
        return err_no_memory(e);
    return begin_part(parser, head, e) < 0 ? err_code(e) : (ssize_t)size;
}

static ssize_t take_content(struct multipart *parser, const char *bytes, size_t length,
                            struct err *e)
{
    const struct multipart_sink *sink = &parser->sink;
    size_t delimiter_length = strlen(parser->delimiter);
    const char *end = memmem(bytes, length, parser->delimiter, delimiter_length);
    /* The last bytes may be the start of a delimiter. */
    size_t content = end                         ? (size_t)(end - bytes)
                     : length > delimiter_length ? length - delimiter_length
                                                 : 0;
    if (parser->place == IN_PART &&
        ((content > 0 && sink->write(sink->state, bytes, content, e) < 0) ||
         (end && sink->end(sink->state, e) < 0)))
        return err_code(e);
    if (end)
        parser->place = AFTER_DELIMITER;
    return (ssize_t)(content + (end ? delimiter_length : 0));
}

int multipart_add(struct multipart *parser, const void *bytes, size_t length, struct err *e)
{
    struct buf *pending = &parser->pending;
    size_t done = 0;
    buf_add(pending, bytes, length);
    if (buf_check(pending, e) < 0)
        return err_code(e);
    for (ssize_t taken = 1; taken > 0 && parser->place != IN_EPILOGUE; done += (size_t)taken) {
        taken = (parser->place == AFTER_DELIMITER ? take_head : take_content)(
            parser, buf_text(pending) + done, pending->length - done, e);
        if (taken < 0)
            return (int)taken;
    }
    buf_consume(pending, parser->place == IN_EPILOGUE ? pending->length : done);
    return 0;
}

int multipart_finish(const struct multipart *parser, struct err *e)
{
    return parser->place == IN_EPILOGUE
               ? 0
               : err_bad_request(e, "the multipart body ends before its closing boundary");
}
