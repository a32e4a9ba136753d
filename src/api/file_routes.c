/* Files. Their bytes and archives pass through unread: the agent does the work, in the guest. */
#include "api/held_command.h"
#include "base/clock.h"
#include "base/fields.h"
#include "guest/session.h"

#define UPLOAD_LIMIT (64 * GIB)
/* Without progress. A small archive can hold a large file, and the disk may be busy. */
#define TRANSFER_PATIENCE_MS (4 * MINUTE_MS)

struct transfer {
    struct live_session *session;
    struct stream *stream;
    struct hearsay *contents;
    uint64_t sent;
    int64_t give_up_at;
};

static void transfer_close(void *state)
{
    struct transfer *transfer = state;
    if (transfer->stream)
        stream_close(transfer->stream);
    if (transfer->session)
        session_release(transfer->session);
    hearsay_free(transfer->contents);
    free(transfer);
}
DEFINE_DROP(struct transfer *, transfer_close)
#define AUTO_TRANSFER AUTO(transfer_close_drop)

static int transfer_open(struct request *request, struct transfer **out, struct err *e)
{
    *out = calloc(1, sizeof **out);
    if (!*out || !((*out)->contents = hearsay_new()))
        return err_no_memory(e);
    return hold_requested_session(request, &(*out)->session, e);
}

/* Runs a built-in of the agent's on one path. */
static int transfer_start(struct transfer *transfer, struct task_spec task, const char *cwd,
                          const char *path, struct err *e)
{
    char whole[PATH_MAX];
    struct guest *guest = session_guest(transfer->session);
    if (guest_resolve_path(guest, cwd, path, whole, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *args = json_pack("[s]", whole);
    if (!args)
        return err_bad_request(e, "a path must be UTF-8");
    task.kind = OPEN_BUILTIN;
    task.flags |= OPEN_PASS_OR_FAIL;
    task.args = args;
    transfer->give_up_at = clock_steady_ms() + TRANSFER_PATIENCE_MS;
    return stream_open(guest, &task, &transfer->stream, e);
}

static int reply_when_done(void *state, struct request *request, struct err *e)
{
    struct transfer *transfer = state;
    int result;
    do
        result = stream_await_end(transfer->stream, NULL, clock_steady_ms() + SECOND_MS, e);
    while (result == -EAGAIN && clock_steady_ms() < transfer->give_up_at &&
           !request_is_abandoned(request));
    if (result == -EAGAIN)
        return err_guest_silent(e);
    return result < 0 ? result : reply_json(request, json_object(), e);
}

static int upload_more(void *state, const void *bytes, size_t length, struct err *e)
{
    struct transfer *transfer = state;
    for (size_t done = 0; done < length;) {
        transfer->give_up_at = clock_steady_ms() + TRANSFER_PATIENCE_MS;
        ssize_t count = stream_write(transfer->stream, transfer->sent, (const char *)bytes + done,
                                     length - done, transfer->give_up_at, e);
        if (count == -EAGAIN)
            return err_guest_silent(e);
        if (count < 0) /* the guest's last word says why it stopped reading */
            return stream_await_end(transfer->stream, NULL, transfer->give_up_at, e) == -EAGAIN
                       ? err_guest_silent(e)
                       : err_code(e);
        done += (size_t)count;
        transfer->sent += (size_t)count;
    }
    return 0;
}

static int finish_upload(void *state, struct request *request, struct err *e)
{
    struct transfer *transfer = state;
    stream_end_input(transfer->stream);
    transfer->give_up_at = clock_steady_ms() + TRANSFER_PATIENCE_MS;
    return reply_when_done(transfer, request, e);
}

static int write_files(struct request *request, struct err *e)
{
    struct task_spec task = {
        .program = "unpack", .flags = OPEN_WITH_INPUT, .failure_reason = "write_file_failed"};
    AUTO_TRANSFER struct transfer *transfer = NULL;
    if (transfer_open(request, &transfer, e) < 0)
        return err_code(e);
    note_request_to_guest(request, "file.write");
    if (transfer_start(transfer, task, request_header(request, "x-cwd"), NULL, e) < 0)
        return err_code(e);
    struct body_sink sink = {TAKE(transfer), upload_more, finish_upload, transfer_close};
    return request_receive(request, sink, UPLOAD_LIMIT, e);
}

static ssize_t download_more(void *state, void *out, size_t size)
{
    struct err e;
    struct transfer *transfer = state;
    int64_t now = clock_steady_ms();
    ssize_t count = stream_read(transfer->stream, transfer->contents, size, now + SECOND_MS, &e);
    if (count == -EAGAIN && now >= transfer->give_up_at)
        return -ETIMEDOUT;
    if (count <= 0)
        return count;
    transfer->give_up_at = now + TRANSFER_PATIENCE_MS;
    return (ssize_t)hearsay_to_tenant(transfer->contents, out, size);
}

#define PATH_FIELDS                                                                                \
    {"path", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},                                       \
    {                                                                                              \
        "cwd", FIELD_TEXT, 0, PATH_MAX - 1, .nullable = true                                       \
    }

static int read_file(struct request *request, struct err *e)
{
    static const struct field fields[] = {PATH_FIELDS, {0}};
    const json_t *body = request_body(request);
    struct task_spec task = {.program = "read",
                             .flags = OPEN_WITH_OUTPUT,
                             .failure_reason = "file_error",
                             .missing_file_is_404 = true};
    AUTO_TRANSFER struct transfer *transfer = NULL;
    if (transfer_open(request, &transfer, e) < 0 || fields_check(body, fields, NULL, e) < 0 ||
        transfer_start(transfer, task, json_text(body, "cwd"), json_text(body, "path"), e) < 0)
        return err_code(e);
    struct body_source source = {TAKE(transfer), download_more, transfer_close};
    return reply_stream(request, "application/octet-stream", source, e);
}

static int make_directory(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        PATH_FIELDS, {.name = "recursive", .type = FIELD_FLAG}, {0}};
    const json_t *body = request_body(request);
    struct task_spec task = {.program = json_flag(body, "recursive") ? "mkdir-all" : "mkdir",
                             .failure_reason = "file_error"};
    AUTO_TRANSFER struct transfer *transfer = NULL;
    if (transfer_open(request, &transfer, e) < 0 || fields_check(body, fields, NULL, e) < 0)
        return err_code(e);
    note_request_to_guest(request, "file.mkdir");
    if (transfer_start(transfer, task, json_text(body, "cwd"), json_text(body, "path"), e) < 0)
        return err_code(e);
    return reply_when_done(transfer, request, e);
}

static const struct route file_routes[] = {
    {"POST", SESSION_PATH "/fs/write", write_files, ACCESS_WRITE, .streams_body = true},
    {"POST", SESSION_PATH "/fs/read", read_file, .access = ACCESS_READ},
    {"POST", SESSION_PATH "/fs/mkdir", make_directory, .access = ACCESS_WRITE},
    {0},
};
REGISTER_ROUTES(file_routes);
