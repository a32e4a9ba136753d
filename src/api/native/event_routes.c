/* A project's lifecycle events, as a stream of lines. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "api/authentication.h"
#include "api/native/native.h"
#include "api/shared_json.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "project/events.h"
#include "service/service.h"

#define HEARTBEAT_EVERY (15 * SECOND_MS)
#define CHECK_TOKEN_EVERY (2 * SECOND_MS)

struct event_stream {
    const struct request *request; /* valid while the reply is read, but not when it is closed */
    struct event_reader reader;
    bool follows;
    struct buf unsent;
    int64_t heartbeat_at, check_token_at; /* on the steady clock */
};

static void event_stream_close(void *state)
{
    AUTO_FREE struct event_stream *stream = state;
    event_reader_close(&stream->reader);
    buf_free(&stream->unsent);
}
DEFINE_DROP(struct event_stream *, event_stream_close)

static void add_line(struct buf *out, const struct event_row *event)
{
    AUTO_JSON json_t *line =
        json_pack("{sI sI ss ss}", "id", event->id, "at", event->created_at, "type",
                  event_type_words[event->type], "sandbox", event->sandbox_name);
    json_set_text(line, "sessionId", event->session_id);
    json_set_text(line, "snapshotId", event->snapshot_id);
    json_set_text(line, "reason", event->reason);
    json_append(out, line);
    buf_add_text(out, "\n");
}

static int check_token(struct event_stream *stream, struct err *e)
{
    int64_t now = clock_steady_ms();
    if (now < stream->check_token_at)
        return 0;
    stream->check_token_at = now + CHECK_TOKEN_EVERY;
    return request_reauthenticate(stream->request, e);
}

/* Adds the next events, or else waits for a moment if it follows. */
static int fill(struct event_stream *stream, struct err *e)
{
    AUTO_ROWS struct rows events = {0};
    if (check_token(stream, e) < 0 || event_reader_next(&stream->reader, &events, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < events.count; i++)
        add_line(&stream->unsent, rows_at(&events, i));
    if (events.count == 0 && stream->follows) {
        if (clock_steady_ms() < stream->heartbeat_at)
            return event_reader_wait(&stream->reader, e);
        buf_add_text(&stream->unsent, "\n");
    }
    stream->heartbeat_at = clock_steady_ms() + HEARTBEAT_EVERY;
    return buf_check(&stream->unsent, e);
}

/*
 * A follow has no end that could be mistaken, so a refusal just ends it, and the client meets that
 * refusal when it connects again. Any other reply is broken off, so that it does not look whole.
 */
static ssize_t end_early(const struct event_stream *stream, const struct err *e)
{
    if (!e->reason)
        log_error("sending events: %s", e->text);
    return stream->follows && e->reason ? 0 : -EIO;
}

static ssize_t event_stream_read(void *state, void *out, size_t size)
{
    struct event_stream *stream = state;
    struct err e;
    if (stream->unsent.length == 0 && fill(stream, &e) < 0)
        return end_early(stream, &e);
    if (stream->unsent.length == 0)
        return stream->follows ? -EAGAIN : 0;
    size_t count = MIN(size, stream->unsent.length);
    memcpy(out, stream->unsent.bytes, count);
    buf_consume(&stream->unsent, count);
    return (ssize_t)count;
}

static int read_query(const struct request *request, struct event_query *out, struct err *e)
{
    const char *after = request_query(request, "after");
    uint64_t id = 0;
    if (after && (!text_to_u64(after, &id) || id > INT64_MAX))
        return err_bad_request(e, "`after` must be the id of an event, or 0");
    *out = (struct event_query){request_project(request), request_query(request, "sandbox"),
                                after ? (int64_t)id : AFTER_UNSET, false};
    return request_query_flag(request, "follow", &out->follows, e);
}

static int stream_events(struct request *request, struct err *e)
{
    struct event_query query;
    char start[24];
    AUTO(event_stream_close_drop) struct event_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return err_no_memory(e);
    if (read_query(request, &query, e) < 0 ||
        event_reader_open(request_service(request)->db, &query, &stream->reader, e) < 0)
        return err_code(e);
    /* The first heartbeat is due at once, so that a proxy on the way passes the headers on. */
    stream->request = request;
    stream->follows = query.follows;
    stream->check_token_at = clock_steady_ms() + CHECK_TOKEN_EVERY;
    TEXT_FORMAT(start, "%" PRId64, stream->reader.position);
    if (query.follows)
        request_allow_cutting(request);
    const struct body_source source = {TAKE(stream), event_stream_read, event_stream_close};
    if (reply_stream(request, "application/x-ndjson", source, e) < 0)
        return err_code(e);
    reply_add_header(request, "Firsthand-Last-Event", start);
    reply_add_header(request, "Cache-Control", "no-store");
    return 0;
}

/* Ids count the whole project's events, so a token with a limited scope may not see them. */
const struct route native_event_routes[] = {
    {"GET", "/v1/events", stream_events, ACCESS_READ, .runs_on = any_host},
    {0},
};
