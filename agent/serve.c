#include "agent/serve.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "agent/boot.h"
#include "agent/hold.h"
#include "agent/job.h"
#include "agent/reclaim.h"
#include "agent/size_view.h"
#include "agent/telemetry.h"
#include "agent/vm_channel.h"
#include "agent/writeback.h"
#include "base/clock.h"

enum { WATCH_LINK, WATCH_LISTENER, WATCH_CHILDREN, WATCH_TELEMETRY, FIXED_WATCHES };
enum { FIRST_FREE_FD = 4, WANTED_FDS = 65536 };

struct agent {
    struct host_link link;
    int children_fd;
    struct stream_job *jobs;
    struct telemetry telemetry;
    struct writeback writeback;
    struct buf watches;
};

static void report_telemetry(struct agent *agent, uint32_t stream)
{
    AUTO_BUF struct buf lines = {0};
    telemetry_report(&agent->telemetry, &lines);
    link_send(&agent->link, stream, WIRE_REPLY_STARTED, NULL, 0);
    if (lines.length)
        link_send(&agent->link, stream, WIRE_REPLY_STDOUT, lines.bytes, lines.length);
    link_send(&agent->link, stream, WIRE_REPLY_DONE, NULL, 0);
}

static void hold_processes(struct agent *agent, uint32_t stream)
{
    struct err e;
    if (hold_begin(&e) < 0) {
        link_send_failure(&agent->link, stream, FAULT_OTHER, e.text);
        return;
    }
    link_send(&agent->link, stream, WIRE_REPLY_STARTED, NULL, 0);
    link_send(&agent->link, stream, WIRE_REPLY_DONE, NULL, 0);
    if (vm_channel_listener() >= 0)
        link_fall_quiet(&agent->link);
}

static void open_stream(struct agent *agent, struct link_request *request)
{
    struct err e;
    struct stream_job *job;
    AUTO(task_free) struct task task = {.stream = request->stream};
    if (task_decode(&request->payload, &task, &e) < 0) {
        link_send_failure(&agent->link, request->stream, FAULT_OTHER, e.text);
    } else if (task.kind == OPEN_TELEMETRY) {
        report_telemetry(agent, request->stream);
    } else if (task.kind == OPEN_HOLD) {
        hold_processes(agent, request->stream);
    } else if ((job = job_start(&agent->link, request->stream, &task))) {
        hold_add(job->pid);
        job->next = agent->jobs;
        agent->jobs = job;
    }
}

static struct stream_job *find_job(const struct agent *agent, uint32_t stream)
{
    struct stream_job *job = agent->jobs;
    while (job && job->stream != stream)
        job = job->next;
    return job;
}

struct resumed_command {
    uint32_t stream;
    uint64_t output_held, input_sent;
};

static bool next_command(struct reader *list, struct resumed_command *out)
{
    out->stream = rd_u32(list);
    out->output_held = rd_u64(list);
    out->input_sent = rd_u64(list);
    return !list->failed;
}

static bool is_listed(struct reader list, uint32_t stream)
{
    for (struct resumed_command command; next_command(&list, &command);) {
        if (command.stream == stream)
            return true;
    }
    return false;
}

static void attach(struct agent *agent, struct reader *payload)
{
    link_begin_anew(&agent->link, rd_bytes(payload, WIRE_MARKER_SIZE));
    for (struct stream_job *job = agent->jobs; job; job = job->next) {
        if (!is_listed(*payload, job->stream))
            job_disown(job);
    }
    for (struct resumed_command command; next_command(payload, &command);) {
        struct stream_job *job = find_job(agent, command.stream);
        if (job && job->resumable) {
            job_resume(job, command.output_held, command.input_sent);
            continue;
        }
        link_send(&agent->link, command.stream, WIRE_REPLY_RESUMED, &(uint32_t){0},
                  sizeof(uint32_t));
        link_send_failure(&agent->link, command.stream, FAULT_OTHER, "it never started");
    }
}

static void wake(struct reader *payload)
{
    struct boot_config now = {.wall_ms = (int64_t)rd_u64(payload)};
    rd_copy(payload, now.entropy, sizeof now.entropy);
    rd_copy(payload, now.hostname, MIN(payload->left, sizeof now.hostname - 1));
    boot_again(&now);
}

static void handle_request(void *context, struct link_request *request)
{
    struct agent *agent = context;
    struct stream_job *job;
    switch (request->type) {
    case WIRE_REQUEST_OPEN:
        open_stream(agent, request);
        break;
    case WIRE_REQUEST_ATTACH:
        attach(agent, &request->payload);
        break;
    case WIRE_REQUEST_WAKE:
        wake(&request->payload);
        break;
    case WIRE_REQUEST_RELEASE:
        hold_end();
        break;
    default:
        /* A request may have crossed its stream's final reply, and then finds no job. */
        if ((job = find_job(agent, request->stream)))
            job_handle(job, request);
    }
}

/* Process 1 also inherits every orphan. */
static void reap_children(struct agent *agent)
{
    struct signalfd_siginfo signal;
    if (read(agent->children_fd, &signal, sizeof signal) < 0)
        return;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == agent->writeback.pid)
            agent->writeback.pid = 0;
        for (struct stream_job *job = agent->jobs; job; job = job->next) {
            if (job->pid == pid && !job->exited)
                job_note_exit(job, status);
        }
    }
}

static void forget_finished_jobs(struct agent *agent)
{
    for (struct stream_job **place = &agent->jobs; *place;) {
        struct stream_job *job = *place;
        if (job_is_over(job)) {
            *place = job->next;
            job_free(job);
        } else {
            place = &job->next;
        }
    }
}

/* Fills in agent->watches: the fixed ones, then those of each job in turn. */
static int await_events(struct agent *agent, struct err *e)
{
    int64_t wake_at = INT64_MAX;
    bool busy = false;
    const struct pollfd fixed[FIXED_WATCHES] = {
        [WATCH_LINK] = link_watch(&agent->link),
        [WATCH_LISTENER] = {.fd = vm_channel_listener(), .events = POLLIN},
        [WATCH_CHILDREN] = {.fd = agent->children_fd, .events = POLLIN},
        [WATCH_TELEMETRY] = telemetry_watch(&agent->telemetry, &wake_at),
    };
    buf_truncate(&agent->watches, 0);
    buf_add(&agent->watches, fixed, sizeof fixed);
    for (const struct stream_job *job = agent->jobs; job; job = job->next) {
        struct pollfd own[JOB_WATCHES];
        job_watch(job, own, &wake_at);
        buf_add(&agent->watches, own, sizeof own);
        busy |= job->pid && !job->concluded;
    }
    size_view_tend(busy, &wake_at);
    writeback_tend(&agent->writeback, busy, &wake_at);
    reclaim_tend(&wake_at);
    if (buf_check(&agent->watches, e) < 0)
        return err_code(e);
    int64_t now = clock_steady_ms();
    int timeout = wake_at == INT64_MAX ? -1 : wake_at > now ? (int)(wake_at - now) : 0;
    nfds_t count = agent->watches.length / sizeof(struct pollfd);
    if (poll((void *)agent->watches.bytes, count, timeout) < 0 && errno != EINTR)
        return err_sys(e, "polling");
    return 0;
}

static void take_new_connection(struct host_link *link)
{
    struct err e;
    AUTO_FD int channel = vm_channel_take(&e);
    if (channel < 0 || fcntl(channel, F_SETFL, O_NONBLOCK) < 0)
        return;
    fd_drop(&link->fd);
    link->fd = fd_take(&channel);
}

static int run_once(struct agent *agent, struct err *e)
{
    if (await_events(agent, e) < 0)
        return err_code(e);
    const struct pollfd *ready = (void *)agent->watches.bytes, *own = ready + FIXED_WATCHES;
    for (struct stream_job *job = agent->jobs; job; job = job->next, own += JOB_WATCHES)
        job_advance(job, own);
    if (ready[WATCH_CHILDREN].revents)
        reap_children(agent);
    if (ready[WATCH_TELEMETRY].revents)
        telemetry_collect(&agent->telemetry);
    if ((ready[WATCH_LINK].revents & ~POLLOUT) &&
        link_receive(&agent->link, handle_request, agent, e) < 0)
        return err_code(e);
    if (ready[WATCH_LISTENER].revents)
        take_new_connection(&agent->link);
    forget_finished_jobs(agent);
    return link_flush(&agent->link, e);
}

/* Commands inherit this: a kernel's default of 1,024 is too few for package managers. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit = {WANTED_FDS, WANTED_FDS};
    struct rlimit now;
    if (getrlimit(RLIMIT_NOFILE, &now) < 0 || now.rlim_cur >= WANTED_FDS)
        return;
    if (now.rlim_max > WANTED_FDS)
        limit.rlim_max = now.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){now.rlim_max, now.rlim_max});
}

/* No pipe may get one of the numbers to which a child must move its ends. */
static void occupy_low_descriptors(int any)
{
    int fd;
    while ((fd = dup(any)) >= 0 && fd < FIRST_FREE_FD)
        continue;
    fd_drop(&fd);
}

int serve(int channel, struct err *e)
{
    static struct agent agent;
    sigset_t child_exits;
    sigemptyset(&child_exits);
    sigaddset(&child_exits, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_exits, NULL);
    signal(SIGPIPE, SIG_IGN);
    agent.link.fd = channel;
    agent.children_fd = signalfd(-1, &child_exits, SFD_NONBLOCK | SFD_CLOEXEC);
    if (agent.children_fd < 0 || fcntl(channel, F_SETFL, O_NONBLOCK) < 0)
        return err_sys(e, "setting up");
    occupy_low_descriptors(agent.children_fd);
    raise_descriptor_limit();
    telemetry_open(&agent.telemetry);
    for (;;) {
        if (run_once(&agent, e) == 0)
            continue;
        if (e->code != -EPIPE && e->code != -ECONNRESET && e->code != -ENOTCONN)
            return err_code(e);
        if (vm_channel_listener() < 0)
            return 0;
        fd_drop(&agent.link.fd);
    }
}
