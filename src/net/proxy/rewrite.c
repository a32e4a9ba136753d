#include "net/proxy/rewrite.h"

#include <inttypes.h>
#include <string.h>

#include "http/head.h"
#include "net/domain.h"

#define OWN_FIELDS (HTTP_OWN_UPGRADE | HTTP_OWN_FRAMING | HTTP_OWN_HOST)

void rewrite_add_header(struct buf *headers, const char *name, const char *value)
{
    buf_add(headers, name, strlen(name) + 1);
    buf_add(headers, value, strlen(value) + 1);
}

/* Whether a header of the name follows `from` in the list. */
static bool is_replaced(const char *name, const struct buf *added, struct pair from)
{
    while (pair_next(added, &from)) {
        if (strcasecmp(from.name, name) == 0)
            return true;
    }
    return false;
}

static void write_framing(const struct guest_request *request, struct buf *out)
{
    if (request->is_chunked)
        buf_add_text(out, "Transfer-Encoding: chunked\r\n");
    else if (request->has_length)
        buf_format(out, "Content-Length: %" PRIu64 "\r\n", request->length);
    if (request->expects_continue)
        buf_add_text(out, "Expect: 100-continue\r\n");
    buf_add_text(out, request->wants_websocket ? "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                      : request->keeps_alive   ? "Connection: keep-alive\r\n"
                                               : "Connection: close\r\n");
}

void rewrite_request(const struct guest_request *request, const struct destination_server *to,
                     const struct buf *added, struct buf *out)
{
    out->failed |= added->failed;
    if (out->failed)
        return;
    buf_format(out, "%s %s%s HTTP/1.%u\r\nHost: %s", request->method, to->path_prefix,
               buf_text(&request->target), request->parser.http_minor, to->host);
    if (to->port != HTTPS_PORT)
        buf_format(out, ":%u", to->port);
    buf_add_text(out, "\r\n");
    for (struct pair header = {0}; pair_next(&request->headers, &header);) {
        if (!is_replaced(header.name, added, (struct pair){0}))
            http_pass_field(out, header.name, header.value, OWN_FIELDS);
    }
    for (struct pair header = {0}; pair_next(added, &header);) {
        if (!is_replaced(header.name, added, header))
            http_pass_field(out, header.name, header.value, OWN_FIELDS);
    }
    write_framing(request, out);
    buf_add_text(out, "\r\n");
}

void rewrite_answer(const struct guest_request *request, const json_t *response, bool closes,
                    struct buf *out)
{
    const char *type = json_text(response, "contentType"), *body = json_text(response, "body"),
               *name;
    int status = (int)json_int(response, "statusCode");
    json_t *value;
    buf_format(out, "HTTP/1.1 %d From the sandbox's proxy\r\nConnection: %s\r\n", status,
               closes ? "close" : "keep-alive");
    json_object_foreach (json_object_get(response, "headers"), name, value) {
        if (!type || strcasecmp(name, "Content-Type") != 0)
            http_pass_field(out, name, json_string_value(value), OWN_FIELDS);
    }
    if (type)
        http_pass_field(out, "Content-Type", type, 0);
    if (status != 204 && status != 304)
        buf_format(out, "Content-Length: %zu\r\n", body ? strlen(body) : 0);
    buf_format(out, "\r\n%s", body && request->parser.method != HTTP_HEAD ? body : "");
}
