#include "guest/stream.h"

#include <endian.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "guest/channel.h"
#include "guest/hearsay_bytes.h"
#include "guest/session.h"

/* Nothing new is queued for a guest that is this far behind with reading. */
enum { MAX_BACKLOG = 8 << 20, BACKLOG_POLL_MS = 10 };
/* Anyone can connect to an exposed port, and must not be able to crowd out its tenant. */
enum { KEPT_FROM_PORTS = 128 };

/* The kernel's limit for one string that is passed to a program, less its NUL. */
enum { MAX_STRING = (128 << 10) - 1 };
/* Input waits for this much credit, so that a guest cannot make the host work for each byte. */
enum { LEAST_CREDIT = 2048 };

static int check_variables(const json_t *env, const json_t *overrides, struct err *e)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)env, name, value) {
        char shown[128];
        size_t length = strlen(name) + 1 + json_string_length(value);
        if (length > MAX_STRING && !json_object_get(overrides, name))
            return err_bad_request(e,
                                   "`env` variable \"%s\" has %zu bytes with its name; Linux "
                                   "allows %d for one variable",
                                   text_escape(shown, sizeof shown, name, strlen(name)), length,
                                   MAX_STRING);
    }
    return 0;
}

int guest_check_strings(const json_t *args, const json_t *env, struct err *e)
{
    for (size_t i = 0; i < json_array_size(args); i++) {
        size_t length = json_string_length(json_array_get(args, i));
        if (length > MAX_STRING)
            return err_bad_request(e, "`args[%zu]` has %zu bytes; Linux allows %d for one argument",
                                   i, length, MAX_STRING);
    }
    return check_variables(env, NULL, e);
}

static void add_text(struct buf *out, const char *name, const char *text)
{
    buf_add_u32(out, (uint32_t)((name ? strlen(name) + 1 : 0) + strlen(text) + 1));
    if (name) {
        buf_add_text(out, name);
        buf_add_u8(out, '=');
    }
    buf_add(out, text, strlen(text) + 1);
}

static void add_environment(struct buf *out, const json_t *env)
{
    const char *name;
    json_t *value;
    buf_add_u32(out, (uint32_t)json_object_size(env));
    json_object_foreach ((json_t *)env, name, value)
        add_text(out, name, json_is_string(value) ? json_string_value(value) : "");
}

static bool is_session_directory(const struct guest *guest, const char *cwd)
{
    const char *rest = text_after(cwd, guest->cwd);
    return text_equal(rest, "") || text_equal(rest, "/") || text_equal(rest, "/.");
}

static unsigned flags_of(const struct task_spec *spec)
{
    return spec->flags | (spec->user ? OPEN_FOR_USER : 0);
}

static int encode_task(const struct guest *guest, const struct task_spec *spec, struct buf *out,
                       struct err *e)
{
    char cwd[PATH_MAX];
    const json_t *session_env = spec->kind == OPEN_PROGRAM ? guest->env : NULL;
    if (guest_check_strings(spec->args, spec->env, e) < 0 ||
        check_variables(session_env, spec->env, e) < 0 ||
        guest_resolve_directory(guest, spec->user, spec->cwd, cwd, e) < 0)
        return err_code(e);
    unsigned flags = flags_of(spec) | (guest->no_sudo ? OPEN_NO_NEW_PRIVILEGES : 0);
    if (spec->kind == OPEN_PROGRAM && is_session_directory(guest, cwd))
        flags |= OPEN_MAKE_DIRECTORY;
    buf_add_u8(out, (uint8_t)spec->kind);
    buf_add_u16(out, (uint16_t)flags);
    buf_add_u16(out, spec->port);
    buf_add_u16(out, spec->columns);
    buf_add_u16(out, spec->rows);
    add_text(out, NULL, spec->user && *spec->user ? spec->user : guest->user);
    add_text(out, NULL, cwd);
    buf_add_u32(out, (uint32_t)(1 + json_array_size(spec->args)));
    add_text(out, NULL, spec->program ? spec->program : "");
    for (size_t i = 0; i < json_array_size(spec->args); i++)
        add_text(out, NULL, json_string_value(json_array_get(spec->args, i)));
    add_environment(out, session_env);
    add_environment(out, spec->env);
    if (out->length > WIRE_MAX_REQUEST)
        return err_bad_request(e, "the arguments and the environment exceed %d MiB together",
                               WIRE_MAX_REQUEST >> 20);
    return buf_check(out, e);
}

static int unavailable(const struct guest *guest, struct err *e)
{
    return err_refuse(e, -EPIPE, REFUSED_GUEST_UNAVAILABLE, "%s",
                      guest->gone ? guest->gone : "the command was ended by the host");
}

/* Clients resume the sandbox on this status, so only the host's own stop may lead here. */
static int refuse_as_stopped(struct err *e)
{
    return err_refuse(e, -ESTALE, REFUSED_SESSION_STOPPED, "the sandbox was stopped");
}

/* The guest picks one of a few faults; which status each gets is the host's choice. */
static int explain_failure(const struct stream *stream, struct err *e)
{
    if (stream->ended_in_stop && !stream->for_lifecycle)
        return refuse_as_stopped(e);
    if (stream->phase != PHASE_FAILED)
        return unavailable(stream->guest, e);
    unsigned told_apart = stream->flags & OPEN_FOR_USER ? stream->fault : FAULT_OTHER;
    if (told_apart == FAULT_NO_USER)
        return hearsay_to_refusal(stream->final_payload, -EPERM, REFUSED_UNKNOWN_USER, e);
    if (told_apart == FAULT_FILE_EXISTS)
        return hearsay_to_refusal(stream->final_payload, -EEXIST, REFUSED_FILE_EXISTS, e);
    if (told_apart == FAULT_DISK_FULL)
        return hearsay_to_refusal(stream->final_payload, -ENOSPC, REFUSED_DISK_FULL, e);
    if (stream->fault == FAULT_NO_FILE && stream->missing_file_is_not_found)
        return hearsay_to_refusal(stream->final_payload, -ENOENT, REFUSED_NOT_FOUND, e);
    return hearsay_to_refusal(stream->final_payload, -EINVAL,
                              stream->fault == FAULT_NO_PROGRAM ? REFUSED_EXECUTABLE_NOT_FOUND
                                                                : stream->failure_reason,
                              e);
}

static int64_t shortened(const struct stream *stream, int64_t deadline)
{
    int64_t end_by = stream->guest->end_by;
    return stream->for_lifecycle && end_by < deadline ? end_by : deadline;
}

/* Returns false once the deadline has passed. */
static bool wait_on(struct stream *stream, int64_t deadline)
{
    deadline = shortened(stream, deadline);
    if (clock_steady_ms() >= deadline)
        return false;
    clock_wait_until(&stream->changed, &stream->guest->lock, deadline);
    return true;
}

static struct stream *new_stream(struct guest *guest, const struct task_spec *spec)
{
    struct stream *stream = channel_new_stream(guest, flags_of(spec), spec->command_id);
    if (!stream)
        return NULL;
    if (spec->failure_reason)
        stream->failure_reason = spec->failure_reason;
    stream->missing_file_is_not_found = spec->missing_file_is_not_found;
    stream->is_tunnel = spec->kind == OPEN_TUNNEL;
    stream->for_lifecycle = spec->for_lifecycle;
    return stream;
}

static int await_room(struct stream *stream, enum wire_kind kind, int64_t deadline, struct err *e)
{
    struct guest *guest = stream->guest;
    while (guest->outgoing.length > MAX_BACKLOG) {
        if (clock_steady_ms() >= shortened(stream, deadline))
            return err_guest_silent(e);
        wait_on(stream, clock_steady_ms() + BACKLOG_POLL_MS);
    }
    if (guest->stopping && !stream->for_lifecycle)
        return refuse_as_stopped(e);
    if (guest->gone)
        return unavailable(guest, e);
    size_t limit = WIRE_MAX_STREAMS - (kind == OPEN_TUNNEL ? KEPT_FROM_PORTS : 0);
    if (guest->stream_count >= limit || guest->table->last_stream_id == UINT32_MAX)
        return err_refuse(e, -EMFILE, REFUSED_TOO_MANY_STREAMS,
                          "a sandbox can have %zu commands, transfers and connections at once",
                          limit);
    return 0;
}

static int begin(struct stream *stream, const struct task_spec *spec, const struct buf *task,
                 struct command_log **log, struct err *e)
{
    struct guest *guest = stream->guest;
    LOCKED(&guest->lock);
    int64_t deadline = spec->start_by ? spec->start_by : clock_steady_ms() + guest->timeout_ms;
    if (await_room(stream, spec->kind, deadline, e) < 0)
        return err_code(e);
    stream->log = TAKE(*log);
    channel_list(stream, ++guest->table->last_stream_id);
    /* The timeout runs from now, so that a guest gains nothing by delaying its reply. */
    if (spec->timeout_ms && stream->log)
        stream->timer_at = clock_steady_ms() + spec->timeout_ms;
    channel_note(stream);
    channel_send(guest, stream->id, WIRE_REQUEST_OPEN, task->bytes, task->length);
    /*
     * QEMU writes what it reads from the channel into a guest's memory even while that is stopped.
     * So nothing follows a hold, and once the agent has answered, nothing is left for QEMU to read.
     */
    if (spec->kind == OPEN_HOLD)
        guest->sendable = guest->outgoing.length;
    if (stream->timer_at) {
        const uint64_t limit = htole64((uint64_t)spec->timeout_ms);
        channel_send(guest, stream->id, WIRE_REQUEST_TIME_LIMIT, &limit, sizeof limit);
        channel_wake(guest);
    }

    while (stream->phase == PHASE_OPENING) {
        if (!wait_on(stream, deadline)) {
            channel_abandon(stream);
            return err_guest_silent(e);
        }
    }
    return stream->has_run ? 0 : explain_failure(stream, e);
}

DEFINE_DROP(struct command_log *, command_log_discard)

int stream_open(struct guest *guest, const struct task_spec *spec, struct stream **out,
                struct err *e)
{
    AUTO(command_log_discard_drop) struct command_log *log = spec->log;
    AUTO_BUF struct buf task = {0};
    AUTO_STREAM struct stream *stream = new_stream(guest, spec);
    if (!stream)
        return err_no_memory(e);
    if (spec->is_polled && (stream->event_fd = eventfd(1, EFD_NONBLOCK | EFD_CLOEXEC)) < 0)
        return err_sys(e, "making an eventfd");
    if (encode_task(guest, spec, &task, e) < 0 || begin(stream, spec, &task, &log, e) < 0)
        return err_code(e);
    *out = TAKE(stream);
    return 0;
}

int stream_run(struct guest *guest, const struct task_spec *spec, struct err *e)
{
    AUTO_STREAM struct stream *stream = NULL;
    if (stream_open(guest, spec, &stream, e) < 0)
        return err_code(e);
    return stream_await_end(stream, NULL, spec->start_by, e);
}

struct stream *stream_find(struct guest *guest, const char *command_id)
{
    LOCKED(&guest->lock);
    for (struct stream *stream = guest->streams; stream; stream = stream->next) {
        if (stream->phase == PHASE_RUNNING && text_equal(stream->command_id, command_id)) {
            stream->holders++;
            return stream;
        }
    }
    return NULL;
}

void stream_close(struct stream *stream)
{
    LOCKED(&stream->guest->lock);
    if (--stream->holders == 0 && stream->listed && !stream->log)
        channel_abandon(stream);
    channel_collect(stream);
}

ssize_t stream_read(struct stream *stream, struct hearsay *out, size_t most, int64_t deadline,
                    struct err *e)
{
    LOCKED(&stream->guest->lock);
    while (hearsay_length(stream->output) == 0) {
        if (stream->phase > PHASE_RUNNING)
            return stream->phase == PHASE_ENDED_WELL ? 0 : explain_failure(stream, e);
        if (!wait_on(stream, deadline))
            return -EAGAIN;
    }
    size_t length = hearsay_length(stream->output) < most ? hearsay_length(stream->output) : most;
    if (!hearsay_move(out, stream->output, length))
        return err_no_memory(e);
    channel_give_credit(stream, length);
    return (ssize_t)length;
}

int stream_await_end(struct stream *stream, struct hearsay *exit_code, int64_t deadline,
                     struct err *e)
{
    LOCKED(&stream->guest->lock);
    while (stream->phase <= PHASE_RUNNING) {
        if (!wait_on(stream, deadline))
            return -EAGAIN;
    }
    if (stream->phase != PHASE_ENDED_WELL)
        return explain_failure(stream, e);
    return !exit_code || hearsay_move(exit_code, stream->final_payload, 1) ? 0 : err_no_memory(e);
}

bool stream_takes_input(const struct stream *stream)
{
    return stream->flags & OPEN_WITH_INPUT;
}

/* Returns how many bytes may be sent in one frame now. */
static ssize_t await_credit(struct stream *stream, int64_t deadline, struct err *e)
{
    for (;;) {
        if (stream->phase > PHASE_ENDED_WELL)
            return explain_failure(stream, e);
        if (stream->phase == PHASE_ENDED_WELL || stream->input_ended || stream->input_refused ||
            !stream_takes_input(stream))
            return err_refuse(e, -EPIPE, REFUSED_COMMAND_STDIN_UNAVAILABLE,
                              "the command takes no more input");
        bool backlog = stream->guest->outgoing.length > MAX_BACKLOG;
        if (stream->input_credit >= LEAST_CREDIT && !backlog)
            return stream->input_credit < WIRE_MAX_DATA ? stream->input_credit : WIRE_MAX_DATA;
        if (clock_steady_ms() >= deadline)
            return -EAGAIN;
        wait_on(stream, backlog ? clock_steady_ms() + BACKLOG_POLL_MS : deadline);
    }
}

static void send_input(struct stream *stream, const void *bytes, size_t length)
{
    stream->input_credit -= (uint32_t)length;
    stream->input_sent += length;
    if (stream->is_tunnel)
        stream->guest->table->port_ingress += length;
    channel_note(stream);
    channel_send(stream->guest, stream->id, WIRE_REQUEST_INPUT, bytes, length);
}

/* After a takeover, the count of input stands only once the guest has said what never arrived. */
static bool await_resumed(struct stream *stream, int64_t deadline)
{
    while (stream->awaits_resumed && stream->phase <= PHASE_RUNNING) {
        if (!wait_on(stream, deadline))
            return false;
    }
    return true;
}

/* Returns how many bytes were sent in one frame, or skipped. */
static ssize_t write_some(struct stream *stream, uint64_t offset, const void *bytes, size_t length,
                          int64_t deadline, struct err *e)
{
    LOCKED(&stream->guest->lock);
    if (!await_resumed(stream, deadline))
        return -EAGAIN;
    bool appends = offset == STREAM_APPEND;
    if (appends)
        offset = stream->input_sent;
    if (offset > stream->input_sent)
        return err_bad_request(e, "`offset` lies past the %ju bytes that were written so far",
                               (uintmax_t)stream->input_sent);
    ssize_t room = offset == stream->input_sent ? await_credit(stream, deadline, e) : 0;
    /* Another writer may have got in first. */
    uint64_t repeated = appends ? 0 : stream->input_sent - offset;
    if (repeated > 0)
        return (ssize_t)(repeated < length ? repeated : length);
    if (room < 0)
        return room;
    length = length < (size_t)room ? length : (size_t)room;
    send_input(stream, bytes, length);
    return (ssize_t)length;
}

int stream_write(struct stream *stream, uint64_t offset, const void *bytes, size_t length,
                 int64_t timeout_ms, struct err *e)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = write_some(stream, offset == STREAM_APPEND ? offset : offset + done,
                                   (const char *)bytes + done, length - done,
                                   clock_steady_ms() + timeout_ms, e);
        if (count < 0)
            return (int)count;
        done += (size_t)count;
    }
    return 0;
}

int stream_pass_on(struct stream *stream, struct hearsay *said, int64_t deadline, struct err *e)
{
    char bytes[WIRE_MAX_DATA];
    while (hearsay_length(said) > 0) {
        LOCKED(&stream->guest->lock);
        ssize_t room = await_credit(stream, deadline, e);
        if (room < 0)
            return (int)room;
        send_input(stream, bytes, hearsay_take(said, bytes, (size_t)room));
    }
    return 0;
}

int stream_explain_write(struct stream *stream, int result, int64_t deadline, struct err *e)
{
    if (result == 0 || result == -EAGAIN)
        return result;
    return stream_await_end(stream, NULL, deadline, e) == -EAGAIN ? -EAGAIN : err_code(e);
}

void stream_feed(struct stream *stream, struct buf *pending)
{
    struct err ignored;
    LOCKED(&stream->guest->lock);
    for (ssize_t room; pending->length && (room = await_credit(stream, 0, &ignored)) != -EAGAIN;) {
        size_t length = room < 0 || pending->length < (size_t)room ? pending->length : (size_t)room;
        if (room > 0)
            send_input(stream, pending->bytes, length);
        buf_consume(pending, length);
    }
}

uint64_t stream_bytes_written(struct stream *stream)
{
    LOCKED(&stream->guest->lock);
    return stream->input_sent;
}

bool stream_is_terminal(const struct stream *stream)
{
    return stream->flags & OPEN_ON_TERMINAL;
}

void stream_end_input(struct stream *stream)
{
    LOCKED(&stream->guest->lock);
    bool was_open = stream->phase == PHASE_RUNNING && !stream->input_ended;
    stream->input_ended = true;
    channel_note(stream);
    if (was_open)
        channel_send(stream->guest, stream->id, WIRE_REQUEST_INPUT_END, NULL, 0);
}

void stream_signal(struct stream *stream, int signal)
{
    LOCKED(&stream->guest->lock);
    if (stream->log && signal == SIGKILL) {
        channel_kill(stream, CAUSE_KILL);
        return;
    }
    if (stream->log)
        command_log_note_signal(stream->log, signal);
    channel_note(stream);
    channel_send_number(stream, WIRE_REQUEST_SIGNAL, (uint32_t)signal);
}

void stream_resize(struct stream *stream, uint16_t columns, uint16_t rows)
{
    LOCKED(&stream->guest->lock);
    channel_send_number(stream, WIRE_REQUEST_RESIZE, columns | (uint32_t)rows << 16);
}

void stream_await_event(struct stream *stream, uint64_t *seen, int64_t deadline)
{
    LOCKED(&stream->guest->lock);
    while (stream->event_count == *seen && wait_on(stream, deadline))
        continue;
    *seen = stream->event_count;
}

void stream_poll(struct stream *stream, struct pollfd *watched, size_t count, int timeout_ms)
{
    struct pollfd all[3] = {{.fd = stream ? stream->event_fd : -1, .events = POLLIN}};
    memcpy(all + 1, watched, count * sizeof *watched);
    poll(all, 1 + count, timeout_ms);
    memcpy(watched, all + 1, count * sizeof *watched);
    if (all[0].revents)
        eventfd_read(all[0].fd, &(eventfd_t){0});
}

int guest_check_env(const json_t *env, struct err *e)
{
    size_t total = 0;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)env, name, value) {
        if (!*name || strchr(name, '='))
            return err_bad_request(e, "a name in `env` is empty or holds '='");
        total += strlen(name) + json_string_length(value) + 2;
    }
    if (total > ENV_MAX_BYTES)
        return err_bad_request(e, "`env` may hold %d bytes in all", ENV_MAX_BYTES);
    return guest_check_strings(NULL, env, e);
}
