#include "agent/job.h"

#include <endian.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "agent/builtin.h"
#include "agent/processes.h"
#include "agent/size_view.h"
#include "base/clock.h"

/*
 * A command ends when its own process does, although something that it left in the background may
 * hold its pipes for ever. This much time is left for a helper such as `tee` to catch up.
 */
enum { LINGER_MS = 200 };
/* A host that is there ends a command itself when its time is up, and should be the first. */
enum { TIME_LIMIT_MARGIN_MS = 1000 };

static void reply(struct stream_job *job, enum wire_reply type, const void *payload, size_t length)
{
    link_send(job->link, job->stream, type, payload, length);
}

static void reply_number(struct stream_job *job, enum wire_reply type, size_t number)
{
    reply(job, type, &(uint32_t){htole32((uint32_t)number)}, sizeof(uint32_t));
}

static void announce_start(struct stream_job *job)
{
    if (!job->started && !job->failed) {
        reply(job, WIRE_REPLY_STARTED, NULL, 0);
        job->announced = true;
    }
    job->started = true;
}

static void note_failure(struct stream_job *job, enum wire_fault fault, const char *why)
{
    job->failed = true;
    job->fault = fault;
    buf_truncate(&job->error_text, 0);
    buf_add_text(&job->error_text, why);
}

static int start_connecting(struct stream_job *job, int family)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET,
                             .sin_port = htons(job->port),
                             .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = htons(job->port), .sin6_addr = in6addr_loopback};
    fd_drop(&job->ends.status);
    job->family = family;
    int fd = job->ends.status = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int result = family == AF_INET ? connect(fd, (struct sockaddr *)&v4, sizeof v4)
                                   : connect(fd, (struct sockaddr *)&v6, sizeof v6);
    return result < 0 && errno != EINPROGRESS ? -errno : 0;
}

/* A server that listens on "localhost" may have taken either family. */
static void try_next_family(struct stream_job *job)
{
    if (job->family == AF_UNSPEC && start_connecting(job, AF_INET) == 0)
        return;
    if (job->family == AF_INET && start_connecting(job, AF_INET6) == 0)
        return;
    fd_drop(&job->ends.status);
    note_failure(job, FAULT_OTHER, "nothing in the sandbox listens on that port");
}

static void finish_connecting(struct stream_job *job)
{
    int problem = 0;
    getsockopt(job->ends.status, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof problem});
    if (problem || (job->ends.input = dup(job->ends.status)) < 0) {
        try_next_family(job);
        return;
    }
    job->ends.output[0] = fd_take(&job->ends.status);
    announce_start(job);
}

static void read_status(struct stream_job *job)
{
    struct child_status status;
    ssize_t count = read(job->ends.status, &status, sizeof status);
    if (count < 0 && errno == EAGAIN)
        return;
    if (count != sizeof status)
        fd_drop(&job->ends.status);
    else if (status.event == CHILD_FAILED)
        note_failure(job, status.fault, status.why);
    announce_start(job);
}

static void close_input(struct stream_job *job)
{
    if (job->kind == OPEN_TUNNEL && job->ends.input >= 0)
        shutdown(job->ends.input, SHUT_WR);
    fd_drop(&job->ends.input);
    buf_free(&job->input);
}

static void feed_input(struct stream_job *job)
{
    ssize_t count = write(job->ends.input, job->input.bytes, job->input.length);
    if (count > 0) {
        buf_consume(&job->input, (size_t)count);
        reply_number(job, WIRE_REPLY_CREDIT, (size_t)count);
    } else if (errno != EAGAIN) {
        close_input(job);
        job->input_refused = true;
        reply(job, WIRE_REPLY_INPUT_CLOSED, NULL, 0);
    }
}

static bool forwards(const struct stream_job *job, size_t which)
{
    return (job->flags & OPEN_WITH_OUTPUT) && !job->muted && !job->concluded &&
           !(which == 1 && (job->flags & OPEN_PASS_OR_FAIL));
}

/* Returns how much may be read from an output pipe now. */
static size_t room_for(const struct stream_job *job, size_t which)
{
    size_t room = WIRE_MAX_DATA;
    if (job->concluded)
        return room;
    if (!job->started || job->failed)
        return 0;
    if (forwards(job, which) && job->credit < room)
        room = job->credit;
    return job->is_closing && job->owed[which] < room ? job->owed[which] : room;
}

static void drain_output(struct stream_job *job, size_t which)
{
    static char chunk[WIRE_MAX_DATA];
    size_t room = room_for(job, which);
    if (room == 0)
        return;
    ssize_t count = read(job->ends.output[which], chunk, room);
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN)
            fd_drop(&job->ends.output[which]);
        return;
    }
    job->owed[which] -= job->is_closing ? (size_t)count : 0;
    if (forwards(job, which)) {
        job->credit -= (uint32_t)count;
        enum wire_reply type = which ? WIRE_REPLY_STDERR : WIRE_REPLY_STDOUT;
        reply(job, type, chunk, (size_t)count);
        if (job->resumable)
            uncredited_add(&job->uncredited, type, chunk, (size_t)count);
    } else if (which == 1 && !job->concluded) {
        buf_add(&job->error_text, chunk, (size_t)count);
        if (job->error_text.length > WIRE_MAX_ERROR_TEXT)
            buf_consume(&job->error_text, job->error_text.length - WIRE_MAX_ERROR_TEXT);
    }
}

static size_t bytes_waiting(int fd)
{
    struct pollfd watched = {.fd = fd};
    int count = 0;
    if (fd >= 0 && poll(&watched, 1, 0) > 0)
        return SIZE_MAX; /* nobody writes any more, so its end will come */
    return fd >= 0 && ioctl(fd, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

static bool output_is_complete(struct stream_job *job)
{
    if (job->exited && !job->is_closing && clock_steady_ms() >= job->close_output_at) {
        job->is_closing = true;
        for (size_t i = 0; i < 2; i++)
            job->owed[i] = bytes_waiting(job->ends.output[i]);
    }
    for (size_t i = 0; i < 2; i++) {
        if (job->ends.output[i] >= 0 && !(job->is_closing && job->owed[i] == 0))
            return false;
    }
    return true;
}

static void send_final_reply(struct stream_job *job)
{
    bool pass_or_fail = job->flags & OPEN_PASS_OR_FAIL;
    if (pass_or_fail && job->exit_code && job->error_text.length == 0)
        buf_format(&job->error_text, "it ended with status %d", job->exit_code);
    if (job->failed || (pass_or_fail && job->exit_code))
        link_send_failure(job->link, job->stream, job->fault, buf_text(&job->error_text));
    else if (pass_or_fail)
        reply(job, WIRE_REPLY_DONE, NULL, 0);
    else
        reply(job, WIRE_REPLY_EXITED, &job->exit_code, sizeof job->exit_code);
}

static void conclude(struct stream_job *job)
{
    job->concluded = true;
    close_input(job);
    fd_drop(&job->ends.status);
    if (job->failed || (job->flags & OPEN_ON_TERMINAL))
        child_ends_close(&job->ends);
}

static void settle(struct stream_job *job)
{
    if (job->concluded)
        return;
    if (job->input_ended && job->input.length == 0)
        close_input(job);
    bool complete = output_is_complete(job);
    if (job->failed || (complete && job->ends.status < 0 && (job->exited || !job->pid))) {
        send_final_reply(job);
        conclude(job);
    }
}

struct stream_job *job_start(struct host_link *link, uint32_t stream, const struct task *task)
{
    struct err e;
    struct stream_job *job = malloc(sizeof *job);
    if (!job) {
        link_send_failure(link, stream, FAULT_OTHER, "the sandbox is out of memory");
        return NULL;
    }
    *job = (struct stream_job){.link = link,
                               .stream = stream,
                               .kind = task->kind,
                               .flags = task->flags,
                               .ends = NO_CHILD_ENDS,
                               .port = task->port,
                               .resumable = task->flags & OPEN_RESUMABLE,
                               .credit = WIRE_WINDOW};
    if (task->kind == OPEN_PROGRAM)
        size_view_refresh();
    if (task->kind == OPEN_TUNNEL)
        try_next_family(job);
    else if (spawn(task, builtin_run, &job->pid, &job->ends, &e) < 0)
        note_failure(job, FAULT_OTHER, e.text);
    settle(job);
    return job;
}

static void send_signal(const struct stream_job *job, int number)
{
    if (!job->pid)
        return;
    /* A child that has only just been forked has no session of its own yet. */
    if (!job->exited && getsid(job->pid) != job->pid)
        kill(job->pid, number);
    processes_signal_command(job->pid, job->stream, number);
}

/* A built-in ends by losing its pipes, so an upload can undo itself. A terminal hangs up. */
static void cancel(struct stream_job *job)
{
    job->resumable = false;
    uncredited_free(&job->uncredited);
    if (job->concluded)
        return;
    if (job->kind == OPEN_PROGRAM && !(job->flags & OPEN_ON_TERMINAL))
        send_signal(job, SIGKILL);
    note_failure(job, FAULT_OTHER, "cancelled");
}

static void resize(const struct stream_job *job, struct reader *payload)
{
    struct winsize size = {.ws_col = rd_u16(payload)};
    size.ws_row = rd_u16(payload);
    ioctl(job->ends.output[0], TIOCSWINSZ, &size);
}

static void take_credit(struct stream_job *job, uint32_t bytes)
{
    job->credit += bytes;
    uncredited_drop_before(&job->uncredited, job->uncredited.start + bytes);
}

void job_handle(struct stream_job *job, struct link_request *request)
{
    struct reader *payload = &request->payload;
    if (job->concluded && request->type != WIRE_REQUEST_CANCEL)
        return;
    switch (request->type) {
    case WIRE_REQUEST_INPUT:
        job->input_received += payload->left;
        if (job->ends.input >= 0 || !job->started)
            buf_add(&job->input, payload->at, payload->left);
        break;
    case WIRE_REQUEST_INPUT_END:
        job->input_ended = true;
        break;
    case WIRE_REQUEST_CREDIT:
        take_credit(job, rd_u32(payload));
        break;
    case WIRE_REQUEST_MUTE:
        job->muted = true;
        break;
    case WIRE_REQUEST_SIGNAL:
        send_signal(job, (int)rd_u32(payload));
        break;
    case WIRE_REQUEST_RESIZE:
        resize(job, payload);
        break;
    case WIRE_REQUEST_TIME_LIMIT:
        job->kill_at = clock_steady_ms() + (int64_t)rd_u64(payload) + TIME_LIMIT_MARGIN_MS;
        break;
    default:
        cancel(job);
    }
    settle(job);
}

void job_resume(struct stream_job *job, uint64_t output_held, uint64_t input_sent)
{
    /* Input that came after the end was not counted, and is wanted no more than the rest. */
    reply_number(job, WIRE_REPLY_RESUMED, job->concluded ? 0 : input_sent - job->input_received);
    /* A restored command has a new log, which has room. A host that wants no more says so again. */
    if (job->muted) {
        uncredited_free(&job->uncredited);
        job->uncredited.start = job->uncredited.end = output_held;
        job->muted = false;
    }
    uncredited_drop_before(&job->uncredited, output_held);
    job->credit = (uint32_t)(WIRE_WINDOW - (job->uncredited.end - job->uncredited.start));
    if (job->input.length < WIRE_WINDOW)
        reply_number(job, WIRE_REPLY_CREDIT, WIRE_WINDOW - job->input.length);
    if (job->announced)
        reply(job, WIRE_REPLY_STARTED, NULL, 0);
    if (job->input_refused)
        reply(job, WIRE_REPLY_INPUT_CLOSED, NULL, 0);
    uncredited_send(&job->uncredited, job->link, job->stream);
    if (job->concluded)
        send_final_reply(job);
}

void job_disown(struct stream_job *job)
{
    cancel(job);
    if (!job->concluded)
        conclude(job);
}

void job_note_exit(struct stream_job *job, int wait_status)
{
    job->exited = true;
    job->exit_code = (uint8_t)(WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status)
                                                        : WEXITSTATUS(wait_status));
    job->close_output_at = clock_steady_ms() + LINGER_MS;
    settle(job);
}

void job_watch(const struct stream_job *job, struct pollfd out[static JOB_WATCHES],
               int64_t *wake_at)
{
    out[WATCH_STATUS] = (struct pollfd){.fd = job->ends.status,
                                        .events = job->kind == OPEN_TUNNEL ? POLLOUT : POLLIN};
    out[WATCH_INPUT] = (struct pollfd){
        .fd = job->started && job->input.length ? job->ends.input : -1, .events = POLLOUT};
    for (size_t i = 0; i < 2; i++) {
        bool wanted = room_for(job, i) > 0 && !(forwards(job, i) && link_is_congested(job->link));
        out[WATCH_STDOUT + i] =
            (struct pollfd){.fd = wanted ? job->ends.output[i] : -1, .events = POLLIN};
    }
    if (job->exited && !job->concluded && !job->is_closing && job->close_output_at < *wake_at)
        *wake_at = job->close_output_at;
    if (job->kill_at && !job->concluded && job->kill_at < *wake_at)
        *wake_at = job->kill_at;
}

void job_advance(struct stream_job *job, const struct pollfd ready[static JOB_WATCHES])
{
    if (job->kill_at && !job->concluded && clock_steady_ms() >= job->kill_at) {
        job->kill_at = 0;
        send_signal(job, SIGKILL);
    }
    if (ready[WATCH_STATUS].revents)
        (job->kind == OPEN_TUNNEL ? finish_connecting : read_status)(job);
    if (ready[WATCH_INPUT].revents)
        feed_input(job);
    for (size_t i = 0; i < 2; i++) {
        if (ready[WATCH_STDOUT + i].revents)
            drain_output(job, i);
    }
    settle(job);
}

bool job_is_over(const struct stream_job *job)
{
    return job->concluded && !job->resumable && job->ends.output[0] < 0 && job->ends.output[1] < 0;
}

void job_free(struct stream_job *job)
{
    child_ends_close(&job->ends);
    buf_free(&job->input);
    buf_free(&job->error_text);
    uncredited_free(&job->uncredited);
    free(job);
}
