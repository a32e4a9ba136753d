#include "runtime/runtime.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/pause_point.h"
#include "base/text.h"
#include "net/authorities.h"
#include "net/rules.h"
#include "runtime/driver.h"

static void describe(struct machine *m, const struct machine_spec *spec)
{
    TEXT_COPY(m->project, spec->project);
    m->shape = (struct machine_shape){
        .vcpus = spec->vcpus,
        .memory_mb = spec->memory_mb,
        .network = m->runtime->traits.network && spec->network_policy,
    };
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++)
        m->shape.disk_sizes[i] = spec->disk_sizes[i];
    m->boot.vcpus = spec->vcpus;
    m->boot.memory_mb = spec->memory_mb;
    m->boot.disk_count = shape_disk_count(&m->shape);
    m->boot.reader = spec->reader;
    m->boot.build_step = spec->build_step;
    m->boot.network = (uint8_t)m->shape.network;
    /* A name may be longer than the kernel lets a hostname be. */
    TEXT_COPY(m->boot.hostname, spec->hostname);
    TEXT_COPY(m->boot.user, spec->user ? spec->user : "");
    memcpy(m->boot.drives, spec->drives, sizeof m->boot.drives);
}

struct machine *machine_new(struct runtime *runtime)
{
    struct machine *m = calloc(1, sizeof *m);
    if (!m)
        return NULL;
    m->runtime = runtime;
    m->supervisor = NO_SUPERVISOR;
    m->monitor = m->memory_file = m->dumped_pages = m->new_channel = -1;
    pthread_mutex_init(&m->mutex, NULL);
    pthread_mutex_init(&m->usage_mutex, NULL);
    return m;
}

int machine_reserve(struct runtime *runtime, const struct machine_spec *spec, struct machine **out,
                    struct err *e)
{
    AUTO(machine_destroy_drop) struct machine *m = machine_new(runtime);
    if (!m)
        return err_no_memory(e);
    describe(m, spec);
    struct supervisor_call call = {.request = {.type = REQUEST_RESERVE, .shape = m->shape},
                                   .wanted_fds = m->boot.disk_count};
    if (spares_take(runtime->spares, &m->supervisor, e) < 0 ||
        supervisor_call(&m->supervisor, &call, e) < 0)
        return err_code(e);
    m->disks = call.received;
    if (m->shape.network && machine_set_network(m, spec->network_policy, NULL, e) < 0)
        return err_code(e);
    *out = TAKE(m);
    return 0;
}

int machine_take_disk(struct machine *m, size_t index, int *fuse_fd, struct err *e)
{
    LOCKED(&m->mutex);
    if (index >= m->disks.count || m->disks.fd[index] < 0)
        return err_set(e, -ENOENT, "the machine has no disk %zu to hand out", index);
    *fuse_fd = fd_take(&m->disks.fd[index]);
    return 0;
}

static int add_disk_server(struct machine *m, pid_t server, bool limit, struct err *e)
{
    clockid_t clock;
    AUTO_FD int pidfd = (int)syscall(SYS_pidfd_open, server, 0);
    if (pidfd < 0 || (errno = clock_getcpuclockid(server, &clock)))
        return err_sys(e, "watching a disk server");
    LOCKED(&m->mutex);
    if (m->server_count == shape_disk_count(&m->shape))
        return err_set(e, -EINVAL, "each of the machine's disks has a server already");
    if (limit && supervisor_adopt(&m->supervisor, pidfd, e) < 0)
        return err_code(e);
    LOCKED(&m->usage_mutex);
    m->servers[m->server_count++] =
        (struct adopted_server){.pidfd = fd_take(&pidfd), .clock = clock};
    return 0;
}

int machine_adopt_disk_server(struct machine *m, pid_t server, struct err *e)
{
    return add_disk_server(m, server, true, e);
}

int machine_count_disk_server(struct machine *m, pid_t server, struct err *e)
{
    return add_disk_server(m, server, false, e);
}

int machine_limit_passing_server(struct machine *m, pid_t server, struct err *e)
{
    AUTO_FD int pidfd = (int)syscall(SYS_pidfd_open, server, 0);
    if (pidfd < 0)
        return err_sys(e, "watching a disk server");
    LOCKED(&m->mutex);
    return supervisor_adopt(&m->supervisor, pidfd, e);
}

void machine_count_passing_server(struct machine *m, pid_t server)
{
    LOCKED(&m->usage_mutex);
    m->passing_servers_cpu_ms += clock_cpu_ms(server);
}

/* If this fails, the machine has halted or gone, and its servers have no limit any more. */
void machine_boost_disks(struct machine *m, bool boost)
{
    struct err ignored;
    struct supervisor_call call = {.request = {.type = REQUEST_BOOST, .boost = boost}};
    LOCKED(&m->mutex);
    supervisor_call(&m->supervisor, &call, &ignored);
}

/* The caller holds the machine's mutex. */
static void publish_usage(struct machine *m)
{
    LOCKED(&m->usage_mutex);
    m->usage = m->supervisor.usage;
}

int machine_start(struct machine *m, int *channel_fd, struct err *e)
{
    LOCKED(&m->mutex);
    /* A disk that nobody serves must fail, rather than keep the machine waiting. */
    message_fds_close(&m->disks);
    AUTO_FD int channel = -1;
    int result = m->runtime->driver->start(m, &channel, e);
    m->started = true;
    if (m->supervisor.killed)
        result = err_set(e, -ECANCELED, "the machine was killed while it started");
    if (result == 0) {
        *channel_fd = fd_take(&channel);
        return 0;
    }
    supervisor_measure(&m->supervisor);
    publish_usage(m);
    return result;
}

int machine_restore(struct machine *m, int memory_fd, const struct buf *devices, int *channel_fd,
                    struct err *e)
{
    LOCKED(&m->mutex);
    message_fds_close(&m->disks);
    int result = m->runtime->driver->restore(m, memory_fd, devices, channel_fd, e);
    m->started = result == 0;
    return result;
}

const struct host_model *machine_host_model(const struct machine *m)
{
    return &m->model;
}

int machine_open_memory(struct machine *m, struct machine_memory *out, struct err *e)
{
    LOCKED(&m->mutex);
    if (m->runtime->driver->open_memory(m, out, e) < 0)
        return err_code(e);
    if (m->memory_file >= 0 && (out->file = fcntl(m->memory_file, F_DUPFD_CLOEXEC, 0)) < 0)
        return err_sys(e, "opening a VM's memory");
    return 0;
}

void machine_memory_close(struct machine_memory *memory)
{
    fd_drop(&memory->page_map);
    fd_drop(&memory->dump);
    fd_drop(&memory->pages);
    fd_drop(&memory->file);
}

int machine_pause(struct machine *m, struct buf *devices, struct err *e)
{
    LOCKED(&m->mutex);
    return m->runtime->driver->pause(m, devices, e);
}

void machine_unpause(struct machine *m)
{
    LOCKED(&m->mutex);
    m->runtime->driver->unpause(m);
}

int machine_take_new_channel(struct machine *m)
{
    LOCKED(&m->mutex);
    return fd_take(&m->new_channel);
}

int machine_freeze(struct machine *m, size_t index, struct err *e)
{
    struct supervisor_call call = {.request = {.type = REQUEST_FREEZE, .disk = (uint32_t)index}};
    LOCKED(&m->mutex);
    int result = supervisor_call(&m->supervisor, &call, e);
    pause_point("filesystem-frozen");
    return result;
}

/* A failure is only logged: it means that the supervisor has gone, and the guest with it. */
static void ask_or_warn(struct machine *m, enum request_type type, const char *doing)
{
    struct err e;
    LOCKED(&m->mutex);
    if (supervisor_ask(&m->supervisor, type, &e) < 0)
        log_warning("%s %s: %s", doing, m->boot.hostname, e.text);
    publish_usage(m);
}

void machine_thaw(struct machine *m)
{
    ask_or_warn(m, REQUEST_THAW, "thawing");
}

bool machine_is_as_last_frozen(struct machine *m)
{
    struct err changed;
    LOCKED(&m->mutex);
    return supervisor_ask(&m->supervisor, REQUEST_COMPARE, &changed) == 0;
}

void machine_halt(struct machine *m)
{
    ask_or_warn(m, REQUEST_HALT, "halting");
}

static int open_proxy_files(const json_t *settings, struct message_fds *out, struct err *e)
{
    *out = (struct message_fds){{memfd_create("proxy-settings", MFD_CLOEXEC), -1}, 2};
    if (out->fd[0] < 0 || json_dumpfd(settings, out->fd[0], JSON_COMPACT) < 0)
        return err_sys(e, "writing the proxy's settings");
    out->fd[1] = authorities_open(e);
    return out->fd[1] < 0 ? err_code(e) : 0;
}

int machine_set_network(struct machine *m, const struct network_policy *policy,
                        const json_t *proxy_settings, struct err *e)
{
    /* A machine with no network already denies everything, and can do nothing else. */
    if (!m->shape.network)
        return policy->mode == NETWORK_DENY_ALL
                   ? 0
                   : err_refuse(e, -EINVAL, REFUSED_BAD_REQUEST, "this sandbox has no network");
    AUTO_BUF struct buf packed = {0};
    AUTO(message_fds_close) struct message_fds files = {0};
    if (network_policy_pack(policy, json_object_get(proxy_settings, "ports"), &packed, e) < 0 ||
        (proxy_settings && open_proxy_files(proxy_settings, &files, e) < 0))
        return err_code(e);
    struct supervisor_call call = {
        .request.type = REQUEST_NETWORK, .payload = &packed, .fds = &files};
    LOCKED(&m->mutex);
    return supervisor_call(&m->supervisor, &call, e);
}

int machine_open_network_log(struct machine *m, int *log_fd, struct err *e)
{
    struct supervisor_call call = {.request.type = REQUEST_NETWORK_LOG, .wanted_fds = 1};
    *log_fd = -1;
    if (!m->shape.network)
        return 0;
    LOCKED(&m->mutex);
    if (supervisor_call(&m->supervisor, &call, e) < 0)
        return err_code(e);
    *log_fd = call.received.fd[0];
    return 0;
}

int machine_open_oom_counter(struct machine *m, int *counter_fd, struct err *e)
{
    struct supervisor_call call = {.request.type = REQUEST_OOM_COUNTER,
                                   .wanted_fds = ANY_NUMBER_OF_FDS};
    LOCKED(&m->mutex);
    if (supervisor_call(&m->supervisor, &call, e) < 0)
        return err_code(e);
    *counter_fd = call.received.count ? call.received.fd[0] : -1;
    return 0;
}

/* The CPU clock is named by a pid, which is still the server's if the pidfd can be signalled. */
static int64_t cpu_ms_of(struct adopted_server *server)
{
    struct timespec used;
    if (clock_gettime(server->clock, &used) == 0 &&
        syscall(SYS_pidfd_send_signal, server->pidfd, 0, NULL, 0) == 0)
        server->cpu_ms = used.tv_sec * 1000 + used.tv_nsec / 1000000;
    return server->cpu_ms;
}

void machine_measure(struct machine *m, struct machine_usage *out)
{
    if (pthread_mutex_trylock(&m->mutex) == 0) {
        supervisor_measure(&m->supervisor);
        publish_usage(m);
        pthread_mutex_unlock(&m->mutex);
    }
    LOCKED(&m->usage_mutex);
    *out = m->usage;
    out->cpu_ms += m->passing_servers_cpu_ms;
    for (size_t i = 0; i < m->server_count; i++)
        out->cpu_ms += cpu_ms_of(&m->servers[i]);
}

void machine_count_at_least(struct machine *m, int64_t cpu_ms)
{
    struct machine_usage usage;
    machine_measure(m, &usage);
    LOCKED(&m->usage_mutex);
    if (m->usage.cpu_ms > 0 && cpu_ms > usage.cpu_ms)
        m->passing_servers_cpu_ms += cpu_ms - usage.cpu_ms;
}

void machine_kill(struct machine *m)
{
    supervisor_kill(&m->supervisor);
}

/* During a start, a VMM that fails to resume is replaced by one that boots, and is no crash. */
bool machine_has_crashed(struct machine *m)
{
    struct err cause;
    if (m->started && supervisor_take_crash(&m->supervisor, &cause)) {
        m->crashed = true;
        log_error("the VM of %s has crashed: %s", m->boot.hostname, cause.text);
    }
    return m->crashed;
}

bool machine_is_held(struct machine *m)
{
    return link_is_up(m->supervisor.socket);
}

void machine_destroy(struct machine *m)
{
    message_fds_close(&m->disks);
    machine_has_crashed(m); /* This logs the cause, if nobody has asked yet. */
    supervisor_log_console(&m->supervisor, m->boot.hostname);
    supervisor_close(&m->supervisor);
    fd_drop(&m->monitor);
    fd_drop(&m->memory_file);
    fd_drop(&m->dumped_pages);
    fd_drop(&m->new_channel);
    while (m->server_count > 0)
        fd_drop(&m->servers[--m->server_count].pidfd);
    pthread_mutex_destroy(&m->mutex);
    pthread_mutex_destroy(&m->usage_mutex);
    free(m);
}
