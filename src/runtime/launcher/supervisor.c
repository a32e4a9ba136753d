#include "runtime/launcher/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "net/rules.h"
#include "runtime/launcher/disk_cgroup.h"
#include "runtime/launcher/disk_file.h"
#include "runtime/launcher/vmm_memory.h"

#define MAX_DISK_SIZE (16 * TIB)
#define MAX_UNATTENDED_MS (36500 * DAY_MS)

enum phase {
    PHASE_SAME = 0, /* as `leads_to`: the phase does not change */
    PHASE_NEW = 1 << 0,
    PHASE_PREPARED = 1 << 1,
    PHASE_RESERVED = 1 << 2,
    PHASE_RUNNING = 1 << 3,
    PHASE_HALTED = 1 << 4,
    PHASE_FAILED = 1 << 5, /* a transition failed half way, so the machine can only end */
};

struct served_request {
    struct {
        struct supervisor_request fixed;
        uint8_t payload[NETWORK_PACKED_MAX];
    } * request;
    size_t payload_length;
    struct message_fds given, returned;
    struct supervisor_reply reply;
};

void launcher_reply(int socket, int result, const struct err *e, struct supervisor_reply *reply,
                    const struct message_fds *fds)
{
    struct err ignored;
    struct supervisor_reply plain = {0};
    reply = reply ? reply : &plain;
    reply->code = result;
    if (result < 0)
        TEXT_COPY(reply->text, e->text);
    message_send(socket, reply, sizeof *reply, result < 0 ? NULL : fds, &ignored);
}

/* We are process 1 of a new pid namespace, which needs a /proc of its own. */
static int enter_own_stage(struct err *e)
{
    if (unshare(CLONE_NEWNS) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
        mount("tmpfs", SUPERVISOR_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0711,size=32m") < 0 ||
        chdir(SUPERVISOR_DIR) < 0)
        return err_sys(e, "making the supervisor's mount namespace");
    return 0;
}

/* The network lets nothing through until it has a policy. Its helpers join the machine's cgroup. */
static int open_network(struct supervisor *s, struct err *e)
{
    struct network_options options = {.config = &s->launcher->setup.network_config,
                                      .helper_uid = s->slot.helper_uid,
                                      .helper_gid = s->slot.helper_uid};
    if (network_open(&options, &s->network, e) < 0)
        return err_code(e);
    for (enum controller c = 0; c < (s->launcher->cgroups.unified ? 1 : CONTROL_COUNT); c++) {
        AUTO_FD int members = cgroup_open_members(&s->slot.cgroup, c, e);
        if (members < 0 || network_charge_to(s->network, members, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int prepare(struct supervisor *s, struct served_request *x, struct err *e)
{
    int console[2];
    /* Nobody reads the console while the guest runs, so the socket's buffer bounds its output. */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, console) < 0)
        return err_sys(e, "making the console");
    x->returned = (struct message_fds){.fd = {console[0]}, .count = 1};
    s->console = console[1];
    int watchdog = watchdog_open(&s->watchdog, s->launcher, s->socket, e);
    if (watchdog < 0)
        return watchdog;
    x->returned.fd[x->returned.count++] = watchdog;
    if (s->launcher->privileged &&
        (enter_own_stage(e) < 0 || slot_take(s->launcher, &s->slot, e) < 0 ||
         cgroup_make(&s->slot.cgroup, e) < 0 || cgroup_make(&s->slot.disk_cgroup, e) < 0))
        return err_code(e);
    if (s->launcher->setup.network && open_network(s, e) < 0)
        return err_code(e);
    if (s->launcher->driver->prepare(s, e) == 0)
        return 0;
    /* No tenant has touched this machine, so the console holds only the runtime's own output. */
    char words[400] = "";
    if (read(console[0], words, sizeof words - 1) > 0)
        err_prefix(e, "%s", words);
    return err_code(e);
}

static int check_shape(const struct supervisor *s, const struct machine_shape *shape, struct err *e)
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
    if (shape->network > s->launcher->setup.network ||
        shape->blank > s->launcher->driver->saves_machines)
        return err_set(e, -EINVAL, "this runtime has no such machine");
    return 0;
}

static int reserve(struct supervisor *s, struct served_request *x, struct err *e)
{
    if (check_shape(s, &x->request->fixed.shape, e) < 0)
        return err_code(e);
    s->shape = x->request->fixed.shape;
    struct cgroup_limits limits = s->launcher->driver->limits(s);
    if (watchdog_start(&s->watchdog, e) < 0 || cgroup_limit(&s->slot.cgroup, &limits, e) < 0 ||
        disk_cgroup_limit(&s->slot.disk_cgroup, &s->shape, e) < 0)
        return err_code(e);
    for (size_t i = 0; !s->shape.blank && i < shape_disk_count(&s->shape); i++) {
        x->returned.fd[x->returned.count++] = -1;
        if (disk_file_mount(s->launcher, &s->disk_mounts[i], &x->returned.fd[i], e) < 0)
            return err_code(e);
    }
    return 0;
}

static int start(struct supervisor *s, struct served_request *x, struct err *e)
{
    return s->launcher->driver->start(s, &x->request->fixed, &x->given, &x->returned, e);
}

static int freeze(struct supervisor *s, struct served_request *x, struct err *e)
{
    uint32_t disk = x->request->fixed.disk;
    if (disk >= MACHINE_MAX_DISKS || s->loop_mounts[disk].root_fd < 0)
        return err_set(e, -ENOTSUP, "the host has not mounted this machine's disk");
    return loop_mount_freeze(&s->loop_mounts[disk], e);
}

/* One disk that does not thaw must not leave the others frozen. */
static int thaw_all(struct supervisor *s, struct err *e)
{
    int result = 0;
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++) {
        if (loop_mount_thaw(&s->loop_mounts[i], e) < 0)
            result = err_code(e);
    }
    return result;
}

static int thaw(struct supervisor *s, struct served_request *x, struct err *e)
{
    return thaw_all(s, e);
}

static int compare(struct supervisor *s, struct served_request *x, struct err *e)
{
    for (size_t i = 0; i < shape_disk_count(&s->shape); i++) {
        const struct loop_mount *mount = &s->loop_mounts[i];
        if (!mount->read_only && !loop_mount_is_as_last_frozen(mount))
            return err_set(e, -ESTALE, "disk %zu is not as a freeze left it", i);
    }
    return 0;
}

static int set_network(struct supervisor *s, struct served_request *x, struct err *e)
{
    if (!s->shape.network)
        return err_set(e, -ENOTSUP, "this machine has no network");
    const struct proxy_files files = {x->given.fd[0], x->given.fd[1]};
    return network_set_policy(s->network, x->request->payload, x->payload_length,
                              x->given.count == 2 ? &files : NULL, e);
}

static int give_network_log(struct supervisor *s, struct served_request *x, struct err *e)
{
    if (!s->shape.network)
        return err_set(e, -ENOTSUP, "this machine has no network");
    int log = network_open_log(s->network, e);
    if (log < 0)
        return log;
    x->returned = (struct message_fds){.fd = {log}, .count = 1};
    return 0;
}

static int boost(struct supervisor *s, struct served_request *x, struct err *e)
{
    return disk_cgroup_boost(&s->slot.disk_cgroup, &s->shape, x->request->fixed.boost, e);
}

static int64_t cpu_ms(const struct supervisor *s)
{
    if (s->slot.fd >= 0)
        return cgroup_cpu_ms(&s->slot.cgroup);
    return s->ended_cpu_ms + (s->guest.pid > 0 ? clock_cpu_ms(s->guest.pid) : 0);
}

static int measure(struct supervisor *s, struct served_request *x, struct err *e)
{
    struct machine_usage *usage = &x->reply.usage;
    usage->cpu_ms = cpu_ms(s);
    if (s->slot.fd >= 0)
        cgroup_measure_memory(&s->slot.cgroup, &usage->memory_bytes, &usage->cache_bytes);
    usage->oom_kills = cgroup_oom_kills(&s->slot.cgroup);
    return s->network ? network_measure(s->network, &usage->ingress_bytes, &usage->egress_bytes, e)
                      : 0;
}

static int give_oom_counter(struct supervisor *s, struct served_request *x, struct err *e)
{
    int counter = cgroup_open_oom_counter(&s->slot.cgroup);
    x->returned = (struct message_fds){.fd = {counter}, .count = counter >= 0};
    return 0;
}

static bool runs_vmm(const struct supervisor *s)
{
    return s->launcher->driver->vmm && s->guest.pid > 0;
}

/* Waits for the guest's process, which is ending, and tells the daemon if a VMM has crashed. */
static void reap_guest(struct supervisor *s, bool killed_by_us)
{
    struct err cause;
    const char *vmm = s->launcher->driver->vmm;
    s->ended_cpu_ms = cpu_ms(s);
    /* Firecracker has exit statuses above 128, which would pass for signals. */
    siginfo_t end = {0};
    TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)s->guest.pidfd, &end, WEXITED | WNOWAIT));
    int status = process_wait(&s->guest, PROCESS_NO_DEADLINE, &cause);
    bool by_sigkill = status == 128 + SIGKILL;
    if (!vmm || status == 0)
        return;
    if (by_sigkill && cgroup_oom_kills(&s->slot.cgroup) > 0)
        err_describe(&cause, -ENOMEM, NOT_REFUSED, "the kernel killed %s for lack of memory", vmm);
    else if (by_sigkill && killed_by_us)
        return;
    else if (end.si_code != CLD_EXITED)
        err_describe(&cause, -EIO, NOT_REFUSED, "%s was ended by signal %d", vmm, status - 128);
    else
        err_describe(&cause, -EIO, NOT_REFUSED, "%s exited with status %d", vmm, status);
    watchdog_report_crash(&s->watchdog, &cause);
}

/* A writer on a frozen filesystem cannot die. A container's process 1 is the last of it to go. */
static int end_guest(struct supervisor *s, struct err *e)
{
    if (s->guest.pid > 0)
        kill(s->guest.pid, SIGKILL);
    if (thaw_all(s, e) < 0)
        return err_code(e);
    if (s->guest.pid > 0 && s->guest.pidfd >= 0)
        reap_guest(s, true);
    process_end(&s->guest);
    return 0;
}

/* The limits go first, because a dying guest may be waiting for its disk. */
static int end_guest_for_good(struct supervisor *s, struct err *e)
{
    if (disk_cgroup_lift(&s->slot.disk_cgroup, e) < 0 && e->code != -ENOENT)
        log_warning("lifting a disk server's limits: %s", e->text);
    return end_guest(s, e);
}

static int halt(struct supervisor *s, struct served_request *x, struct err *e)
{
    return end_guest_for_good(s, e) < 0 ? err_code(e) : measure(s, x, e);
}

static int rewind_vm(struct supervisor *s, struct served_request *x, struct err *e)
{
    if (!s->launcher->driver->saves_machines)
        return err_set(e, -ENOTSUP, "this runtime cannot restart a machine");
    return end_guest(s, e);
}

static int give_memory(struct supervisor *s, struct served_request *x, struct err *e)
{
    if (!s->launcher->driver->shows_memory || s->guest.pid <= 0)
        return err_set(e, -ENOTSUP, "this machine has no memory to read");
    return vmm_memory_open(s->guest.pid, s->shape.memory_mb * MIB, &x->reply.memory_address,
                           &x->returned, e);
}

static int deposit(struct supervisor *s, struct served_request *x, struct err *e)
{
    const struct supervisor_request *request = &x->request->fixed;
    if (request->index >= DEPOSIT_COUNT)
        return err_set(e, -EINVAL, "there is no such deposit");
    message_fds_close(&s->deposits[request->index].fds);
    memcpy(s->deposits[request->index].bytes, request->deposit, sizeof request->deposit);
    s->deposits[request->index].fds = x->given;
    x->given.count = 0;
    return 0;
}

static int withdraw(struct supervisor *s, struct served_request *x, struct err *e)
{
    uint32_t index = x->request->fixed.index;
    if (index >= DEPOSIT_COUNT)
        return err_set(e, -EINVAL, "there is no such deposit");
    memcpy(x->reply.deposit, s->deposits[index].bytes, sizeof x->reply.deposit);
    for (size_t i = 0; i < s->deposits[index].fds.count; i++) {
        int copy = fcntl(s->deposits[index].fds.fd[i], F_DUPFD_CLOEXEC, 0);
        if (copy < 0)
            return err_sys(e, "copying a deposit");
        x->returned.fd[x->returned.count++] = copy;
    }
    return 0;
}

static int outlive(struct supervisor *s, struct served_request *x, struct err *e)
{
    int64_t duration = x->request->fixed.unattended_ms;
    if (duration < 0)
        return err_set(e, -EINVAL, "a machine cannot wait for a negative time");
    s->watchdog.unattended_ms = MIN(duration, MAX_UNATTENDED_MS);
    return rendezvous_listen(s->launcher, &s->rendezvous, e);
}

/*
 * Only sealed memory is mapped, since reading a file of the daemon's choice could block for ever.
 */
static int take_over(struct supervisor *s, struct served_request *x, struct err *e)
{
    int seals = x->given.count == 1 ? fcntl(x->given.fd[0], F_GET_SEALS) : -1;
    if (seals < 0 || !(seals & F_SEAL_SHRINK))
        return err_set(e, -EINVAL, "a takeover brings the memory that holds the lease");
    if (mmap((void *)s->launcher->deadline, sizeof *s->launcher->deadline, PROT_READ,
             MAP_SHARED | MAP_FIXED, x->given.fd[0], 0) == MAP_FAILED)
        return err_sys(e, "mapping the daemon's deadline");
    x->reply.killed = s->watchdog.killed || s->guest.pid <= 0;
    return 0;
}

#define ONCE_RESERVED (PHASE_RESERVED | PHASE_RUNNING | PHASE_HALTED | PHASE_FAILED)

static const struct rule {
    int (*serve)(struct supervisor *s, struct served_request *x, struct err *e);
    unsigned legal_in;
    enum phase leads_to;
    bool takes_fds;
} rules[REQUEST_COUNT] = {
    [REQUEST_PREPARE] = {prepare, PHASE_NEW, .leads_to = PHASE_PREPARED},
    [REQUEST_RESERVE] = {reserve, PHASE_PREPARED, .leads_to = PHASE_RESERVED},
    [REQUEST_START] = {start, PHASE_RESERVED, .leads_to = PHASE_RUNNING, .takes_fds = true},
    [REQUEST_REWIND] = {rewind_vm, PHASE_RUNNING, .leads_to = PHASE_RESERVED},
    [REQUEST_FREEZE] = {freeze, PHASE_RUNNING | PHASE_HALTED, .leads_to = PHASE_SAME},
    [REQUEST_THAW] = {thaw, ONCE_RESERVED, .leads_to = PHASE_SAME},
    [REQUEST_COMPARE] = {compare, PHASE_RUNNING, .leads_to = PHASE_SAME},
    [REQUEST_NETWORK] = {set_network, ONCE_RESERVED, .leads_to = PHASE_SAME, .takes_fds = true},
    [REQUEST_NETWORK_LOG] = {give_network_log, ONCE_RESERVED, .leads_to = PHASE_SAME},
    [REQUEST_BOOST] = {boost, PHASE_RUNNING, .leads_to = PHASE_SAME},
    [REQUEST_MEASURE] = {measure, ONCE_RESERVED, .leads_to = PHASE_SAME},
    [REQUEST_OOM_COUNTER] = {give_oom_counter, ONCE_RESERVED, .leads_to = PHASE_SAME},
    [REQUEST_HALT] = {halt, ONCE_RESERVED, .leads_to = PHASE_HALTED},
    [REQUEST_MEMORY] = {give_memory, PHASE_RUNNING, .leads_to = PHASE_SAME},
    [REQUEST_DEPOSIT] = {deposit, PHASE_RUNNING, .leads_to = PHASE_SAME, .takes_fds = true},
    [REQUEST_WITHDRAW] = {withdraw, PHASE_RUNNING | PHASE_HALTED, .leads_to = PHASE_SAME},
    [REQUEST_OUTLIVE] = {outlive, PHASE_RUNNING | PHASE_HALTED, .leads_to = PHASE_SAME},
    [REQUEST_TAKE_OVER] = {take_over, PHASE_RUNNING | PHASE_HALTED, .leads_to = PHASE_SAME,
                           .takes_fds = true},
};

static int serve(struct supervisor *s, enum phase *phase, struct served_request *x, size_t length,
                 struct err *e)
{
    uint32_t type = x->request->fixed.type;
    if (length < sizeof x->request->fixed || type >= REQUEST_COUNT)
        return err_set(e, -EBADMSG, "the launcher knows no such request");
    x->payload_length = length - sizeof x->request->fixed;
    if ((x->payload_length > 0 && type != REQUEST_NETWORK) ||
        (x->given.count > 0 && !rules[type].takes_fds))
        return err_set(e, -EBADMSG, "request %u brings more than it may", type);
    const struct rule *rule = &rules[type];
    if (!(rule->legal_in & *phase))
        return err_set(e, -EPERM, "request %u is not legal at this point", type);
    int result = rule->serve(s, x, e);
    if (rule->leads_to != PHASE_SAME)
        *phase = result < 0 ? PHASE_FAILED : rule->leads_to;
    return result;
}

static int tear_down(struct supervisor *s, struct err *e)
{
    /*
     * Disk servers that no daemon holds end with this. They go first, since a guest cannot die
     * while it waits for a read, and only a daemon could fetch that from S3.
     */
    for (size_t i = 0; i < DEPOSIT_COUNT; i++)
        message_fds_close(&s->deposits[i].fds);
    /* Mounts that the agent never received are still in this socket. */
    fd_drop(&s->channel);
    if (end_guest_for_good(s, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++) {
        loop_mount_close(&s->loop_mounts[i]);
        fd_drop(&s->disk_mounts[i]);
    }
    fd_drop(&s->tap);
    if (s->network)
        network_close(TAKE(s->network));
    return slot_clear_guest(&s->slot, e);
}

static bool lease_has_run_out(const struct supervisor *s)
{
    int64_t lease = *s->launcher->deadline;
    return (lease != 0 && lease <= clock_steady_ms()) || s->watchdog.lease_expired;
}

/*
 * Tends the machine until `socket` can be read. Returns false if `leave_at` comes first, or the
 * host's lease runs out. The lease does not apply to a spare.
 */
static bool await_input(struct supervisor *s, enum phase phase, int socket, int64_t leave_at)
{
    for (;;) {
        int64_t lease = phase & ONCE_RESERVED ? *s->launcher->deadline : 0;
        int64_t deadline = lease ? MIN(lease, leave_at) : leave_at;
        int64_t left = deadline - clock_steady_ms();
        if (left <= 0 || s->watchdog.lease_expired)
            return false;
        struct pollfd watched[] = {
            {.fd = socket, .events = POLLIN},
            {.fd = s->network ? network_fd(s->network) : -1, .events = POLLIN},
            {.fd = runs_vmm(s) ? s->guest.pidfd : -1, .events = POLLIN}};
        poll(watched, COUNT_OF(watched), deadline == INT64_MAX ? -1 : (int)MIN(left, MINUTE_MS));
        if (watched[1].revents)
            network_serve(s->network);
        if (watched[2].revents)
            reap_guest(s, s->watchdog.killed);
        if (watched[0].revents)
            return true;
    }
}

/* Returns whether another daemon has come. What the last one did for a snapshot is undone first. */
static bool await_daemon(struct supervisor *s, enum phase phase)
{
    struct err e;
    int64_t give_up_at = clock_steady_ms() + s->watchdog.unattended_ms;
    if (s->rendezvous.listener < 0)
        return false;
    if (thaw_all(s, &e) < 0 || (phase == PHASE_RUNNING &&
                                disk_cgroup_boost(&s->slot.disk_cgroup, &s->shape, false, &e) < 0))
        log_warning("a machine has lost its daemon: %s", e.text);
    while (clock_steady_ms() < give_up_at && !lease_has_run_out(s) &&
           rendezvous_can_be_found(s->launcher)) {
        if (await_input(s, phase, s->rendezvous.listener,
                        MIN(give_up_at, clock_steady_ms() + SECOND_MS)) &&
            rendezvous_accept(&s->rendezvous, s->socket))
            return true;
    }
    return false;
}

int supervisor_run(const struct launcher *launcher, int socket)
{
    /* The state is static because the watchdog's thread uses it until the process has exited. */
    static struct supervisor s;
    s = (struct supervisor){.launcher = launcher,
                            .socket = socket,
                            .watchdog = NO_WATCHDOG,
                            .tap = -1,
                            .slot.fd = -1,
                            .console = -1,
                            .channel = -1};
    rendezvous_init(&s.rendezvous);
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++) {
        s.disk_mounts[i] = -1;
        s.loop_mounts[i] = NO_LOOP_MOUNT;
    }
    struct err e;
    AUTO_FREE void *room = calloc(1, sizeof *((struct served_request *)NULL)->request);
    for (enum phase phase = PHASE_NEW; room;) {
        if (!await_input(&s, phase, socket, INT64_MAX)) {
            /* The daemon did not ask for this, and must not take the final reply for another. */
            shutdown(socket, SHUT_RDWR);
            break;
        }
        struct served_request x = {.request = room};
        ssize_t length = message_receive(socket, x.request, sizeof *x.request, &x.given, &e);
        bool has_hung_up = length < 0 && length != -EMSGSIZE;
        if (has_hung_up && await_daemon(&s, phase))
            continue;
        if (has_hung_up || (length > 0 && x.request->fixed.type == REQUEST_END))
            break;
        watchdog_set_busy(&s.watchdog, true);
        int result = length < 0 ? (int)length : serve(&s, &phase, &x, (size_t)length, &e);
        watchdog_set_busy(&s.watchdog, false);
        x.reply.slot = s.slot.number;
        launcher_reply(socket, result, &e, &x.reply, &x.returned);
        message_fds_close(&x.given);
        message_fds_close(&x.returned);
    }

    watchdog_set_busy(&s.watchdog, true);
    int result = tear_down(&s, &e);
    rendezvous_close(launcher, &s.rendezvous);
    if (result < 0)
        log_warning("taking a machine apart: %s", e.text);
    watchdog_set_busy(&s.watchdog, false);
    launcher_reply(socket, result, &e, NULL, NULL);
    /* The daemon may be waiting for this to close before it stops the disk servers. */
    shutdown(s.watchdog.socket, SHUT_RDWR);
    if (result == 0 && (result = slot_release(&s.slot, &e)) < 0)
        log_warning("releasing a machine's slot: %s", e.text);
    return result < 0;
}
