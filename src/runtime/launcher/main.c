/* main.c: firsthand-launcher, the only part of Firsthand that stays root. See launcher.h. */
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "runtime/launcher/disk_cgroup.h"
#include "runtime/launcher/disk_file.h"
#include "runtime/launcher/kernel_file.h"
#include "runtime/launcher/reload_command.h"
#include "runtime/launcher/rendezvous.h"
#include "runtime/launcher/supervisor.h"

static const struct launcher_driver *const drivers[DRIVER_COUNT] = {
    [DRIVER_CONTAINER] = &container_launcher_driver,
    [DRIVER_QEMU] = &qemu_launcher_driver,
    [DRIVER_FIRECRACKER] = &firecracker_launcher_driver,
};

/* The namespace is a slave, so it keeps no mount that the host has dropped, and adds none. */
static int make_stage(struct err *e)
{
    if ((mkdir(RUN_DIR, 0711) < 0 && errno != EEXIST) ||
        (mkdir(STAGE_DIR, 0711) < 0 && errno != EEXIST))
        return err_sys(e, "making " STAGE_DIR);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("tmpfs", STAGE_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0711") < 0 ||
        mkdir(SUPERVISOR_DIR, 0711) < 0)
        return err_sys(e, "making the launcher's mount namespace");
    return 0;
}

static int sweep(const struct launcher *launcher, enum sweep_depth depth, struct err *e)
{
    return launcher->privileged ? slot_sweep(launcher, depth, e) : 0;
}

/* A daemon that is already running has been moved, and may be attaching a mount just now. */
static int prepare_host(struct launcher *launcher, struct err *e)
{
    bool is_reload = launcher->setup.running_daemon != 0;
    const pid_t others[] = {is_reload ? 0 : launcher->daemon, launcher->setup.respawner, 0};
    if (!launcher->privileged)
        return is_reload ? 0 : disk_file_sweep(launcher, e);
    if (make_stage(e) < 0 || slot_sweep(launcher, SWEEP_GUESTS, e) < 0)
        return err_code(e);
    return cgroup_find_homes(others, &launcher->cgroups, e);
}

static int set_up(struct launcher *launcher, struct err *e)
{
    struct stat dir;
    AUTO(message_fds_close) struct message_fds fds = {0};
    ssize_t length =
        message_receive(LAUNCHER_SOCKET_FD, &launcher->setup, sizeof launcher->setup, &fds, e);
    if (length != sizeof launcher->setup || launcher->setup.version != LAUNCHER_VERSION ||
        launcher->setup.driver >= DRIVER_COUNT ||
        fds.count != SETUP_PROGRAMS + drivers[launcher->setup.driver]->program_count ||
        fstat(fds.fd[SETUP_RUNTIME_DIR], &dir) < 0)
        return err_set(e, -EPROTO, "the launcher is of another build than the daemon");
    launcher->driver = drivers[launcher->setup.driver];
    launcher->deadline =
        mmap(NULL, sizeof *launcher->deadline, PROT_READ, MAP_SHARED, fds.fd[SETUP_DEADLINE], 0);
    if (launcher->deadline == MAP_FAILED)
        return err_sys(e, "mapping the daemon's deadline");
    TEXT_FORMAT(launcher->owner, "%jx.%jx", (uintmax_t)dir.st_dev, (uintmax_t)dir.st_ino);
    launcher->privileged = geteuid() == 0;
    launcher->daemon = launcher->setup.running_daemon ? launcher->setup.running_daemon : getppid();
    launcher->data_in_memory = kernel_file_is_in_memory(fds.fd[SETUP_RUNTIME_DIR]);
    launcher->runtime_dir_fd = fd_take(&fds.fd[SETUP_RUNTIME_DIR]);
    if (reload_command_keep(fds.fd[SETUP_COMMAND], e) < 0)
        return err_code(e);
    if (chdir("/") < 0)
        return err_sys(e, "leaving the directory");
    if (prepare_host(launcher, e) < 0 || rendezvous_open(launcher, e) < 0)
        return err_code(e);
    return launcher->driver->set_up(launcher, &fds.fd[SETUP_PROGRAMS], e);
}

/* The child is process 1 of a new pid namespace; we go on making children in our own. */
static pid_t fork_apart(void)
{
    AUTO_FD int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (own < 0 || unshare(CLONE_NEWPID) < 0)
        return -1;
    pid_t child = fork();
    if (child != 0 && setns(own, CLONE_NEWPID) < 0)
        abort();
    return child;
}

/* The daemon cannot signal a supervisor, but can hand this pidfd back to have it killed. */
static void send_pidfd(pid_t supervisor, int socket)
{
    struct err e;
    AUTO(message_fds_close)
    struct message_fds fds = {.fd = {(int)syscall(SYS_pidfd_open, supervisor, 0)}, .count = 1};
    /* The launcher serves every machine, so it must not wait for a socket that is full. */
    if (io_wait(socket, POLLOUT, 0) == 0)
        launcher_reply(socket, fds.fd[0] < 0 ? err_sys(&e, "watching a supervisor") : 0, &e, NULL,
                       &fds);
}

/* Only its parent can wait for a process, which proves that the pidfd is of one that we started. */
static void kill_supervisor(const struct launcher *launcher, int pidfd)
{
    siginfo_t state;
    if (waitid(P_PIDFD, (id_t)pidfd, &state, WEXITED | WNOHANG | WNOWAIT) == 0 ||
        rendezvous_names(launcher, pidfd))
        syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
}

static int give_mount(const struct launcher *launcher, int socket)
{
    struct err e;
    struct message_fds fds = {.fd = {-1, -1}, .count = 2};
    int result = disk_file_mount(launcher, &fds.fd[0], &fds.fd[1], &e);
    launcher_reply(socket, result, &e, NULL, &fds);
    return result < 0;
}

/* The daemon stops a machine's disk servers only after it has the reply. */
static int sweep_on_request(const struct launcher *launcher, int socket)
{
    struct err e;
    launcher_reply(socket, sweep(launcher, SWEEP_GUESTS, &e), &e, NULL, NULL);
    return sweep(launcher, SWEEP_ALL, &e) < 0;
}

/* Each runs in a child of its own, and returns its exit status. */
static int (*const handlers[])(const struct launcher *launcher, int socket) = {
    [LAUNCHER_FORK_SUPERVISOR] = supervisor_run,
    [LAUNCHER_SWEEP] = sweep_on_request,
    [LAUNCHER_MOUNT] = give_mount,
    [LAUNCHER_RUN] = reload_command_run,
    [LAUNCHER_LIST] = rendezvous_list,
};

static void fork_handler(const struct launcher *launcher, uint32_t type, int socket)
{
    struct err e;
    pid_t child = launcher->privileged && type == LAUNCHER_FORK_SUPERVISOR ? fork_apart() : fork();
    if (child < 0)
        launcher_reply(socket, err_sys(&e, "starting a supervisor"), &e, NULL, NULL);
    if (child > 0 && type == LAUNCHER_FORK_SUPERVISOR)
        send_pidfd(child, socket);
    if (child != 0)
        return;
    close(LAUNCHER_SOCKET_FD);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, "firsthand-keep");
    _exit(handlers[type](launcher, socket));
}

/* Moving a process between cgroups takes milliseconds, for which nobody has to wait. */
static void adopt_disk_server(const struct launcher *launcher, uint32_t slot, int pidfd)
{
    struct err e;
    pid_t child = launcher->privileged ? fork() : 1;
    if (child < 0)
        log_error("a disk server runs without limits: forking: %m");
    if (child != 0)
        return;
    close(LAUNCHER_SOCKET_FD);
    struct cgroup cgroup = slot_disk_cgroup(launcher, slot);
    if (disk_cgroup_adopt(launcher, &cgroup, pidfd, &e) < 0)
        log_error("a disk server runs without limits: %s", e.text);
    _exit(0);
}

static void serve(const struct launcher *launcher)
{
    for (;;) {
        struct err e;
        struct launcher_request message = {0};
        AUTO(message_fds_close) struct message_fds fds = {0};
        ssize_t length = message_receive(LAUNCHER_SOCKET_FD, &message, sizeof message, &fds, &e);
        if (length < 0 && length != -EMSGSIZE)
            return;
        if (fds.count != 1 || length != sizeof message)
            continue;
        if (message.type < COUNT_OF(handlers) && handlers[message.type])
            fork_handler(launcher, message.type, fds.fd[0]);
        else if (message.type == LAUNCHER_KILL)
            kill_supervisor(launcher, fds.fd[0]);
        else if (message.type == LAUNCHER_ADOPT)
            adopt_disk_server(launcher, message.slot, fds.fd[0]);
    }
}

int main(void)
{
    static struct launcher launcher;
    struct err e;
    int type;
    if (getsockopt(LAUNCHER_SOCKET_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0) {
        fputs("firsthand-launcher is started by `firsthand serve`\n", stderr);
        return 2;
    }
    /* A service manager signals us together with the daemon, which needs us to stop in order. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, "firsthand-launch");
    umask(022);
    /* This also closes the descriptor by which we were executed. */
    close_range(LAUNCHER_SOCKET_FD + 1, ~0U, 0);
    int result = set_up(&launcher, &e);
    launcher_reply(LAUNCHER_SOCKET_FD, result, &e, NULL, NULL);
    if (result < 0)
        return 1;

    /* Every child would copy the heap that the set-up has freed, and sort it out again. */
    malloc_trim(0);
    signal(SIGCHLD, SIG_IGN);
    /* An earlier daemon's disk servers may still be exiting, which must not hold up this start. */
    if (launcher.privileged && fork() == 0) {
        close(LAUNCHER_SOCKET_FD);
        _exit(sweep(&launcher, SWEEP_ALL, &e) < 0);
    }
    serve(&launcher);
    /* A supervisor that was killed while its filesystem was frozen cannot exit before a sweep. */
    sweep(&launcher, SWEEP_GUESTS, &e);
    while (wait(NULL) > 0 || errno == EINTR)
        continue;
    return sweep(&launcher, SWEEP_ALL, &e) < 0;
}
