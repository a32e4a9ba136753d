#include "net/helper.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "net/address_plan.h"
#include "net/firewall.h"
#include "net/proxy_protocol.h"

/* Each of a guest's connections is a socket of slirp4netns, and takes one of the host's ports. */
#define UPLINK_MAX_FILES 4096
#define PROXY_MAX_FILES (2 * PROXY_MAX_CONNECTIONS + 16)
#define PASSED_FDS 8

bool helper_become(uid_t uid, gid_t gid)
{
    pid_t parent = getppid();
    return setgroups(0, NULL) == 0 && setresgid(gid, gid, gid) == 0 &&
           setresuid(uid, uid, uid) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

/* Ends the child, which is the only caller, unless the step was done. */
static void require(bool done, const char *what)
{
    if (!done) {
        log_error("a network helper could not %s: %m", what);
        _exit(EXIT_FAILURE);
    }
}

/* Forks a child that is in the sandbox's cgroups and blocks no signal. Returns as fork does. */
static pid_t fork_helper(const struct helper_setting *setting, struct process *out, struct err *e)
{
    pid_t pid = fork();
    if (pid < 0)
        return err_sys(e, "forking");
    if (pid > 0)
        return process_hold(pid, "a network helper", out, e) < 0 ? err_code(e) : pid;
    sigset_t none;
    sigemptyset(&none);
    require(setsid() >= 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0 && chdir("/") == 0,
            "detach");
    for (size_t i = 0; i < setting->cgroup_count; i++)
        require(io_write(setting->cgroups[i], "0", 1) == 0, "join the sandbox's cgroup");
    return 0;
}

/* The descriptors become 0, 1, 2 and so on, with /dev/null for -1. All others are closed. */
static void pass_fds(int fds[static PASSED_FDS])
{
    int null = open("/dev/null", O_RDWR);
    for (int i = 0; i < PASSED_FDS; i++)
        fds[i] = fcntl(fds[i] < 0 ? null : fds[i], F_DUPFD, PASSED_FDS);
    for (int i = 0; i < PASSED_FDS; i++)
        require(dup2(fds[i], i) == i, "take its descriptors");
    closefrom(PASSED_FDS);
}

/*
 * On some hosts only root may open /dev/net/tun, so slirp4netns gets a node of its own. Its
 * sandbox would keep /run in sight, with the sockets and mounts there; it needs none of them.
 */
static bool arrange_uplink_mounts(void)
{
    struct stat tun;
    umask(0);
    return stat("/dev/net/tun", &tun) == 0 && unshare(CLONE_NEWNS) == 0 &&
           mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("none", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") == 0 &&
           mount("none", "/dev/net", "tmpfs", MS_NOSUID, "mode=755") == 0 &&
           mknod("/dev/net/tun", S_IFCHR | 0666, tun.st_rdev) == 0;
}

static bool limit_files(rlim_t count)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = count < limit.rlim_max ? count : limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

int helper_start_uplink(const struct helper_setting *setting, const struct gateway *gateway,
                        int ready_fd, struct process *out, struct err *e)
{
    char program[PATH_MAX], mtu[8];
    TEXT_FORMAT(mtu, "%d", ADDRESS_PLAN_MTU);
    if (process_find("slirp4netns", "slirp4netns", NULL, program, e) < 0)
        return err_code(e);
    pid_t supervisor = getpid(), pid = fork_helper(setting, out, e);
    if (pid != 0)
        return pid < 0 ? pid : 0;
    require(arrange_uplink_mounts(), "arrange its mounts");
    require(setns(gateway->user_namespace, CLONE_NEWUSER) == 0 && helper_become(0, 0) &&
                getppid() == supervisor,
            "give up root");
    /* A guest can make slirp4netns print, so its output is discarded. */
    pass_fds((int[]){-1, -1, -1, gateway->namespace, ready_fd, -1, -1, -1});
    require(limit_files(UPLINK_MAX_FILES), "limit its sockets");
    execle(program, "slirp4netns", "--enable-sandbox", "--enable-seccomp",
           "--disable-host-loopback", "--disable-dns", "--cidr", UPLINK_NETWORK, "--mtu", mtu,
           "--ready-fd=4", "--netns-type=path", "/proc/self/fd/3", UPLINK, NULL, (char *[]){NULL});
    _exit(127);
}

/*
 * Our own programs give up root themselves, since their files may be closed to other users. The
 * program is the last of the descriptors.
 */
static _Noreturn void run_own_program(char *name, int fds[static PASSED_FDS])
{
    pass_fds(fds);
    fcntl(PASSED_FDS - 1, F_SETFD, FD_CLOEXEC);
    fexecve(PASSED_FDS - 1, (char *[]){name, NULL}, (char *[]){NULL});
    _exit(127);
}

int helper_start_resolver(const struct helper_setting *setting, const struct gateway *gateway,
                          int supervisor_fd, struct process *out, struct err *e)
{
    AUTO_FD int program = process_open_sibling(NETWORK_RESOLVER_PROGRAM, e);
    pid_t pid = program < 0 ? program : fork_helper(setting, out, e);
    if (pid != 0)
        return pid < 0 ? pid : 0;
    run_own_program(NETWORK_RESOLVER_PROGRAM,
                    (int[]){-1, -1, STDERR_FILENO, supervisor_fd, gateway->dns_udp,
                            gateway->dns_tcp, gateway->log, program});
}

int helper_start_proxy(const struct helper_setting *setting, const struct gateway *gateway,
                       int supervisor_fd, struct process *out, struct err *e)
{
    AUTO_FD int program = process_open_sibling(PROXY_PROGRAM, e);
    pid_t pid = program < 0 ? program : fork_helper(setting, out, e);
    if (pid != 0)
        return pid < 0 ? pid : 0;
    require(setns(gateway->namespace, CLONE_NEWNET) == 0, "enter the gateway");
    require(limit_files(PROXY_MAX_FILES), "limit its sockets");
    run_own_program(PROXY_PROGRAM, (int[]){-1, -1, STDERR_FILENO, supervisor_fd, gateway->diverted,
                                           gateway->log, -1, program});
}
