#include "guest/channel.h"

#include <endian.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "guest/frame.h"

enum {
    READ_SIZE = 2 * WIRE_MAX_DATA,
    THREAD_STACK = 256 << 10,
    KILL_TIMEOUT_MS = 2000,
    /* Callers stop adding well below this, so only a guest that never reads gets here. */
    MAX_OUTGOING = 16 << 20,
    /* This is far more than the sockets and queues between an honest agent and us can hold. */
    MAX_SKIPPED = 64 << 20,
};

void channel_wake(struct guest *guest)
{
    eventfd_write(guest->wake_fd, 1);
}

/* A failure shows up in the thread's next read. */
static void flush_outgoing(struct guest *guest)
{
    struct buf *queue = &guest->outgoing;
    size_t length = MIN(queue->length, guest->sendable);
    if (guest->suspended || length == 0)
        return;
    ssize_t count = send(guest->fd, queue->bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0 && guest->sendable != SIZE_MAX)
        guest->sendable -= (size_t)count;
    if (count > 0)
        buf_consume(queue, (size_t)count);
    else if (errno != EAGAIN && errno != EINTR)
        buf_truncate(queue, 0);
    if (queue->length == 0 && queue->capacity > 2 * (size_t)WIRE_WINDOW)
        buf_free(queue);
}

void channel_send(struct guest *guest, uint32_t stream, enum wire_request type, const void *payload,
                  size_t length)
{
    struct buf *queue = &guest->outgoing;
    bool was_idle = queue->length == 0;
    if (guest->gone)
        return;
    buf_add_u32(queue, stream);
    buf_add_u8(queue, (uint8_t)type);
    buf_add_u32(queue, (uint32_t)length);
    buf_add(queue, payload, length);
    buf_add_u8(queue, 0);
    if (was_idle && !queue->failed)
        flush_outgoing(guest);
    if (queue->failed || queue->length > (was_idle ? 0 : MAX_OUTGOING))
        channel_wake(guest);
}

void channel_send_number(struct stream *stream, enum wire_request type, uint32_t number)
{
    if (stream->phase <= PHASE_RUNNING)
        channel_send(stream->guest, stream->id, type, &(uint32_t){htole32(number)}, sizeof number);
}

struct stream *channel_new_stream(struct guest *guest, unsigned flags, const char *command_id)
{
    struct stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (struct stream){
        .guest = guest,
        .flags = flags,
        .failure_reason = REFUSED_BAD_REQUEST,
        .output = hearsay_new(),
        .final_payload = hearsay_new(),
        .output_credit = flags & OPEN_WITH_OUTPUT ? WIRE_WINDOW : 0,
        .input_credit = WIRE_WINDOW,
        .changed = PTHREAD_COND_INITIALIZER,
        .event_fd = -1,
    };
    TEXT_COPY(stream->command_id, command_id ? command_id : "");
    if (!stream->output || !stream->final_payload) {
        channel_collect(stream);
        return NULL;
    }
    stream->holders = 1;
    return stream;
}

void channel_list(struct stream *stream, uint32_t id)
{
    struct guest *guest = stream->guest;
    stream->id = id;
    stream->listed = true;
    stream->next = guest->streams;
    guest->streams = stream;
    guest->stream_count++;
}

void channel_note(struct stream *stream)
{
    struct guest *guest = stream->guest;
    if (!stream->log)
        return;
    guest->table->log_sequence = guest->logs.sequence;
    guest->table->reserve_used = guest->logs.reserve_used;
    if (!stream->entry) {
        stream->entry = command_table_vacancy(guest->table);
        TEXT_COPY(stream->entry->id, stream->command_id);
        stream->entry->flags = stream->flags;
        stream->entry->output_before = stream->output_before;
    }
    struct command_entry *entry = stream->entry;
    entry->started = stream->has_run;
    entry->input_sent = stream->input_sent;
    entry->input_ended = stream->input_ended;
    entry->killed = stream->killed;
    entry->timer_at = stream->timer_at;
    command_log_note_progress(stream->log, &entry->progress);
    entry->stream = stream->id;
}

static void announce(struct stream *stream)
{
    stream->event_count++;
    pthread_cond_broadcast(&stream->changed);
    if (stream->event_fd >= 0)
        eventfd_write(stream->event_fd, 1);
}

void channel_collect(struct stream *stream)
{
    if (stream->holders > 0)
        return;
    if (stream->listed) {
        if (stream->phase == PHASE_ABANDONED) {
            hearsay_free(TAKE(stream->output));
            fd_drop(&stream->event_fd);
        }
        return;
    }
    hearsay_free(stream->output);
    hearsay_free(stream->final_payload);
    pthread_cond_destroy(&stream->changed);
    fd_drop(&stream->event_fd);
    free(stream);
}

static void mark_running(struct stream *stream)
{
    if (stream->phase != PHASE_OPENING)
        return;
    stream->phase = PHASE_RUNNING;
    stream->has_run = true;
    if (stream->log)
        command_log_note_start(stream->log);
    channel_note(stream);
}

static void remember_ended(const struct stream *stream)
{
    struct guest *guest = stream->guest;
    struct ended_command *slot = &guest->ended[guest->ended_count++ % COUNT_OF(guest->ended)];
    *slot = (struct ended_command){.stream = stream->id, .at = clock_steady_ms()};
    TEXT_COPY(slot->id, stream->command_id);
}

static void end_stream(struct stream *stream, enum stream_phase how)
{
    if (stream->phase > PHASE_RUNNING)
        return;
    if (stream->log && stream->phase == PHASE_OPENING)
        command_log_discard(TAKE(stream->log));
    else if (stream->log)
        command_log_finish(TAKE(stream->log),
                           how == PHASE_ENDED_WELL ? stream->final_payload : NULL);
    if (*stream->command_id && stream->has_run)
        remember_ended(stream);
    if (stream->entry)
        TAKE(stream->entry)->stream = 0;
    stream->phase = how;
    stream->ended_in_stop = stream->guest->stopping;
    stream->timer_at = 0;
    announce(stream);
}

static void remove_stream(struct stream *stream)
{
    struct stream **place = &stream->guest->streams;
    while (*place != stream)
        place = &(*place)->next;
    *place = stream->next;
    stream->guest->stream_count--;
    stream->listed = false;
    channel_collect(stream);
}

void channel_abandon(struct stream *stream)
{
    if (stream->phase <= PHASE_RUNNING)
        channel_send(stream->guest, stream->id, WIRE_REQUEST_CANCEL, NULL, 0);
    end_stream(stream, PHASE_ABANDONED);
}

void channel_kill(struct stream *stream, enum command_cause cause)
{
    if (!stream->log || stream->killed)
        return;
    stream->killed = true;
    stream->timer_at = clock_steady_ms() + KILL_TIMEOUT_MS;
    command_log_note_cause(stream->log, cause);
    channel_note(stream);
    channel_send_number(stream, WIRE_REQUEST_SIGNAL, SIGKILL);
    channel_wake(stream->guest);
}

void channel_drop(struct guest *guest, const char *why)
{
    if (guest->gone)
        return;
    guest->gone = why;
    shutdown(guest->fd, SHUT_RDWR);
    channel_wake(guest); /* A suspended channel's thread does not watch the socket. */
    buf_free(&guest->outgoing);
    for (struct stream *next, *stream = guest->streams; stream; stream = next) {
        next = stream->next;
        end_stream(stream, PHASE_ABANDONED);
        remove_stream(stream);
    }
}

void channel_attach(struct guest *guest)
{
    AUTO_BUF struct buf request = {0};
    random_fill(guest->greeting, sizeof guest->greeting);
    guest->may_skip = MAX_SKIPPED;
    buf_add(&request, guest->greeting, sizeof guest->greeting);
    for (struct stream *stream = guest->streams; stream; stream = stream->next) {
        buf_add_u32(&request, stream->id);
        buf_add_u64(&request, stream->output_before + PROGRESS_OUTPUT(&stream->entry->progress));
        buf_add_u64(&request, stream->input_sent);
        stream->awaits_resumed = true;
        stream->input_credit = 0;
    }
    guest->outgoing.failed |= request.failed;
    buf_add(&guest->outgoing, guest->table->marker, sizeof guest->table->marker);
    channel_send(guest, 0, WIRE_REQUEST_ATTACH, request.bytes, request.length);
    flush_outgoing(guest);
}

void channel_give_credit(struct stream *stream, size_t length)
{
    stream->output_passed += (uint32_t)length;
    if (stream->output_passed < WIRE_WINDOW / 4)
        return;
    channel_send_number(stream, WIRE_REQUEST_CREDIT, stream->output_passed);
    stream->output_credit += stream->output_passed;
    stream->output_passed = 0;
}

static bool is_expected(const struct stream *stream, const struct frame *frame)
{
    bool is_command = *stream->command_id, pass_or_fail = stream->flags & OPEN_PASS_OR_FAIL;
    bool has_credit = hearsay_length(frame->said) <= stream->output_credit;
    if (stream->awaits_resumed)
        return frame->type == WIRE_REPLY_RESUMED && frame->number <= stream->input_sent;
    if (frame->type == WIRE_REPLY_CREDIT)
        return frame->number <= WIRE_WINDOW - stream->input_credit;
    if (!stream->heard_start)
        return frame->type == WIRE_REPLY_STARTED || frame->type == WIRE_REPLY_FAILED;
    switch (frame->type) {
    case WIRE_REPLY_STDOUT:
        return has_credit;
    case WIRE_REPLY_STDERR:
        return has_credit && is_command;
    case WIRE_REPLY_INPUT_CLOSED:
        return (stream->flags & OPEN_WITH_INPUT) && !stream->input_refused;
    case WIRE_REPLY_DONE:
        return pass_or_fail;
    case WIRE_REPLY_EXITED:
        return !pass_or_fail;
    case WIRE_REPLY_FAILED:
        return pass_or_fail || stream->phase == PHASE_ABANDONED;
    default:
        return false;
    }
}

static void mute(struct stream *stream)
{
    if (!stream->muted)
        channel_send(stream->guest, stream->id, WIRE_REQUEST_MUTE, NULL, 0);
    stream->muted = true;
}

/*
 * Truncated output earns no more credit, so a flood ends with the log's limit. The credit for the
 * rest is sent once that is in the log, since the guest then drops its own copy.
 */
static int take_output(struct stream *stream, struct frame *frame, struct err *e)
{
    size_t length = hearsay_length(frame->said);
    stream->output_credit -= (uint32_t)length;
    if (stream->phase != PHASE_RUNNING || stream->muted)
        return 0;
    if (stream->is_tunnel)
        stream->guest->table->port_egress += length;
    if (!stream->log)
        return hearsay_move(stream->output, frame->said, length) ? 0 : err_no_memory(e);
    if (command_log_append(stream->log, frame->type == WIRE_REPLY_STDERR, frame->said))
        stream->output_passed += (uint32_t)length;
    else
        mute(stream);
    return 0;
}

static int take_final_frame(struct stream *stream, struct frame *frame, struct err *e)
{
    if (!hearsay_move(stream->final_payload, frame->said, SIZE_MAX))
        return err_no_memory(e);
    stream->fault = frame->number;
    bool is_awaited = stream->phase <= PHASE_RUNNING;
    end_stream(stream, frame->type == WIRE_REPLY_FAILED ? PHASE_FAILED : PHASE_ENDED_WELL);
    /* The outcome is in the log now, so the guest need not keep it. */
    if (is_awaited && (stream->flags & OPEN_RESUMABLE))
        channel_send(stream->guest, stream->id, WIRE_REQUEST_CANCEL, NULL, 0);
    remove_stream(stream);
    return 0;
}

static int take_frame(struct guest *guest, struct frame *frame, struct err *e)
{
    struct stream *stream = guest->streams;
    while (stream && stream->id != frame->stream)
        stream = stream->next;
    if (!stream)
        return err_set(e, -EBADMSG, "a frame is for a stream that is not open");
    if (!is_expected(stream, frame))
        return err_set(e, -EBADMSG, "a frame is out of turn, or beyond its credit");
    switch (frame->type) {
    case WIRE_REPLY_STARTED:
        stream->heard_start = true;
        mark_running(stream);
        break;
    case WIRE_REPLY_STDOUT:
    case WIRE_REPLY_STDERR:
        if (take_output(stream, frame, e) < 0)
            return err_code(e);
        break;
    case WIRE_REPLY_CREDIT:
        stream->input_credit += frame->number;
        break;
    case WIRE_REPLY_INPUT_CLOSED:
        stream->input_refused = true;
        break;
    case WIRE_REPLY_RESUMED:
        stream->awaits_resumed = false;
        stream->input_sent -= frame->number;
        break;
    default:
        return take_final_frame(stream, frame, e);
    }
    stream->has_unannounced = true;
    return 0;
}

/* Writes and wakes once for a batch, since a guest can fit thousands of frames into one. */
static void end_batch(struct guest *guest)
{
    for (struct stream *stream = guest->streams; stream; stream = stream->next) {
        if (!stream->has_unannounced)
            continue;
        stream->has_unannounced = false;
        if (stream->log && !command_log_flush(stream->log))
            mute(stream);
        channel_note(stream);
        if (stream->log && !stream->muted)
            channel_give_credit(stream, 0);
        announce(stream);
    }
}

/*
 * Returns how many bytes are of what the agent had sent to an earlier daemon, or are its greeting.
 */
static size_t skip_to_greeting(struct guest *guest, const struct buf *incoming)
{
    const size_t size = sizeof guest->greeting;
    const char *found = memmem(incoming->bytes, incoming->length, guest->greeting, size);
    size_t skipped = incoming->length - MIN(incoming->length, size);
    if (found)
        guest->may_skip = 0;
    else if (skipped >= guest->may_skip)
        channel_drop(guest, "the sandbox's agent did not take up its channel; stop the sandbox");
    else
        guest->may_skip -= skipped;
    return found ? (size_t)(found - incoming->bytes) + size : skipped;
}

static void take_frames(struct guest *guest, struct buf *incoming, struct frame *frame)
{
    struct err e;
    size_t done = guest->may_skip ? skip_to_greeting(guest, incoming) : 0;
    while (!guest->may_skip) {
        ssize_t size = frame_decode(incoming->bytes + done, incoming->length - done, frame, &e);
        if (size == 0 || guest->gone)
            break;
        if (size < 0 || take_frame(guest, frame, &e) < 0) {
            char said[HEARSAY_LOG_SIZE];
            log_warning("dropped the agent of session %s: %s; the guest said: %s",
                        guest->session_id, e.text, hearsay_for_log(frame->said, said));
            channel_drop(guest, "the sandbox's agent broke the protocol; stop the sandbox");
            break;
        }
        done += (size_t)size;
    }
    end_batch(guest);
    buf_consume(incoming, done);
}

static void receive(struct guest *guest, struct buf *incoming, struct frame *frame)
{
    size_t held = incoming->length;
    LOCKED(&guest->lock);
    if (guest->suspended)
        return;
    char *room = buf_extend(incoming, READ_SIZE);
    ssize_t count = room && frame->said ? recv(guest->fd, room, READ_SIZE, MSG_DONTWAIT) : 0;
    buf_truncate(incoming, held + (count > 0 ? (size_t)count : 0));
    if (count > 0)
        take_frames(guest, incoming, frame);
    else if (count == 0 || (errno != EAGAIN && errno != EINTR))
        channel_drop(guest, "the sandbox's agent has gone; stop the sandbox");
}

/* Returns the time until the next timer, as poll takes it. */
static int fire_timers(struct guest *guest)
{
    int64_t now = clock_steady_ms(), nearest = INT_MAX;
    for (struct stream *stream = guest->streams; stream; stream = stream->next) {
        bool is_due = stream->timer_at && stream->timer_at <= now;
        if (is_due && stream->killed) {
            /* A guest that never said "started" may have run the command all the same. */
            mark_running(stream);
            channel_abandon(stream);
        } else if (is_due) {
            channel_kill(stream, CAUSE_TIMEOUT);
        }
        if (stream->timer_at && stream->timer_at - now < nearest)
            nearest = stream->timer_at - now;
    }
    return (int)nearest;
}

/* Makes the lifecycle's waits look at their deadline again, if it has moved. */
static void announce_deadline(struct guest *guest)
{
    int64_t end_by = guest->end_by;
    if (end_by == guest->end_by_announced)
        return;
    guest->end_by_announced = end_by;
    for (struct stream *stream = guest->streams; stream; stream = stream->next) {
        if (stream->for_lifecycle)
            announce(stream);
    }
}

/* Returns false once the channel is gone. */
static bool prepare_to_wait(struct guest *guest, struct pollfd *channel, int *timeout)
{
    LOCKED(&guest->lock);
    announce_deadline(guest);
    if (guest->outgoing.failed || guest->outgoing.length > MAX_OUTGOING)
        channel_drop(guest, "the sandbox's agent has stopped reading; stop the sandbox");
    if (channel->revents & POLLOUT)
        flush_outgoing(guest);
    *timeout = fire_timers(guest);
    channel->fd = guest->suspended ? -1 : guest->fd;
    channel->events = guest->outgoing.length && guest->sendable ? POLLIN | POLLOUT : POLLIN;
    return !guest->gone;
}

static void *listen_to_guest(void *argument)
{
    struct guest *guest = argument;
    AUTO_BUF struct buf incoming = {0};
    AUTO_HEARSAY struct hearsay *said = hearsay_new();
    struct frame frame = {.said = said};
    struct pollfd watched[] = {{.fd = guest->fd}, {.fd = guest->wake_fd, .events = POLLIN}};
    for (int timeout; prepare_to_wait(guest, &watched[0], &timeout);) {
        if (poll(watched, COUNT_OF(watched), timeout) <= 0)
            continue;
        if (watched[1].revents)
            eventfd_read(guest->wake_fd, &(eventfd_t){0});
        if (watched[0].revents & ~POLLOUT)
            receive(guest, &incoming, &frame);
    }
    return NULL;
}

int channel_start(struct guest *guest, struct err *e)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, THREAD_STACK);
    errno = pthread_create(&guest->thread, &small, listen_to_guest, guest);
    guest->has_thread = errno == 0;
    int result = guest->has_thread ? 0 : err_sys(e, "starting a channel's thread");
    pthread_attr_destroy(&small);
    return result;
}
