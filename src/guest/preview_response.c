#include "guest/preview_response.h"

#include <string.h>
#include <sys/socket.h>

#include "guest/hearsay_bytes.h"
#include "guest/preview_head.h"

enum { MAX_INTERIM_HEADS = 64 };

struct preview_response {
    int socket;
    struct buf heads, unsent;
    unsigned head_count;
    bool has_begun, is_websocket;
};

struct preview_response *preview_response_new(int socket)
{
    struct preview_response *response = calloc(1, sizeof *response);
    if (response)
        response->socket = socket;
    return response;
}

void preview_response_free(struct preview_response *response)
{
    buf_free(&response->heads);
    buf_free(&response->unsent);
    free(response);
}

static int refuse_as_not_http(struct err *e)
{
    return err_refuse(e, -EPIPE, REFUSED_BAD_GATEWAY, "the port did not answer in HTTP");
}

static int pass_heads(struct preview_response *response, bool wants_websocket, struct err *e)
{
    struct buf *bytes = &response->heads;
    while (!response->has_begun) {
        unsigned status;
        if (response->head_count > MAX_INTERIM_HEADS)
            return refuse_as_not_http(e);
        ssize_t size = preview_rewrite_response(buf_text(bytes), bytes->length, wants_websocket,
                                                &status, &response->unsent);
        if (size <= 0)
            return size < 0 ? refuse_as_not_http(e) : 0;
        buf_consume(bytes, (size_t)size);
        response->head_count++;
        response->is_websocket = status == 101;
        response->has_begun = status == 101 || status >= 200;
    }
    buf_add(&response->unsent, bytes->bytes, bytes->length);
    buf_free(bytes);
    return 0;
}

int preview_response_add(struct preview_response *response, struct hearsay *said,
                         bool wants_websocket, struct err *e)
{
    struct buf *to = response->has_begun ? &response->unsent : &response->heads;
    size_t before = to->length, length = hearsay_length(said);
    if (length == 0)
        return response->has_begun ? 0 : refuse_as_not_http(e);
    buf_add(to, hearsay_bytes(said), length);
    hearsay_forget(said);
    if (buf_check(to, e) < 0 || (!response->has_begun && http_head_may_end(to, before) &&
                                 pass_heads(response, wants_websocket, e) < 0))
        return err_code(e);
    return buf_check(&response->unsent, e);
}

void preview_response_answer(struct preview_response *response, const char *status,
                             const char *fields, const char *text)
{
    buf_format(&response->unsent,
               "HTTP/1.1 %s\r\n%sContent-Type: text/plain\r\nContent-Length: %zu\r\n"
               "Cache-Control: no-store\r\nConnection: close\r\n\r\n%s\n",
               status, fields, strlen(text) + 1, text);
}

bool preview_response_has_begun(const struct preview_response *response)
{
    return response->has_begun;
}

bool preview_response_is_websocket(const struct preview_response *response)
{
    return response->is_websocket;
}

bool preview_response_has_unsent(const struct preview_response *response)
{
    return response->unsent.length > 0;
}

bool preview_response_send(struct preview_response *response)
{
    struct buf *queue = &response->unsent;
    ssize_t count = queue->length ? send(response->socket, queue->bytes, queue->length,
                                         MSG_DONTWAIT | MSG_NOSIGNAL)
                                  : 0;
    buf_consume(queue, count > 0 ? (size_t)count : 0);
    return count > 0;
}
