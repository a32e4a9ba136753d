#include "api/transfer.h"

#include "base/clock.h"
#include "base/fields.h"
#include "http/connections.h"

/* The longest wait without progress. A small archive can hold a large file. */
#define TRANSFER_TIMEOUT_MS (4 * MINUTE_MS)

enum { STALLED_CLIENT_SECONDS = 600 };

int transfer_start(struct transfer *transfer, struct guest *guest, struct task_spec task,
                   json_t *args, struct err *e)
{
    AUTO_JSON json_t *owned = args;
    if (!owned)
        return err_bad_request(e, "a path must be UTF-8");
    task.kind = OPEN_BUILTIN;
    task.flags |= OPEN_PASS_OR_FAIL;
    task.args = owned;
    transfer->give_up_at = clock_steady_ms() + TRANSFER_TIMEOUT_MS;
    return stream_open(guest, &task, &transfer->stream, e);
}

void transfer_end(struct transfer *transfer)
{
    if (transfer->stream)
        stream_close(TAKE(transfer->stream));
}

int transfer_upload(void *state, const void *bytes, size_t length, struct err *e)
{
    struct stream *stream = ((struct transfer *)state)->stream;
    int result =
        stream_write(stream, stream_bytes_written(stream), bytes, length, TRANSFER_TIMEOUT_MS, e);
    result = stream_explain_write(stream, result, clock_steady_ms() + TRANSFER_TIMEOUT_MS, e);
    return result == -EAGAIN ? err_guest_silent(e) : result;
}

ssize_t transfer_download(void *state, struct hearsay *body)
{
    struct err e;
    struct transfer *transfer = state;
    int64_t now = clock_steady_ms();
    ssize_t count = stream_read(transfer->stream, body, WIRE_MAX_DATA, now + SECOND_MS, &e);
    if (count == -EAGAIN && now >= transfer->give_up_at)
        return -ETIMEDOUT;
    if (count > 0)
        transfer->give_up_at = now + TRANSFER_TIMEOUT_MS;
    return count;
}

struct watched_source {
    struct hearsay_source source;
    struct MHD_Connection *connection;
};

static ssize_t fill_while_connected(void *state, struct hearsay *body)
{
    struct watched_source *watched = state;
    ssize_t more;
    do {
        more = watched->source.fill(watched->source.state, body);
    } while (more == -EAGAIN && !connection_has_hung_up(watched->connection));
    /* The wait was ours, so it does not count against the client. */
    connection_allow_idle(watched->connection, STALLED_CLIENT_SECONDS);
    return more;
}

static void close_watched(void *state)
{
    AUTO_FREE struct watched_source *watched = state;
    watched->source.close(watched->source.state);
}

int reply_hearsay(struct request *request, const char *content_type, struct hearsay_source source,
                  struct err *e)
{
    const char *const headers[] = {"Content-Type", content_type, NULL};
    struct watched_source *watched = malloc(sizeof *watched);
    if (!watched) {
        source.close(source.state);
        return err_no_memory(e);
    }
    *watched = (struct watched_source){source, request_connection(request)};
    source = (struct hearsay_source){watched, fill_while_connected, close_watched};
    return reply_set(request, MHD_HTTP_OK, hearsay_to_response(source), headers, e);
}

int transfer_finish(struct transfer *transfer, const struct request *request, struct err *e)
{
    int64_t give_up_at = clock_steady_ms() + TRANSFER_TIMEOUT_MS;
    int result;
    if (stream_takes_input(transfer->stream))
        stream_end_input(transfer->stream);
    do
        result = stream_await_end(transfer->stream, NULL, clock_steady_ms() + SECOND_MS, e);
    while (result == -EAGAIN && clock_steady_ms() < give_up_at && !request_is_abandoned(request));
    return result == -EAGAIN ? err_guest_silent(e) : result;
}
