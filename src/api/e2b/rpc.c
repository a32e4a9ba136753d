#include "api/e2b/rpc.h"

#include <strings.h>

#include "api/e2b/frames.h"
#include "api/errors.h"
#include "api/transfer.h"
#include "base/base64.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "http/request_memory.h"

#define MAX_TIMEOUT_MS (365 * DAY_MS)
/* These clients cannot take a stream up again, so a reload waits for one that is this young. */
#define SHORT_STREAM_MS (10 * SECOND_MS)

enum { DEFAULT_KEEPALIVE_S = 90 };

int rpc_user(const struct request *request, char out[static RPC_USER_SIZE], struct err *e)
{
    const char *header = request_header(request, "Authorization"), *scheme = "Basic ";
    AUTO_BUF struct buf login = {0};
    *out = '\0';
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return 0;
    const char *encoded = header + strlen(scheme);
    if (!base64_decode(&login, BASE64_STANDARD, encoded, strlen(encoded)) ||
        strlen(buf_text(&login)) != login.length ||
        !text_format(out, RPC_USER_SIZE, "%.*s", (int)strcspn(buf_text(&login), ":"),
                     buf_text(&login)))
        return err_refuse(e, -EPERM, REFUSED_UNKNOWN_USER,
                          "`Authorization` does not hold a user's name");
    return buf_check(&login, e);
}

int rpc_timeout(const struct request *request, int64_t *out, struct err *e)
{
    const char *header = request_header(request, "Connect-Timeout-Ms");
    uint64_t timeout = 0;
    if (header && !text_to_u64(header, &timeout))
        return err_bad_request(e, "Connect-Timeout-Ms must be a whole number");
    *out = timeout < MAX_TIMEOUT_MS ? (int64_t)timeout : MAX_TIMEOUT_MS;
    return 0;
}

int rpc_parse_frame(struct request *request, const char *frame, size_t size, json_t **out,
                    struct err *e)
{
    const char *text = frame + FRAME_PREFIX_SIZE;
    size_t length = size - FRAME_PREFIX_SIZE, cost;
    if (json_check_size(text, length, &cost, e) < 0 ||
        request_memory_reserve(request, MEMORY_PARSED, cost, e) < 0)
        return err_code(e);
    return json_parse(text, length, out, e) < 0 ? err_bad_request(e, "%s", e->text) : 0;
}

int rpc_read_message(struct request *request, const struct field *fields, json_t **out,
                     struct err *e)
{
    const struct buf *body = request_raw_body(request);
    ssize_t size = connect_frame_measure(body->bytes, body->length, REQUEST_JSON_LIMIT, e);
    if (size < 0)
        return (int)size;
    if (size == 0 || (size_t)size != body->length)
        return err_bad_request(e, "the body must be exactly one frame");
    if (rpc_parse_frame(request, body->bytes, body->length, out, e) < 0)
        return err_code(e);
    return fields_check(*out, fields, NULL, e);
}

/* Nothing that a guest can cause has a code on which a client repeats its call. */
void rpc_describe_error(const struct err *failure, struct api_error *out)
{
    static const struct {
        enum refusal reason; /* 0 fits any */
        unsigned usual_status, status;
        const char *code;
    } codes[] = {
        {REFUSED_SESSION_STOPPED, 400, 502, "unavailable"},
        {REFUSED_COMMAND_STDIN_UNAVAILABLE, 400, 400, "failed_precondition"},
        {REFUSED_TOO_MANY_STREAMS, 400, 400, "failed_precondition"},
        {REFUSED_GUEST_UNAVAILABLE, 400, 400, "failed_precondition"},
        {REFUSED_DISK_FULL, 400, 400, "failed_precondition"},
        {REFUSED_UNSUPPORTED, 400, 501, "unimplemented"},
        {0, 401, 401, "unauthenticated"},
        {0, 404, 404, "not_found"},
        {0, 409, 409, "already_exists"},
        {0, 429, 429, "resource_exhausted"},
        {0, 500, 500, "internal"},
        {0, 503, 503, "unavailable"},
        {0, 504, 504, "deadline_exceeded"},
    };
    describe_error(failure, out);
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (codes[i].usual_status == out->status &&
            (!codes[i].reason || codes[i].reason == failure->reason)) {
            out->status = codes[i].status;
            TEXT_COPY(out->code, codes[i].code);
            return;
        }
    }
    out->status = 400;
    TEXT_COPY(out->code, "invalid_argument");
}

static json_t *error_json(const struct api_error *error)
{
    return json_pack("{ss so}", "code", error->code, "message",
                     json_string_lossy(error->message, strlen(error->message)));
}

/* `error` is NULL after a success. */
static void add_end(struct buf *out, const struct api_error *error)
{
    connect_frame_add(out, FRAME_END,
                      error ? json_pack("{so}", "error", error_json(error)) : json_object());
}

void rpc_reply_error(struct request *request, const struct api_error *error)
{
    const char *type = request_header(request, "Content-Type");
    AUTO_BUF struct buf frame = {0};
    struct err ignored;
    if (!type || !text_after(type, CONNECT_STREAM_TYPE)) {
        reply_json_status(request, error->status, error_json(error), &ignored);
        return;
    }
    add_end(&frame, error);
    reply_bytes(request, CONNECT_STREAM_TYPE, frame.bytes, frame.length, &ignored);
}

int rpc_add_message(struct hearsay *body, json_t *message, struct err *e)
{
    AUTO_BUF struct buf frame = {0};
    connect_frame_add(&frame, FRAME_MESSAGE, message);
    return hearsay_add_buf(body, &frame) ? 0 : err_no_memory(e);
}

struct served_stream {
    struct rpc_stream stream;
    struct request *request;
    int64_t began_at, sent_at, keepalive_ms;
};

static void served_stream_close(void *state)
{
    AUTO_FREE struct served_stream *served = state;
    json_decref(served->stream.first);
    json_decref(served->stream.keepalive);
    served->stream.close(served->stream.state);
}

static int add_more(struct served_stream *served, struct hearsay *body, struct err *e)
{
    struct rpc_stream *stream = &served->stream;
    int64_t now = clock_steady_ms();
    if (stream->first)
        return rpc_add_message(body, TAKE(stream->first), e) < 0 ? err_code(e) : 1;
    if (now - served->began_at >= SHORT_STREAM_MS)
        request_allow_cutting(served->request);
    if (stream->timeout_ms && now - served->began_at >= stream->timeout_ms)
        return err_refuse(e, -ETIMEDOUT, REFUSED_TIMEOUT, "the stream's time is up");
    int more = stream->read(stream->state, body, e);
    if (more != -EAGAIN || clock_steady_ms() - served->sent_at < served->keepalive_ms)
        return more;
    return rpc_add_message(body, json_incref(stream->keepalive), e) < 0 ? err_code(e) : 1;
}

static ssize_t fill(void *state, struct hearsay *body)
{
    struct served_stream *served = state;
    AUTO_BUF struct buf end = {0};
    struct api_error error;
    struct err e;
    int more = add_more(served, body, &e);
    if (more > 0)
        served->sent_at = clock_steady_ms();
    if (more > 0 || more == -EAGAIN)
        return more;
    if (more < 0 && !e.reason) {
        log_error("streaming: %s", e.text);
        TEXT_FORMAT(e.text, "the server failed; its log has the cause, under request %s",
                    request_id(served->request));
    }
    if (more < 0)
        rpc_describe_error(&e, &error);
    add_end(&end, more < 0 ? &error : NULL);
    return hearsay_add_buf(body, &end) ? 0 : -ENOMEM;
}

int rpc_reply_stream(struct request *request, struct rpc_stream stream, struct err *e)
{
    const char *interval = request_header(request, "Keepalive-Ping-Interval");
    struct served_stream *served = stream.first ? malloc(sizeof *served) : NULL;
    uint64_t seconds;
    if (!served) {
        json_decref(stream.first);
        json_decref(stream.keepalive);
        stream.close(stream.state);
        return err_no_memory(e);
    }
    if (!interval || !text_to_u64(interval, &seconds) || seconds == 0 ||
        seconds > DEFAULT_KEEPALIVE_S)
        seconds = DEFAULT_KEEPALIVE_S;
    int64_t now = clock_steady_ms();
    *served = (struct served_stream){stream, request, now, now, (int64_t)seconds * SECOND_MS};
    return reply_hearsay(request, CONNECT_STREAM_TYPE,
                         (struct hearsay_source){served, fill, served_stream_close}, e);
}
