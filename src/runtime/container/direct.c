/*
 * direct.c: starts a container with no other program. Every container is the same until it has a
 * disk, and no tenant has a say in any of this.
 *
 * A helper enters the cgroup and the user namespace, so that the other namespaces belong to those.
 * Its one child is process 1, which furnishes the root and becomes the agent.
 */
#include <fcntl.h>
#include <grp.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"
#include "runtime/container/isolation.h"
#include "runtime/container/starters.h"
#include "runtime/launcher/kernel_file.h"

#define NAMESPACES                                                                                 \
    (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

/* Each process writes a pid to FD_REPORT: the helper its child's, and that child 0 once it is
 * ready. */
enum { FD_USER_NAMESPACE = BOOT_CHANNEL_FD + 1, FD_REPORT, FD_COUNT };

/* These are the devices and links that the OCI specification gives every container. */
static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};
static const char *const links[][2] = {{"dev/ptmx", "pts/ptmx"},
                                       {"dev/fd", "/proc/self/fd"},
                                       {"dev/stdin", "/proc/self/fd/0"},
                                       {"dev/stdout", "/proc/self/fd/1"},
                                       {"dev/stderr", "/proc/self/fd/2"}};

static int make_read_only(const char *mount_point, struct err *e)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(AT_FDCWD, mount_point, 0, &read_only, sizeof read_only) < 0)
        return err_sys(e, "making %s read-only", mount_point);
    return 0;
}

/* The kernel allows a new /proc or /sys only while the old ones are still there. */
static int furnish_root(struct err *e)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount(BOOT_IMAGE_DIR, BOOT_IMAGE_DIR, NULL, MS_BIND, NULL) < 0 || chdir(BOOT_IMAGE_DIR) < 0)
        return err_sys(e, "mounting the boot image");
    if (make_read_only(".", e) < 0)
        return err_code(e);
    for (const struct mount_point *m = container_mounts; m->destination; m++) {
        mkdir(m->destination + 1, 0755);
        if (mount(m->type, m->destination + 1, m->type, m->flags, m->options) < 0)
            return err_sys(e, "mounting %s", m->destination);
    }
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        if (mknod(devices[i] + 1, S_IFREG, 0) < 0 ||
            mount(devices[i], devices[i] + 1, NULL, MS_BIND, NULL) < 0)
            return err_sys(e, "adding %s", devices[i]);
    }
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        if (symlink(links[i][1], links[i][0]) < 0)
            return err_sys(e, "adding /%s", links[i][0]);
    }
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return err_sys(e, "changing the root");
    return 0;
}

static int set_up_network(struct err *e)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    AUTO_FD int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
        return err_sys(e, "raising the loopback link");
    for (const struct sysctl *sysctl = container_sysctls; sysctl->name; sysctl++) {
        char path[64];
        TEXT_COPY(path, sysctl->name);
        for (char *dot; (dot = strchr(path, '.'));)
            *dot = '/';
        if (kernel_file_write("/proc/sys", path, sysctl->value, e) < 0)
            return err_code(e);
    }
    return 0;
}

/* A path that this kernel does not have needs no cover. */
static int cover_paths(struct err *e)
{
    for (const char *const *path = container_read_only_paths; *path; path++) {
        int bound = mount(*path, *path, NULL, MS_BIND, NULL);
        if (bound < 0 && errno != ENOENT)
            return err_sys(e, "covering %s", *path);
        if (bound == 0 && make_read_only(*path, e) < 0)
            return err_code(e);
    }
    for (const char *const *path = container_masked_paths; *path; path++) {
        int bound = mount("/dev/null", *path, NULL, MS_BIND, NULL);
        if (bound < 0 && errno == ENOTDIR)
            bound = mount("tmpfs", *path, "tmpfs", MS_RDONLY, NULL);
        if (bound < 0 && errno != ENOENT)
            return err_sys(e, "masking %s", *path);
    }
    return 0;
}

/* The namespace's root gets exactly the bounding set when it runs the agent. */
static int bound_capabilities(struct err *e)
{
    uint64_t kept = 0;
    for (const struct capability *each = container_capabilities; each->name; each++)
        kept |= UINT64_C(1) << each->number;
    for (unsigned number = 0; prctl(PR_CAPBSET_READ, number) >= 0; number++) {
        if (!(kept >> number & 1) && prctl(PR_CAPBSET_DROP, number) < 0)
            return err_sys(e, "dropping capability %u", number);
    }
    return 0;
}

static int report(pid_t pid, struct err *e)
{
    return io_write(FD_REPORT, &pid, sizeof pid) < 0 ? err_sys(e, "reporting a start") : 0;
}

/* It returns 0 only in process 1. */
static int enter_container(const void *unused, struct err *e)
{
    if (setns(FD_USER_NAMESPACE, CLONE_NEWUSER) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return err_sys(e, "entering the user namespace");
    pid_t pid = (pid_t)syscall(SYS_clone, NAMESPACES | CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, 0);
    if (pid < 0)
        return err_sys(e, "making namespaces");
    if (pid > 0)
        _exit(report(pid, e) < 0);
    if (setsid() < 0)
        return err_sys(e, "starting a session");
    if (furnish_root(e) < 0 || set_up_network(e) < 0 || cover_paths(e) < 0 ||
        bound_capabilities(e) < 0 || report(0, e) < 0)
        return err_code(e);
    closefrom(BOOT_CHANNEL_FD + 1);
    return 0;
}

pid_t direct_start(const struct supervisor *s, int user_namespace, int channel, struct err *e)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "making a pipe");
    AUTO_FD int reports = ends[0], theirs = ends[1];
    const int fds[FD_COUNT] = {STDIN_FILENO,
                               s->console,
                               s->console,
                               [BOOT_CHANNEL_FD] = channel,
                               [FD_USER_NAMESPACE] = user_namespace,
                               [FD_REPORT] = theirs};
    const struct child_spec spec = {.argv = (const char *const[]){BOOT_IMAGE_AGENT, NULL},
                                    .fds = fds,
                                    .fd_count = FD_COUNT,
                                    .cgroup = &s->slot.cgroup,
                                    .confine = enter_container};
    AUTO(process_end) struct process helper = {0};
    if (child_start(&spec, &helper, e) < 0)
        return err_code(e);
    fd_drop(&theirs);
    int64_t deadline = clock_steady_ms() + CONTAINER_START_TIMEOUT_MS;
    pid_t pids[2];
    for (size_t i = 0; i < COUNT_OF(pids); i++) {
        if (io_wait(reports, POLLIN, deadline) < 0 || io_read(reports, &pids[i], sizeof *pids) < 0)
            return err_set(e, -EIO, "the container did not start");
    }
    return pids[0] ? pids[0] : pids[1];
}
