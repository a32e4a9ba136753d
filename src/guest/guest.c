#include "guest/guest.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/text.h"
#include "guest/channel.h"

/* A call may have to wait for a disk that is frozen, or is being fetched from far away. */
#define LEAST_TIMEOUT_MS (30 * SECOND_MS)

/* Returns whether the guest reported success in time. Its error text is discarded. */
static bool run_as_root(struct guest *guest, const char *builtin, const json_t *args,
                        unsigned flags, int64_t timeout_ms)
{
    struct err ignored;
    struct task_spec task = {.kind = OPEN_BUILTIN,
                             .flags = flags | OPEN_AS_ROOT | OPEN_PASS_OR_FAIL,
                             .program = builtin,
                             .args = args,
                             .start_by = clock_steady_ms() + timeout_ms,
                             .for_lifecycle = true};
    return stream_run(guest, &task, &ignored) == 0;
}

int guest_new(const struct guest_spec *spec, int table_fd, int64_t timeout_ms, struct guest **out,
              struct err *e)
{
    AUTO_FD int channel_fd = spec->channel_fd, table = table_fd;
    AUTO(guest_free_drop) struct guest *guest = malloc(sizeof *guest);
    if (!guest)
        return err_no_memory(e);
    bool has_counter = spec->oom_counter && *spec->oom_counter >= 0;
    *guest = (struct guest){
        .user = strdup(spec->user ? spec->user : ""),
        .cwd = strdup(spec->cwd),
        .env = spec->env ? json_deep_copy(spec->env) : json_object(),
        .no_sudo = spec->no_sudo,
        .sendable = SIZE_MAX,
        .timeout_ms = timeout_ms > LEAST_TIMEOUT_MS ? timeout_ms : LEAST_TIMEOUT_MS,
        .logs = {.fd = fcntl(spec->log_dir_fd, F_DUPFD_CLOEXEC, 0),
                 .oom_counter = has_counter ? fcntl(*spec->oom_counter, F_DUPFD_CLOEXEC, 0) : -1,
                 .budget = spec->budget,
                 .lock = PTHREAD_MUTEX_INITIALIZER},
        .tickets.lock = PTHREAD_MUTEX_INITIALIZER,
        .end_by = INT64_MAX,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .fd = fd_take(&channel_fd),
        .wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
        .table_fd = fd_take(&table),
    };
    TEXT_COPY(guest->session_id, spec->session_id);
    if (guest->logs.fd < 0 || guest->wake_fd < 0 || (has_counter && guest->logs.oom_counter < 0))
        return err_sys(e, "making a channel's descriptors");
    if (!guest->user || !guest->cwd || !guest->env)
        return err_no_memory(e);
    if (command_table_open(&guest->table_fd, &guest->table, e) < 0)
        return err_code(e);
    *out = TAKE(guest);
    return 0;
}

static int refuse_as_not_up(struct err *e)
{
    return err_refuse(e, -EPIPE, REFUSED_GUEST_UNAVAILABLE,
                      "the sandbox did not come up: its agent failed, or did not answer");
}

/* Clients may keep a process id in 31 bits. */
static void skip_numbers(struct guest *guest)
{
    uint32_t random;
    random_fill(&random, sizeof random);
    LOCKED(&guest->lock);
    guest->table->last_stream_id = random >> 2;
}

static void send_marker(struct guest *guest)
{
    LOCKED(&guest->lock);
    channel_send(guest, 0, WIRE_REQUEST_MARKER, guest->table->marker, sizeof guest->table->marker);
}

/* The agent answers this request itself, which is quicker than starting a process. */
int guest_await_agent(struct guest *guest, int64_t timeout_ms, struct err *e)
{
    const struct task_spec task = {.kind = OPEN_TELEMETRY,
                                   .flags = OPEN_WITH_OUTPUT | OPEN_PASS_OR_FAIL,
                                   .start_by = clock_steady_ms() + timeout_ms,
                                   .for_lifecycle = true};
    return stream_run(guest, &task, e) < 0 ? refuse_as_not_up(e) : 0;
}

int guest_open(const struct guest_spec *spec, int64_t timeout_ms, struct guest **out, struct err *e)
{
    AUTO(guest_free_drop) struct guest *guest = NULL;
    if (guest_new(spec, -1, timeout_ms, &guest, e) < 0 || channel_start(guest, e) < 0)
        return err_code(e);
    if (spec->has_fresh_numbers)
        skip_numbers(guest);
    send_marker(guest);
    if (!run_as_root(guest, "prepare", NULL, OPEN_MAKE_DIRECTORY, timeout_ms))
        return refuse_as_not_up(e);
    *out = TAKE(guest);
    return 0;
}

void guest_trust(struct guest *guest, const json_t *authority, bool on_disk)
{
    AUTO_JSON json_t *args = json_pack("[Os]", authority, on_disk ? "disk" : "memory");
    run_as_root(guest, "trust", args, 0, guest->timeout_ms);
}

void guest_flush(struct guest *guest, int64_t timeout_ms)
{
    run_as_root(guest, "flush", NULL, 0, timeout_ms);
}

void guest_wind_down(struct guest *guest, int64_t timeout_ms)
{
    run_as_root(guest, "wind-down", NULL, 0, timeout_ms);
}

/* The channel's thread wakes the waiters, since this function must not wait for the lock. */
void guest_end_by(struct guest *guest, int64_t deadline)
{
    int64_t before = guest->end_by;
    while (deadline < before && !atomic_compare_exchange_weak(&guest->end_by, &before, deadline))
        continue;
    if (deadline < before)
        channel_wake(guest);
}

/* Returns whether the caller is the first. A terminal's shell ignores SIGTERM, so it is hung up. */
static bool begin_grace(struct guest *guest)
{
    LOCKED(&guest->lock);
    if (guest->stopping)
        return false;
    guest->stopping = true;
    guest->in_grace = true;
    for (struct stream *stream = guest->streams; stream; stream = stream->next) {
        if (stream->log)
            command_log_note_cause(stream->log, CAUSE_STOP);
        else if (stream->flags & OPEN_ON_TERMINAL)
            channel_abandon(stream);
    }
    return true;
}

void guest_terminate(struct guest *guest, int64_t grace_ms)
{
    enum { LOOK_EVERY_MS = 10 };
    if (begin_grace(guest)) {
        run_as_root(guest, "terminate", NULL, 0, grace_ms);
        guest->in_grace = false;
    }
    while (guest->in_grace)
        clock_sleep_ms(LOOK_EVERY_MS);
}

static void end_commands(struct guest *guest)
{
    guest->stopping = true;
    for (struct stream *stream = guest->streams; stream; stream = stream->next) {
        if (stream->log) {
            command_log_note_cause(stream->log, CAUSE_STOP);
            channel_abandon(stream);
        }
    }
}

void guest_end_commands(struct guest *guest)
{
    LOCKED(&guest->lock);
    end_commands(guest);
}

void guest_close(struct guest *guest)
{
    LOCKED(&guest->lock);
    end_commands(guest);
    channel_drop(guest, "the sandbox was stopped");
    log_dir_catch_up(&guest->logs);
}

uint64_t guest_log_bytes(struct guest *guest)
{
    return guest->logs.cost;
}

void guest_port_bytes(struct guest *guest, int64_t *ingress, int64_t *egress)
{
    *ingress = (int64_t)guest->table->port_ingress;
    *egress = (int64_t)guest->table->port_egress;
}

void guest_free(struct guest *guest)
{
    guest_close(guest);
    if (guest->has_thread)
        pthread_join(guest->thread, NULL);
    watchers_free(&guest->watchers);
    fd_drop(&guest->fd);
    fd_drop(&guest->wake_fd);
    command_table_close(&guest->table_fd, guest->table);
    log_dir_close(&guest->logs);
    pthread_mutex_destroy(&guest->lock);
    json_decref(guest->env);
    free(guest->user);
    free(guest->cwd);
    free(guest);
}

bool guest_is_gone(struct guest *guest)
{
    LOCKED(&guest->lock);
    return guest->gone;
}
