/*
 * container.c: the launcher's half of the container driver.
 *
 * A container starts like a VM, on a boot image that holds only the agent. So it can be started
 * ahead of need, and whatever starts it, as root, never looks at a tenant's files.
 */
#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/text.h"
#include "base/units.h"
#include "runtime/container/filter.h"
#include "runtime/container/starters.h"
#include "runtime/host.h"
#include "runtime/launcher/disk_file.h"
#include "runtime/launcher/kernel_file.h"

#define MAX_PROCESSES 4096

/* The launcher sets the first two, and each supervisor the last, in its own copy of the memory. */
static char oci_runtime[PATH_MAX];
static int filter_fd, user_namespace;

static int make_boot_image(int agent_fd, struct err *e)
{
    static const char *const directories[] = {BOOT_DIRECTORIES};
    AUTO_FD int root = -1, copy = -1;
    if (mkdir(BOOT_IMAGE_DIR, 0755) < 0 || (root = open(BOOT_IMAGE_DIR, O_PATH | O_CLOEXEC)) < 0)
        return err_sys(e, "making the boot image");
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        if (mkdirat(root, directories[i], 0755) < 0)
            return err_sys(e, "making /%s in the boot image", directories[i]);
    }
    copy = open(BOOT_IMAGE_DIR BOOT_IMAGE_AGENT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
    ssize_t copied = copy < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(copy, agent_fd, NULL, GIB);
    return copied < 0 ? err_sys(e, "copying the agent into the boot image") : 0;
}

static int set_up(const struct launcher *launcher, int *programs, struct err *e)
{
    if (host_find_oci_runtime(oci_runtime, e) < 0)
        return err_code(e);
    filter_fd = filter_compile(e);
    return filter_fd < 0 ? err_code(e) : make_boot_image(programs[0], e);
}

/*
 * The kernel charges what a user namespace consumes (inotify watches, pending signals, ...) to the
 * user that made it as well. So the sandbox's own uid makes it, and root's allowances stay whole.
 */
static _Noreturn void hold_user_namespace(uid_t owner)
{
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) == 0 &&
        setresgid(owner, owner, owner) == 0 && setresuid(owner, owner, owner) == 0 &&
        unshare(CLONE_NEWUSER) == 0)
        raise(SIGSTOP);
    _exit(errno);
}

static int make_user_namespace(struct supervisor *s, struct err *e)
{
    AUTO(process_end) struct process holder = {.pid = fork(), .pidfd = -1};
    if (holder.pid == 0)
        hold_user_namespace(s->slot.first_uid);
    siginfo_t state;
    if (holder.pid < 0 || waitid(P_PID, (id_t)holder.pid, &state, WSTOPPED | WEXITED | WNOWAIT))
        return err_sys(e, "making a user namespace");
    if (state.si_code != CLD_STOPPED) {
        errno = state.si_status;
        return err_sys(e, "making a user namespace");
    }
    char directory[32], path[48], map[48];
    TEXT_FORMAT(directory, "/proc/%d", holder.pid);
    TEXT_FORMAT(path, "%s/ns/user", directory);
    TEXT_FORMAT(map, "0 %u %u", s->slot.first_uid, SLOT_UID_COUNT);
    if (kernel_file_write(directory, "uid_map", map, e) < 0 ||
        kernel_file_write(directory, "gid_map", map, e) < 0)
        return err_code(e);
    user_namespace = open(path, O_RDONLY | O_CLOEXEC);
    return user_namespace < 0 ? err_sys(e, "holding a user namespace") : 0;
}

static int attach_network(struct supervisor *s, struct err *e)
{
    char path[48];
    TEXT_FORMAT(path, "/proc/%d/ns/net", s->guest.pid);
    AUTO_FD int namespace = open(path, O_RDONLY | O_CLOEXEC);
    if (namespace < 0)
        return err_sys(e, "opening the container's network namespace");
    return network_attach_namespace(s->network, namespace, e);
}

static int prepare(struct supervisor *s, struct err *e)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "making the channel");
    s->channel = ends[0];
    AUTO_FD int agent_channel = ends[1];
    if (make_user_namespace(s, e) < 0)
        return err_code(e);
    pid_t pid = *oci_runtime ? oci_start(oci_runtime, s, user_namespace, agent_channel, e)
                             : direct_start(s, user_namespace, agent_channel, e);
    if (pid < 0)
        return pid;
    s->guest = (struct process){.pid = pid, .pidfd = (int)syscall(SYS_pidfd_open, pid, 0)};
    if (watchdog_watch(&s->watchdog, s->guest.pidfd, e) < 0)
        return err_code(e);
    return s->network ? attach_network(s, e) : 0;
}

static struct cgroup_limits limits(const struct supervisor *s)
{
    const struct machine_shape *shape = &s->shape;
    return (struct cgroup_limits){
        .memory_bytes = shape->memory_mb * MIB, .cpus = shape->vcpus, .processes = MAX_PROCESSES};
}

/* Returns the detached mount. */
static int mount_disk(struct supervisor *s, const struct boot_config *boot, size_t i, struct err *e)
{
    enum loop_use use = boot->reader                             ? LOOP_NO_EXECUTE
                        : i > 0 && boot->drives[i - 1].read_only ? LOOP_READ_ONLY
                                                                 : LOOP_READ_WRITE;
    AUTO_FD int disk = disk_file_open(s->disk_mounts[i], e);
    AUTO_FD int mount =
        disk < 0 ? disk : loop_mount_open(&s->loop_mounts[i], disk, user_namespace, use, e);
    if (mount < 0 || slot_note_loop(&s->slot, i, s->loop_mounts[i].loop, e) < 0)
        return err_code(e);
    return fd_take(&mount);
}

static int start(struct supervisor *s, const struct supervisor_request *request,
                 const struct message_fds *given, struct message_fds *out, struct err *e)
{
    if (request->start_mode != START_COLD || given->count > 0 ||
        request->boot.disk_count != shape_disk_count(&s->shape))
        return err_set(e, -EINVAL, "a container cannot be started that way");
    AUTO(message_fds_close) struct message_fds sent = {.count = 1};
    sent.fd[0] = fcntl(filter_fd, F_DUPFD_CLOEXEC, 0);
    for (size_t i = 0; i < request->boot.disk_count; i++) {
        int mount = mount_disk(s, &request->boot, i, e);
        if (mount < 0)
            return mount;
        sent.fd[sent.count++] = mount;
    }
    if (message_send(s->channel, &request->boot, sizeof request->boot, &sent, e) < 0)
        return err_code(e);
    out->fd[out->count++] = fd_take(&s->channel);
    return 0;
}

const struct launcher_driver container_launcher_driver = {
    .program_count = 1, /* the agent */
    .set_up = set_up,
    .prepare = prepare,
    .limits = limits,
    .start = start,
};
