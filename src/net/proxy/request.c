#include "net/proxy/request.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "http/head.h"

static int add_span(struct guest_request *request, struct buf *to, const char *at, size_t length)
{
    if (!request->has_head) /* Trailers are dropped. */
        buf_add(to, at, length);
    return memchr(at, '\0', length) ? -1 : 0;
}

static int add_to_target(llhttp_t *parser, const char *at, size_t length)
{
    struct guest_request *request = parser->data;
    return add_span(request, &request->target, at, length);
}

static int add_to_header(llhttp_t *parser, const char *at, size_t length)
{
    struct guest_request *request = parser->data;
    return add_span(request, &request->headers, at, length);
}

static int end_header_part(llhttp_t *parser)
{
    struct guest_request *request = parser->data;
    struct buf *headers = &request->headers;
    if (request->has_head)
        return 0;
    while (headers->length > 0 && isblank((unsigned char)headers->bytes[headers->length - 1]))
        buf_truncate(headers, headers->length - 1);
    buf_add_u8(headers, 0);
    request->header_parts++;
    return 0;
}

static int end_head(llhttp_t *parser)
{
    struct guest_request *request = parser->data;
    request->has_head = true;
    request->method = llhttp_method_name(parser->method);
    request->is_chunked = parser->flags & F_CHUNKED;
    request->has_length = parser->flags & F_CONTENT_LENGTH;
    request->length = request->has_length ? parser->content_length : 0;
    /* A server that expects no body might take it for a request, unless it has to close. */
    bool is_expected =
        parser->method == HTTP_POST || parser->method == HTTP_PUT || parser->method == HTTP_PATCH;
    request->keeps_alive =
        llhttp_should_keep_alive(parser) && (is_expected || !guest_request_has_body(request));
    return HPE_PAUSED;
}

/* Looks for "HTTP/" in any case, also where it begins in an earlier piece. */
static void look_for_request(struct guest_request *request, const char *bytes, size_t length)
{
    enum { WORD = sizeof request->body_tail };
    char joint[2 * WORD];
    size_t first = MIN(length, WORD);
    memcpy(mempcpy(joint, request->body_tail, WORD), bytes, first);
    for (const char *at = bytes; (at = memchr(at, '/', length - (size_t)(at - bytes))); at++) {
        const char *word = at - bytes < WORD ? joint + (at - bytes) : at - WORD;
        request->may_hide_request |= strncasecmp(word, "HTTP", WORD) == 0;
    }
    memcpy(request->body_tail, length < WORD ? joint + length : bytes + length - WORD, WORD);
}

static int add_to_body(llhttp_t *parser, const char *at, size_t length)
{
    struct guest_request *request = parser->data;
    bool is_chunk = request->is_chunked && length > 0;
    look_for_request(request, at, length);
    if (is_chunk)
        buf_format(request->body, "%zx\r\n", length);
    buf_add(request->body, at, length);
    if (is_chunk)
        buf_add_text(request->body, "\r\n");
    return 0;
}

static int end_message(llhttp_t *parser)
{
    struct guest_request *request = parser->data;
    request->has_ended = true;
    if (request->is_chunked)
        buf_add_text(request->body, "0\r\n\r\n");
    return HPE_PAUSED;
}

void guest_request_init(struct guest_request *request)
{
    static const llhttp_settings_t callbacks = {.on_url = add_to_target,
                                                .on_header_field = add_to_header,
                                                .on_header_field_complete = end_header_part,
                                                .on_header_value = add_to_header,
                                                .on_header_value_complete = end_header_part,
                                                .on_headers_complete = end_head,
                                                .on_body = add_to_body,
                                                .on_message_complete = end_message};
    *request = (struct guest_request){.method = ""};
    llhttp_init(&request->parser, HTTP_REQUEST, &callbacks);
    request->parser.data = request;
}

void guest_request_free(struct guest_request *request)
{
    buf_free(&request->target);
    buf_free(&request->headers);
    buf_free(&request->path);
    buf_free(&request->query);
}

/* Returns how many headers have this name, and sets `value` to that of the last. */
static size_t find_header(const struct guest_request *request, const char *name, const char **value)
{
    size_t count = 0;
    for (struct pair header = {0}; pair_next(&request->headers, &header);) {
        if (strcasecmp(header.name, name) == 0) {
            *value = header.value;
            count++;
        }
    }
    return count;
}

static bool has_only(const struct guest_request *request, const char *name, const char *wanted)
{
    const char *value = "";
    return find_header(request, name, &value) == 1 && strcasecmp(value, wanted) == 0;
}

/* The framing that is passed on is the one that llhttp follows, so the headers must say the same.
 */
static int check_headers(struct guest_request *request, struct err *e)
{
    const char *unused;
    if (request->header_parts > 2 * HTTP_MAX_FIELDS)
        return err_set(e, -EMSGSIZE, "a request may have %d headers", HTTP_MAX_FIELDS);
    if (request->header_parts % 2)
        return err_set(e, -EBADMSG, "a header is malformed");
    for (struct pair header = {0}; pair_next(&request->headers, &header);) {
        if (!http_is_token(header.name) || http_has_control(header.value))
            return err_set(e, -EBADMSG, "a header is malformed");
    }
    size_t lengths = find_header(request, "Content-Length", &unused);
    size_t encodings = find_header(request, "Transfer-Encoding", &unused);
    if (lengths + encodings > 1 || lengths != request->has_length ||
        encodings != request->is_chunked ||
        (encodings &&
         (!has_only(request, "Transfer-Encoding", "chunked") || request->parser.http_minor == 0)))
        return err_set(e, -EBADMSG, "the length of the request's body is ambiguous");
    request->expects_continue = has_only(request, "Expect", "100-continue");
    request->wants_websocket = request->parser.upgrade && !encodings && request->length == 0 &&
                               has_only(request, "Upgrade", "websocket");
    return 0;
}

static void read_query(const char *query, struct buf *out)
{
    while (*query++) {
        size_t length = strcspn(query, "&"), name = strcspn(query, "=&");
        size_t value = name + (name < length);
        match_decode(out, query, name, DECODE_FORM);
        buf_add_u8(out, 0);
        match_decode(out, query + value, length - value, DECODE_FORM);
        buf_add_u8(out, 0);
        query += length;
    }
}

/* Servers resolve these in different ways, so a rule could not know which path is meant. */
static bool has_dot_segment(const char *path)
{
    for (const char *at = path; (at = strpbrk(at, "/\\"));) {
        size_t dots = strspn(++at, ".");
        if (dots >= 1 && dots <= 2 && strchr("/\\;", at[dots]))
            return true;
    }
    return false;
}

static int read_target(struct guest_request *request, struct err *e)
{
    const char *target = buf_text(&request->target), *query = strchrnul(target, '?');
    if (*target != '/' || strpbrk(target, "# \t") || http_has_control(target))
        return err_set(e, -EBADMSG, "a request's target must be a path, and not a whole URL");
    match_decode(&request->path, target, (size_t)(query - target), DECODE_PATH);
    read_query(query, &request->query);
    if (request->path.failed || request->query.failed)
        return err_no_memory(e);
    return has_dot_segment(request->path.bytes)
               ? err_set(e, -EBADMSG, "a path may not hold . or ..")
               : 0;
}

/* CONNECT would open a way past the rules, and TRACE would echo the secrets. */
static int check_head(struct guest_request *request, struct err *e)
{
    const llhttp_t *parser = &request->parser;
    if (request->target.failed || request->headers.failed)
        return err_no_memory(e);
    if (parser->method == HTTP_CONNECT || parser->method == HTTP_TRACE)
        return err_set(e, -EPERM, "%s is not passed on to a domain that has rules or secrets",
                       request->method);
    if (parser->http_major != 1 || parser->http_minor > 1)
        return err_set(e, -EBADMSG, "only HTTP/1.1 and 1.0 are spoken here");
    return check_headers(request, e) < 0 ? err_code(e) : read_target(request, e);
}

ssize_t guest_request_read(struct guest_request *request, const char *bytes, size_t length,
                           struct buf *body, struct err *e)
{
    bool had_head = request->has_head;
    request->body = body;
    llhttp_errno_t result = llhttp_execute(&request->parser, bytes, length);
    if (result == HPE_PAUSED) {
        length = (size_t)(llhttp_get_error_pos(&request->parser) - bytes);
        llhttp_resume(&request->parser);
    } else if (result != HPE_OK) {
        return err_set(e, -EBADMSG, "the request is malformed: %s",
                       llhttp_get_error_reason(&request->parser));
    }
    if (had_head)
        return body->failed ? err_no_memory(e) : (ssize_t)length;
    if ((request->head_bytes += length) > HTTP_MAX_HEAD)
        return err_set(e, -EMSGSIZE, "a request's head may have %d bytes", HTTP_MAX_HEAD);
    return request->has_head && check_head(request, e) < 0 ? err_code(e) : (ssize_t)length;
}

int guest_request_check_host(const struct guest_request *request, const char *name, uint16_t port,
                             struct err *e)
{
    const char *host = "";
    char own_port[8];
    TEXT_FORMAT(own_port, ":%u", port);
    if (find_header(request, "Host", &host) == 1 && strncasecmp(host, name, strlen(name)) == 0) {
        const char *rest = host + strlen(name);
        rest += *rest == '.';
        if (!*rest || text_equal(rest, own_port))
            return 0;
    }
    return err_set(e, -EXDEV, "a request needs one Host, and the same as TLS's server name");
}
