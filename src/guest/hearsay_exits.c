/* Hearsay's exits to its own tenant's connection. */
#include <microhttpd.h>

#include "guest/hearsay_bytes.h"
#include "http/websocket.h"

enum { CHUNK_SIZE = 64 << 10 };

struct body {
    struct hearsay_source source;
    struct hearsay *unsent;
    bool ended;
};

static ssize_t read_body(void *context, uint64_t position, char *out, size_t size)
{
    struct body *body = context;
    while (hearsay_length(body->unsent) == 0) {
        if (body->ended)
            return MHD_CONTENT_READER_END_OF_STREAM;
        ssize_t more = body->source.fill(body->source.state, body->unsent);
        if (more < 0)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        body->ended = more == 0;
    }
    return (ssize_t)hearsay_take(body->unsent, out, size);
}

static void close_body(void *context)
{
    AUTO_FREE struct body *body = context;
    body->source.close(body->source.state);
    hearsay_free(body->unsent);
}

struct MHD_Response *hearsay_to_response(struct hearsay_source source)
{
    struct body *body = malloc(sizeof *body);
    if (!body) {
        source.close(source.state);
        return NULL;
    }
    *body = (struct body){.source = source, .unsent = hearsay_new()};
    struct MHD_Response *response =
        body->unsent ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CHUNK_SIZE, read_body,
                                                         body, close_body)
                     : NULL;
    if (!response)
        close_body(body);
    return response;
}

void hearsay_to_websocket(struct hearsay *said, struct websocket *socket)
{
    websocket_send_bytes(socket, hearsay_bytes(said), hearsay_length(said));
    hearsay_forget(said);
}

void hearsay_to_websocket_field(struct hearsay *said, json_t *message, const char *key,
                                struct websocket *socket)
{
    uint8_t number = 0;
    hearsay_take(said, &number, sizeof number);
    if (json_object_set_new(message, key, json_integer(number)) < 0)
        json_decref(TAKE(message));
    websocket_send_json(socket, message);
}
