/* Replies, whole or streamed. */
#include <string.h>
#include <sys/param.h>

#include "http/request_memory.h"
#include "http/state.h"

enum { STREAM_CHUNK_BYTES = 64 * 1024, STALLED_READER_SECONDS = 600 };

static int set_response(struct request *request, unsigned status, struct MHD_Response *response,
                        const char *const *headers, struct err *e)
{
    if (!response)
        return err_no_memory(e);
    if (request->response)
        MHD_destroy_response(request->response);
    request->response = response;
    request->status = status;
    for (; headers && *headers; headers += 2)
        MHD_add_response_header(response, headers[0], headers[1]);
    return 0;
}

/* A browser that is sent to such a reply runs nothing of it, and gives it an origin of its own. */
#define INERT_POLICY "sandbox; default-src 'none'; frame-ancestors 'none'"

static void add_unless_set(struct request *request, const char *name, const char *value)
{
    if (!MHD_get_response_header(request->response, name))
        reply_add_header(request, name, value);
}

static int add_own_headers(struct request *request, int result)
{
    if (result < 0)
        return result;
    add_unless_set(request, "X-Request-Id", request->id);
    add_unless_set(request, "X-Content-Type-Options", "nosniff");
    add_unless_set(request, "Content-Security-Policy", INERT_POLICY);
    add_unless_set(request, "Cache-Control", "no-store");
    return 0;
}

struct found_header {
    const char *name, *value;
};

/* Whole families are matched, since each kind of cache has a header of its own. */
static enum MHD_Result find_trusting_header(void *out, enum MHD_ValueKind kind, const char *name,
                                            const char *value)
{
    static const char *const parts[] = {"cache-control", "expires", "edge-control",
                                        "x-content-type-options"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strcasestr(name, parts[i])) {
            *(struct found_header *)out = (struct found_header){name, value};
            return MHD_NO;
        }
    }
    return MHD_YES;
}

void reply_make_inert(struct request *request)
{
    struct found_header found;
    do {
        found = (struct found_header){0};
        MHD_get_response_headers(request->response, find_trusting_header, &found);
    } while (found.name &&
             MHD_del_response_header(request->response, found.name, found.value) == MHD_YES);
    /* A browser enforces every policy that a reply has, so the other server's can stay. */
    reply_add_header(request, "Content-Security-Policy", INERT_POLICY);
    reply_add_header(request, "X-Content-Type-Options", "nosniff");
    reply_add_header(request, "Cache-Control", "no-store");
}

int reply_set(struct request *request, unsigned status, struct MHD_Response *response,
              const char *const *headers, struct err *e)
{
    return add_own_headers(request, set_response(request, status, response, headers, e));
}

void reply_add_header(struct request *request, const char *name, const char *value)
{
    if (request->response)
        MHD_add_response_header(request->response, name, value);
}

int reply_reserve(struct request *request, size_t bytes, struct err *e)
{
    return request_memory_reserve(request, MEMORY_REPLIES, MIN(bytes, MEMORY_POOL_BYTES / 2), e);
}

static int reply_whole(struct request *request, unsigned status, const char *content_type,
                       const void *bytes, size_t length, struct err *e)
{
    const char *const headers[] = {"Content-Type", content_type, NULL};
    if (reply_set(request, status,
                  MHD_create_response_from_buffer(length, (void *)bytes, MHD_RESPMEM_MUST_COPY),
                  headers, e) < 0)
        return err_code(e);
    request_memory_set(request, MEMORY_REPLIES, length);
    return 0;
}

int reply_bytes(struct request *request, const char *content_type, const void *bytes, size_t length,
                struct err *e)
{
    return reply_whole(request, MHD_HTTP_OK, content_type, bytes, length, e);
}

int reply_json_status(struct request *request, unsigned status, json_t *body, struct err *e)
{
    AUTO_JSON json_t *owned = body;
    AUTO_BUF struct buf text = {0};
    json_append(&text, owned);
    if (buf_check(&text, e) < 0)
        return err_code(e);
    return reply_whole(request, status, "application/json", text.bytes, text.length, e);
}

int reply_json(struct request *request, json_t *body, struct err *e)
{
    return reply_json_status(request, MHD_HTTP_OK, body, e);
}

struct streamed_reply {
    struct body_source source;
    struct MHD_Connection *connection;
};

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t size)
{
    struct streamed_reply *stream = context;
    ssize_t count;
    do {
        count = stream->source.read(stream->source.state, out, size);
    } while (count == -EAGAIN && !connection_has_hung_up(stream->connection));
    /* The wait was ours, so it does not count against the client. */
    connection_allow_idle(stream->connection, STALLED_READER_SECONDS);
    if (count > 0)
        return count;
    return count == 0 ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void close_stream(void *context)
{
    AUTO_FREE struct streamed_reply *stream = context;
    stream->source.close(stream->source.state);
}

int reply_relayed(struct request *request, unsigned status, const char *const *headers,
                  uint64_t length, struct body_source source, struct err *e)
{
    struct streamed_reply *stream = malloc(sizeof *stream);
    if (!stream) {
        source.close(source.state);
        return err_no_memory(e);
    }
    *stream = (struct streamed_reply){source, request->connection};
    request_memory_set(request, MEMORY_REPLIES, 0);
    struct MHD_Response *response = MHD_create_response_from_callback(
        length, STREAM_CHUNK_BYTES, read_stream, stream, close_stream);
    if (!response)
        close_stream(stream);
    return set_response(request, status, response, headers, e);
}

int reply_stream(struct request *request, const char *content_type, struct body_source source,
                 struct err *e)
{
    const char *const headers[] = {"Content-Type", content_type, NULL};
    return add_own_headers(request,
                           reply_relayed(request, MHD_HTTP_OK, headers, LENGTH_UNKNOWN, source, e));
}
