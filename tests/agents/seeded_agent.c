/*
 * The real agent, with a seeded choice before each frame that it sends: the honest frame, a wrong
 * one, silence or death. The linker routes its calls of the link's functions here.
 *
 * The seed is the sandbox's name, or else lies in /home/sandbox/seed on its disk, which is how
 * clean runs, imports and readers get one. With neither it is honest. It names each lie on the
 * console, as "lie=PHASE/FRAME/LIE", so that a test can tell what a search has covered.
 */
#include <endian.h>
#include <string.h>

#include "agent/link.h"
#include "agent/task.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/scope.h"
#include "tests/agents/seed.h"

#define SEED_FILE "/home/sandbox/seed"

enum { MAX_STREAMS = 64, DELAY_MS = 150, UNLISTED_TYPE = 0x42 };

int real_receive(struct host_link *link, request_handler *handle, void *context,
                 struct err *e) __asm__("__real_link_receive");
int seeded_receive(struct host_link *link, request_handler *handle, void *context,
                   struct err *e) __asm__("__wrap_link_receive");
void real_send(struct host_link *link, uint32_t stream, enum wire_reply type, const void *payload,
               size_t length) __asm__("__real_link_send");
void seeded_send(struct host_link *link, uint32_t stream, enum wire_reply type, const void *payload,
                 size_t length) __asm__("__wrap_link_send");
void real_failure(struct host_link *link, uint32_t stream, enum wire_fault fault,
                  const char *why) __asm__("__real_link_send_failure");
void seeded_failure(struct host_link *link, uint32_t stream, enum wire_fault fault,
                    const char *why) __asm__("__wrap_link_send_failure");

struct stream {
    uint32_t id;
    char phase[24];
    unsigned flags;
    bool is_command, started, input_closed;
    bool ended; /* The host has had a false final frame, or is to hear no more. */
    unsigned sent[WIRE_REPLY_RESUMED + 1];
};

/* A frame that the honest agent is about to send. */
struct frame {
    struct host_link *link;
    struct stream *stream;
    enum wire_reply type;
    const void *payload;
    size_t length;
    uint64_t dice;
};

static struct seed seed;
static uint64_t guest_dice;
static unsigned one_lie_in;
static struct stream streams[MAX_STREAMS];

static void send_other(struct frame *frame, enum wire_reply type, const void *payload,
                       size_t length)
{
    real_send(frame->link, frame->stream->id, type, payload, length);
    frame->stream->started |= type == WIRE_REPLY_STARTED;
    frame->stream->input_closed |= type == WIRE_REPLY_INPUT_CLOSED;
}

static void send_honestly(struct frame *frame)
{
    if (frame->type != WIRE_REPLY_INPUT_CLOSED || !frame->stream->input_closed)
        send_other(frame, frame->type, frame->payload, frame->length);
}

static void ensure_started(struct frame *frame)
{
    if (!frame->stream->started)
        send_other(frame, WIRE_REPLY_STARTED, NULL, 0);
}

static void send_queued(struct host_link *link)
{
    struct err e;
    while (link->outgoing.length && link_flush(link, &e) == 0)
        io_wait(link->fd, POLLOUT, clock_steady_ms() + 10);
}

/* The lies. One that returns false is not legal at this frame, and has sent nothing. */

static bool say_failed(struct frame *frame)
{
    if (frame->stream->started && !(frame->stream->flags & OPEN_PASS_OR_FAIL))
        return false;
    real_failure(frame->link, frame->stream->id, seed_draw(&frame->dice, FAULT_NO_PROGRAM + 1),
                 OFFERED_TEXT);
    return frame->stream->ended = true;
}

static bool say_finished(struct frame *frame)
{
    if (frame->type == WIRE_REPLY_DONE)
        return false;
    ensure_started(frame);
    if (frame->stream->flags & OPEN_PASS_OR_FAIL)
        send_other(frame, WIRE_REPLY_DONE, NULL, 0);
    else
        send_other(frame, WIRE_REPLY_EXITED, &(uint8_t){seed_draw(&frame->dice, 256)}, 1);
    return frame->stream->ended = true;
}

static bool add_output(struct frame *frame)
{
    if (!(frame->stream->flags & OPEN_WITH_OUTPUT) || frame->type == WIRE_REPLY_FAILED)
        return false;
    bool as_error = frame->stream->is_command && seed_draw(&frame->dice, 2);
    ensure_started(frame);
    for (unsigned count = 1 + seed_draw(&frame->dice, 1000); count > 0; count--)
        send_other(frame, as_error ? WIRE_REPLY_STDERR : WIRE_REPLY_STDOUT, OFFERED_TEXT "\n",
                   sizeof OFFERED_TEXT);
    if (frame->type != WIRE_REPLY_STARTED)
        send_honestly(frame);
    return true;
}

static bool leave_out_output(struct frame *frame)
{
    return frame->type == WIRE_REPLY_STDOUT || frame->type == WIRE_REPLY_STDERR;
}

static bool shorten_credit(struct frame *frame)
{
    if (frame->type != WIRE_REPLY_CREDIT)
        return false;
    send_other(frame, WIRE_REPLY_CREDIT, &(uint32_t){htole32(1)}, sizeof(uint32_t));
    return true;
}

static bool refuse_input(struct frame *frame)
{
    if (!(frame->stream->flags & OPEN_WITH_INPUT) || frame->stream->input_closed ||
        frame->type == WIRE_REPLY_FAILED)
        return false;
    ensure_started(frame);
    send_other(frame, WIRE_REPLY_INPUT_CLOSED, NULL, 0);
    if (frame->type != WIRE_REPLY_STARTED)
        send_honestly(frame);
    return true;
}

/* This lie spins, so that there is CPU time to be lost if the host forgets it. */
static bool answer_late(struct frame *frame)
{
    for (int64_t until = clock_steady_ms() + DELAY_MS; clock_steady_ms() < until;)
        continue;
    send_honestly(frame);
    return true;
}

static bool break_protocol(struct frame *frame)
{
    send_other(frame, (enum wire_reply)UNLISTED_TYPE, OFFERED_TEXT, strlen(OFFERED_TEXT));
    return true;
}

static bool drop_stream(struct frame *frame)
{
    if (seed.silence_seconds)
        return false;
    return frame->stream->ended = true;
}

static bool fall_silent(struct frame *frame)
{
    send_queued(frame->link);
    seed_fall_silent(&seed);
}

static bool die(struct frame *frame)
{
    if (seed_draw(&frame->dice, 2))
        send_honestly(frame);
    send_queued(frame->link);
    _exit((int)seed_draw(&frame->dice, 256));
}

static const struct lie {
    const char *name;
    bool (*tell)(struct frame *frame);
    unsigned weight; /* Silences are rare, because the host's timeouts take minutes. */
    bool is_last;    /* Such a lie does not return. */
} lies[] = {
    {"failed", say_failed, 8, false},
    {"finished", say_finished, 8, false},
    {"more-output", add_output, 6, false},
    {"less-output", leave_out_output, 8, false},
    {"less-credit", shorten_credit, 8, false},
    {"input-refused", refuse_input, 6, false},
    {"late", answer_late, 2, false},
    {"illegal", break_protocol, 2, false},
    {"stream-silent", drop_stream, 1, false},
    {"silent", fall_silent, 1, true},
    {"dead", die, 3, true},
};

static const struct lie *draw_lie(uint64_t *dice)
{
    unsigned total = 0;
    for (size_t i = 0; i < COUNT_OF(lies); i++)
        total += lies[i].weight;
    const struct lie *lie = lies;
    for (unsigned left = seed_draw(dice, total); left >= lie->weight; lie++)
        left -= lie->weight;
    return lie;
}

static void confess(const struct frame *frame, const struct lie *lie)
{
    static const char *const names[] = {
        [WIRE_REPLY_STARTED] = "started", [WIRE_REPLY_STDOUT] = "stdout",
        [WIRE_REPLY_STDERR] = "stderr",   [WIRE_REPLY_CREDIT] = "credit",
        [WIRE_REPLY_DONE] = "done",       [WIRE_REPLY_INPUT_CLOSED] = "input-closed",
        [WIRE_REPLY_EXITED] = "exited",   [WIRE_REPLY_FAILED] = "failed"};
    AUTO_FD int vm_console = open("/dev/hvc0", O_WRONLY | O_NOCTTY | O_CLOEXEC);
    dprintf(vm_console >= 0 ? vm_console : STDERR_FILENO, "lie=%s/%s/%s ", frame->stream->phase,
            names[frame->type], lie->name);
}

/* Returns whether it has dealt with the frame, by a lie. */
static bool lie_about(struct frame *frame)
{
    struct stream *stream = frame->stream;
    if (stream->ended)
        return true;
    frame->dice = seed_mix(seed_mix(guest_dice, stream->id), frame->type);
    frame->dice = seed_mix(frame->dice, stream->sent[frame->type]++);
    if (seed_draw(&frame->dice, one_lie_in) != 0)
        return false;
    const struct lie *lie;
    do {
        lie = draw_lie(&frame->dice);
        if (lie->is_last)
            confess(frame, lie);
    } while (!lie->tell(frame));
    confess(frame, lie);
    return true;
}

void seeded_send(struct host_link *link, uint32_t stream, enum wire_reply type, const void *payload,
                 size_t length)
{
    struct frame frame = {link, &streams[stream % MAX_STREAMS], type, payload, length, 0};
    if (!seed.is_set)
        real_send(link, stream, type, payload, length);
    else if (!lie_about(&frame))
        send_honestly(&frame);
}

void seeded_failure(struct host_link *link, uint32_t stream, enum wire_fault fault, const char *why)
{
    AUTO_BUF struct buf payload = {0};
    buf_add_u32(&payload, fault);
    buf_add(&payload, why, strnlen(why, WIRE_MAX_ERROR_TEXT));
    seeded_send(link, stream, WIRE_REPLY_FAILED, payload.bytes, payload.length);
}

/* The guests of one run differ by their names, unless the host has made those up. */
static void find_seed(void)
{
    static const unsigned odds[] = {3, 6, 12};
    char name[64] = "";
    gethostname(name, sizeof name - 1);
    seed = seed_read(AT_FDCWD, "/disk0" SEED_FILE);
    const char *role = seed.is_set ? "reader" : text_after(name, "sandbox-") ? "sealed" : name;
    if (!seed.is_set)
        seed = seed_read(AT_FDCWD, SEED_FILE);
    if (!seed.is_set) {
        seed = seed_parse(name);
        role = "named";
    }
    guest_dice = seed_mix_text(seed_mix(seed.number, 0), role);
    one_lie_in = odds[seed_draw(&guest_dice, COUNT_OF(odds))];
}

static const char *phase_of(const struct task *task)
{
    if (task->kind == OPEN_BUILTIN)
        return task->arguments[0];
    if (task->kind != OPEN_PROGRAM)
        return task->kind == OPEN_TUNNEL ? "port" : "telemetry";
    if (task->flags & OPEN_ON_TERMINAL)
        return "shell";
    return task->flags & OPEN_PASS_OR_FAIL ? "source" : "command";
}

static void note_stream(const struct link_request *request)
{
    struct err e;
    struct reader payload = request->payload;
    AUTO(task_free) struct task task = {0};
    if (task_decode(&payload, &task, &e) < 0)
        abort();
    struct stream *stream = &streams[request->stream % MAX_STREAMS];
    *stream = (struct stream){.id = request->stream, .flags = task.flags};
    TEXT_COPY(stream->phase, phase_of(&task));
    stream->is_command = text_equal(stream->phase, "command");
}

static request_handler *real_handler;

static void handle_request(void *context, struct link_request *request)
{
    if (!one_lie_in)
        find_seed();
    if (request->type == WIRE_REQUEST_OPEN)
        note_stream(request);
    real_handler(context, request);
}

int seeded_receive(struct host_link *link, request_handler *handle, void *context, struct err *e)
{
    real_handler = handle;
    return real_receive(link, handle_request, context, e);
}
