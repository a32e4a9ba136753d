#include "runtime/launcher/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "net/rules.h"
#include "runtime/launcher/disk_cgroup.h"
#include "runtime/launcher/disk_file.h"

#define MAX_DISK_SIZE (16 * TIB)

enum phase {
    PHASE_SAME = 0, /* as a destination: stay */
    PHASE_NEW = 1 << 0,
    PHASE_PREPARED = 1 << 1,
    PHASE_RESERVED = 1 << 2,
    PHASE_RUNNING = 1 << 3,
    PHASE_HALTED = 1 << 4,
    PHASE_FAILED = 1 << 5, /* a move went wrong half way, so only the end is left */
};

struct exchange {
    struct {
        struct keeper_request fixed;
        uint8_t payload[NETWORK_PACKED_MAX];
    } * request;
    size_t payload_length;
    struct message_fds given, returned;
    struct keeper_reply reply;
};

void launcher_reply(int socket, int result, const struct err *e, struct keeper_reply *reply,
                    const struct message_fds *fds)
{
    struct err unheard;
    struct keeper_reply plain = {0};
    reply = reply ? reply : &plain;
    reply->code = result;
    if (result < 0)
        TEXT_COPY(reply->text, e->text);
    message_send(socket, reply, sizeof *reply, result < 0 ? NULL : fds, &unheard);
}

/* We are process 1 of a new pid namespace, which needs a /proc of its own. */
static int enter_own_stage(struct err *e)
{
    if (unshare(CLONE_NEWNS) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
        mount("tmpfs", KEEPER_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0711,size=32m") < 0 ||
        chdir(KEEPER_DIR) < 0)
        return err_sys(e, "making the keeper's mount namespace");
    return 0;
}

/* It lets nothing through until it has a policy. Its helpers count against the machine's limits. */
static int open_network(struct keeper *k, struct err *e)
{
    struct network_options options = {.site = &k->launcher->setup.site,
                                      .helper_uid = k->lease.helper_uid,
                                      .helper_gid = k->lease.helper_uid};
    if (network_open(&options, &k->network, e) < 0)
        return err_code(e);
    for (enum controller c = 0; c < (k->launcher->cgroups.unified ? 1 : CONTROL_COUNT); c++) {
        AUTO_FD int members = cgroup_open_members(&k->lease.cgroup, c, e);
        if (members < 0 || network_charge_to(k->network, members, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int prepare(struct keeper *k, struct exchange *x, struct err *e)
{
    int console[2];
    /* Nobody reads it while the guest runs, so the socket's buffer bounds what it can say. */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, console) < 0)
        return err_sys(e, "making the console");
    x->returned = (struct message_fds){.fd = {console[0]}, .count = 1};
    k->console = console[1];
    int supervisor = supervisor_open(&k->supervisor, k->launcher, k->socket, e);
    if (supervisor < 0)
        return supervisor;
    x->returned.fd[x->returned.count++] = supervisor;
    if (k->launcher->privileged &&
        (enter_own_stage(e) < 0 || lease_take(k->launcher, &k->lease, e) < 0 ||
         cgroup_make(&k->lease.cgroup, e) < 0 || cgroup_make(&k->lease.disk_cgroup, e) < 0))
        return err_code(e);
    if (k->launcher->setup.network && open_network(k, e) < 0)
        return err_code(e);
    if (k->driver->prepare(k, e) == 0)
        return 0;
    /* No tenant has touched this machine, so the console holds only the runtime's own words. */
    char words[400] = "";
    if (read(console[0], words, sizeof words - 1) > 0)
        err_prefix(e, "%s", words);
    return err_code(e);
}

static int check_shape(const struct keeper *k, const struct machine_shape *shape, struct err *e)
{
    if (shape->vcpus < 1 || shape->vcpus > MACHINE_MAX_VCPUS)
        return err_set(e, -EINVAL, "a machine has 1 to %d vCPUs", MACHINE_MAX_VCPUS);
    if (shape->memory_mb < MACHINE_MIN_MEMORY_MB || shape->memory_mb > MACHINE_MAX_MEMORY_MB)
        return err_set(e, -EINVAL, "a machine has %d to %d MiB of memory", MACHINE_MIN_MEMORY_MB,
                       MACHINE_MAX_MEMORY_MB);
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++) {
        if (shape->disk_sizes[i] > MAX_DISK_SIZE || shape->disk_sizes[i] % (4 * KIB) != 0)
            return err_set(e, -EINVAL, "a disk has a whole number of pages, and at most 16 TiB");
    }
    if (shape_disk_count(shape) == 0)
        return err_set(e, -EINVAL, "a machine needs a disk");
    if (shape->network > k->launcher->setup.network ||
        shape->blank > (k->launcher->setup.kind == KIND_VM))
        return err_set(e, -EINVAL, "this runtime has no such machine");
    return 0;
}

static int reserve(struct keeper *k, struct exchange *x, struct err *e)
{
    if (check_shape(k, &x->request->fixed.shape, e) < 0)
        return err_code(e);
    k->shape = x->request->fixed.shape;
    struct cgroup_limits limits = k->driver->limits(k);
    if (supervisor_start(&k->supervisor, e) < 0 || cgroup_limit(&k->lease.cgroup, &limits, e) < 0 ||
        disk_cgroup_limit(&k->lease.disk_cgroup, &k->shape, e) < 0)
        return err_code(e);
    for (size_t i = 0; !k->shape.blank && i < shape_disk_count(&k->shape); i++) {
        x->returned.fd[x->returned.count++] = -1;
        if (disk_file_mount(k->launcher, &k->disk_mounts[i], &x->returned.fd[i], e) < 0)
            return err_code(e);
    }
    return 0;
}

static int start(struct keeper *k, struct exchange *x, struct err *e)
{
    return k->driver->start(k, &x->request->fixed, &x->given, &x->returned, e);
}

static int freeze(struct keeper *k, struct exchange *x, struct err *e)
{
    if (k->volumes[0].root_fd < 0)
        return err_set(e, -ENOTSUP, "the host has not mounted this machine's disk");
    return volume_freeze(&k->volumes[0], e);
}

static int thaw(struct keeper *k, struct exchange *x, struct err *e)
{
    return volume_thaw(&k->volumes[0], e);
}

static int compare(struct keeper *k, struct exchange *x, struct err *e)
{
    return volume_is_as_last_frozen(&k->volumes[0])
               ? 0
               : err_set(e, -ESTALE, "the disk is not as a freeze left it");
}

static int set_network(struct keeper *k, struct exchange *x, struct err *e)
{
    if (!k->shape.network)
        return err_set(e, -ENOTSUP, "this machine has no network");
    return network_set_policy(k->network, x->request->payload, x->payload_length, e);
}

static int boost(struct keeper *k, struct exchange *x, struct err *e)
{
    return disk_cgroup_boost(&k->lease.disk_cgroup, &k->shape, x->request->fixed.boost, e);
}

static int64_t cpu_ms(const struct keeper *k)
{
    clockid_t clock;
    struct timespec used;
    if (k->lease.fd >= 0)
        return cgroup_cpu_ms(&k->lease.cgroup);
    if (k->guest.pid > 0 && clock_getcpuclockid(k->guest.pid, &clock) == 0 &&
        clock_gettime(clock, &used) == 0)
        return k->ended_cpu_ms + used.tv_sec * 1000 + used.tv_nsec / 1000000;
    return k->ended_cpu_ms;
}

static int measure(struct keeper *k, struct exchange *x, struct err *e)
{
    struct machine_usage *usage = &x->reply.usage;
    usage->cpu_ms = cpu_ms(k);
    return k->network ? network_measure(k->network, &usage->ingress_bytes, &usage->egress_bytes, e)
                      : 0;
}

static bool runs_qemu(const struct keeper *k)
{
    return k->driver == &vm_driver && k->guest.pid > 0;
}

/* Waits for the guest's process, which is ending, and tells the daemon if QEMU has crashed. */
static void reap_guest(struct keeper *k, bool killed_by_us)
{
    struct err ignored;
    bool qemu = runs_qemu(k);
    k->ended_cpu_ms = cpu_ms(k);
    struct crash_report report = {.status = process_wait(&k->guest, PROCESS_NO_DEADLINE, &ignored)};
    bool by_sigkill = report.status == 128 + SIGKILL;
    report.out_of_memory = qemu && by_sigkill && cgroup_had_oom_kill(&k->lease.cgroup);
    if (qemu && report.status != 0 && (report.out_of_memory || !(by_sigkill && killed_by_us)))
        supervisor_report_crash(&k->supervisor, report);
}

/* A writer on a frozen filesystem cannot die. A container's process 1 is the last of it to go. */
static int end_guest(struct keeper *k, struct err *e)
{
    if (k->guest.pid > 0)
        kill(k->guest.pid, SIGKILL);
    if (volume_thaw(&k->volumes[0], e) < 0)
        return err_code(e);
    if (k->guest.pid > 0 && k->guest.pidfd >= 0)
        reap_guest(k, true);
    process_end(&k->guest);
    return 0;
}

/* The limits go first, because a dying guest may be waiting for its disk. */
static int end_guest_for_good(struct keeper *k, struct err *e)
{
    if (disk_cgroup_lift(&k->lease.disk_cgroup, e) < 0 && e->code != -ENOENT)
        log_warning("lifting a disk server's limits: %s", e->text);
    return end_guest(k, e);
}

static int halt(struct keeper *k, struct exchange *x, struct err *e)
{
    return end_guest_for_good(k, e) < 0 ? err_code(e) : measure(k, x, e);
}

static int rewind_vm(struct keeper *k, struct exchange *x, struct err *e)
{
    if (k->driver == &container_driver)
        return err_set(e, -ENOTSUP, "a container starts only once");
    return end_guest(k, e);
}

#define ONCE_RESERVED (PHASE_RESERVED | PHASE_RUNNING | PHASE_HALTED | PHASE_FAILED)

static const struct rule {
    int (*serve)(struct keeper *k, struct exchange *x, struct err *e);
    unsigned legal_in;
    enum phase leads_to;
} rules[REQUEST_COUNT] = {
    [REQUEST_PREPARE] = {prepare, PHASE_NEW, PHASE_PREPARED},
    [REQUEST_RESERVE] = {reserve, PHASE_PREPARED, PHASE_RESERVED},
    [REQUEST_START] = {start, PHASE_RESERVED, PHASE_RUNNING},
    [REQUEST_REWIND] = {rewind_vm, PHASE_RUNNING, PHASE_RESERVED},
    [REQUEST_FREEZE] = {freeze, PHASE_RUNNING | PHASE_HALTED, PHASE_SAME},
    [REQUEST_THAW] = {thaw, ONCE_RESERVED, PHASE_SAME},
    [REQUEST_COMPARE] = {compare, PHASE_RUNNING, PHASE_SAME},
    [REQUEST_NETWORK] = {set_network, ONCE_RESERVED, PHASE_SAME},
    [REQUEST_BOOST] = {boost, PHASE_RUNNING, PHASE_SAME},
    [REQUEST_MEASURE] = {measure, ONCE_RESERVED, PHASE_SAME},
    [REQUEST_HALT] = {halt, ONCE_RESERVED, PHASE_HALTED},
};

static int serve(struct keeper *k, enum phase *phase, struct exchange *x, size_t length,
                 struct err *e)
{
    uint32_t type = x->request->fixed.type;
    if (length < sizeof x->request->fixed || type >= REQUEST_COUNT)
        return err_set(e, -EBADMSG, "the launcher knows no such request");
    x->payload_length = length - sizeof x->request->fixed;
    if ((x->payload_length > 0 && type != REQUEST_NETWORK) ||
        (x->given.count > 0 && type != REQUEST_START))
        return err_set(e, -EBADMSG, "request %u brings more than it may", type);
    const struct rule *rule = &rules[type];
    if (!(rule->legal_in & *phase))
        return err_set(e, -EPERM, "request %u is not legal at this point", type);
    int result = rule->serve(k, x, e);
    if (rule->leads_to != PHASE_SAME)
        *phase = result < 0 ? PHASE_FAILED : rule->leads_to;
    return result;
}

static int take_apart(struct keeper *k, struct err *e)
{
    /* Mounts that the agent never received are still in this socket. */
    fd_drop(&k->channel);
    if (end_guest_for_good(k, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++) {
        volume_close(&k->volumes[i]);
        fd_drop(&k->disk_mounts[i]);
    }
    fd_drop(&k->tap);
    if (k->network)
        network_close(TAKE(k->network));
    return lease_clear_guest(&k->lease, e);
}

/* False if the daemon's lease on its sandboxes runs out first. A spare is nobody's, and stays. */
static bool await_request(struct keeper *k, enum phase phase, int socket)
{
    for (;;) {
        int64_t deadline = phase & ONCE_RESERVED ? *k->launcher->deadline : 0;
        int64_t left = deadline - clock_steady_ms();
        if ((deadline != 0 && left <= 0) || k->supervisor.lease_expired)
            return false;
        struct pollfd watched[] = {
            {.fd = socket, .events = POLLIN},
            {.fd = k->network ? network_fd(k->network) : -1, .events = POLLIN},
            {.fd = runs_qemu(k) ? k->guest.pidfd : -1, .events = POLLIN}};
        poll(watched, COUNT_OF(watched), deadline ? (int)MIN(left, MINUTE_MS) : -1);
        if (watched[1].revents)
            network_serve(k->network);
        if (watched[2].revents)
            reap_guest(k, k->supervisor.killed);
        if (watched[0].revents)
            return true;
    }
}

int keeper_run(const struct launcher *launcher, int socket)
{
    /* It is static because the supervisor's thread uses it until the process has exited. */
    static struct keeper k;
    k = (struct keeper){.launcher = launcher,
                        .socket = socket,
                        .supervisor = NO_SUPERVISOR,
                        .driver = launcher->setup.kind == KIND_VM ? &vm_driver : &container_driver,
                        .tap = -1,
                        .lease.fd = -1,
                        .disk_mounts = {-1, -1},
                        .console = -1,
                        .user_namespace = -1,
                        .channel = -1,
                        .volumes = {NO_VOLUME, NO_VOLUME}};
    struct err e;
    AUTO_FREE void *room = calloc(1, sizeof *((struct exchange *)NULL)->request);
    for (enum phase phase = PHASE_NEW; room;) {
        if (!await_request(&k, phase, socket)) {
            /* The daemon has not asked for this, and must not take our farewell for a reply. */
            shutdown(socket, SHUT_RDWR);
            break;
        }
        struct exchange x = {.request = room};
        ssize_t length = message_receive(socket, x.request, sizeof *x.request, &x.given, &e);
        if (length < 0 && length != -EMSGSIZE)
            break;
        supervisor_set_busy(&k.supervisor, true);
        int result = length < 0 ? (int)length : serve(&k, &phase, &x, (size_t)length, &e);
        supervisor_set_busy(&k.supervisor, false);
        x.reply.slot = k.lease.slot;
        launcher_reply(socket, result, &e, &x.reply, &x.returned);
        message_fds_close(&x.given);
        message_fds_close(&x.returned);
    }

    supervisor_set_busy(&k.supervisor, true);
    int result = take_apart(&k, &e);
    if (result < 0)
        log_warning("taking a machine apart: %s", e.text);
    supervisor_set_busy(&k.supervisor, false);
    launcher_reply(socket, result, &e, NULL, NULL);
    /* The daemon may be waiting for this to close before it stops the disk servers. */
    shutdown(k.supervisor.socket, SHUT_RDWR);
    if (result == 0 && (result = lease_release(&k.lease, &e)) < 0)
        log_warning("releasing a machine's lease: %s", e.text);
    return result < 0;
}
