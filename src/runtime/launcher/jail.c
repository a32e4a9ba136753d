#include "runtime/launcher/jail.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/landlock.h>
#include <linux/sockios.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "runtime/launcher/filter.h"

#define JAIL_DIR KEEPER_DIR "/jail"

static const char *const libraries[] = {"/usr", "/lib", "/lib64"};
static const char *const devices[] = {"/dev/null", "/dev/urandom", "/dev/kvm"};

/*
 * QEMU's own filter lists what is forbidden, and so misses each call that a newer kernel adds. Of
 * these, none can change a file by its name, make a socket, or reach another process.
 */
static const char allowed[] =
    /* files, and the descriptors that it was given */
    "access close close_range dup dup2 dup3 faccessat faccessat2 fadvise64 fallocate fcntl "
    "fdatasync fstat fstatfs fsync ftruncate getcwd getdents64 ioctl lseek lstat newfstatat openat "
    "pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readlink readlinkat readv "
    "stat statfs statx umask write writev "
    "getpeername getsockname getsockopt recvfrom recvmsg sendmsg sendto setsockopt shutdown "
    /* waiting */
    "clock_getres clock_gettime clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 "
    "epoll_wait eventfd2 futex gettimeofday nanosleep poll ppoll pselect6 restart_syscall "
    "sched_yield select time timerfd_create timerfd_settime "
    /* memory */
    "brk get_mempolicy madvise membarrier memfd_create mincore mmap mprotect mremap mseal msync "
    "munmap "
    /* its own threads and signals */
    "arch_prctl clone clone3 execve exit exit_group getcpu getegid geteuid getgid getpid getppid "
    "getrandom getresgid getresuid getrlimit getrusage gettid getuid prctl prlimit64 rseq "
    "rt_sigaction rt_sigpending rt_sigprocmask rt_sigreturn rt_sigtimedwait sched_getaffinity "
    "seccomp set_robust_list set_tid_address sigaltstack signalfd4 sysinfo tgkill uname";

static size_t device_count(const struct keeper *k)
{
    return COUNT_OF(devices) - !k->launcher->setup.kvm;
}

static int bind_read_only(const char *path, struct err *e)
{
    struct mount_attr attributes = {.attr_set =
                                        MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    AUTO_FD int tree = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 && errno == ENOENT)
        return 0;
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 ||
        mkdir(path + 1, 0755) < 0 ||
        move_mount(tree, "", AT_FDCWD, path + 1, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return err_sys(e, "binding %s", path);
    return 0;
}

static int copy_device(const char *path, uid_t owner, struct err *e)
{
    struct stat device;
    if (stat(path, &device) < 0 || mknod(path + 1, S_IFCHR | 0600, device.st_rdev) < 0 ||
        chown(path + 1, owner, owner) < 0)
        return err_sys(e, "copying %s", path);
    return 0;
}

static int enter_empty_root(const struct keeper *k, struct err *e)
{
    mkdir(JAIL_DIR, 0755);
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0 ||
        mount("tmpfs", JAIL_DIR, "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755,size=64k") < 0 ||
        chdir(JAIL_DIR) < 0 || mkdir("dev", 0755) < 0 || mkdir("proc", 0755) < 0 ||
        mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "hidepid=2,subset=pid") < 0)
        return err_sys(e, "making namespaces");
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (bind_read_only(libraries[i], e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; i < device_count(k); i++) {
        if (copy_device(devices[i], k->lease.first_uid, e) < 0)
            return err_code(e);
    }
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return err_sys(e, "changing the root");
    return 0;
}

static int become(uid_t id, struct err *e)
{
    if (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0)
        return err_sys(e, "becoming uid %u", id);
    return 0;
}

static void permit(int ruleset, const char *path, uint64_t access)
{
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};
    if (fd >= 0)
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static int restrict_files(const struct keeper *k, struct err *e)
{
    const uint64_t read = LANDLOCK_ACCESS_FS_READ_FILE;
    struct landlock_ruleset_attr all = {.handled_access_fs =
                                            (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1};
    AUTO_FD int ruleset = (int)syscall(SYS_landlock_create_ruleset, &all, sizeof all, 0);
    if (ruleset < 0)
        return errno == ENOSYS || errno == EOPNOTSUPP ? 0 : err_sys(e, "asking for Landlock");
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        permit(ruleset, libraries[i],
               read | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_EXECUTE);
    for (size_t i = 0; i < device_count(k); i++)
        permit(ruleset, devices[i], read | LANDLOCK_ACCESS_FS_WRITE_FILE);
    return syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? err_sys(e, "applying Landlock")
                                                               : 0;
}

/* The kernel reads only the low half of these arguments, so the high half must not count. */
#define ARGUMENT_HAS(index, mask, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, mask, value)
#define ARGUMENT_IS(index, value) ARGUMENT_HAS(index, UINT32_MAX, value)

static int refuse_arguments(scmp_filter_ctx filter)
{
    const struct {
        int call;
        struct scmp_arg_cmp condition;
    } rules[] = {
        /* Landlock checks no right for an open that asks neither to read nor to write. */
        {SCMP_SYS(openat), ARGUMENT_HAS(2, O_ACCMODE, O_ACCMODE)},
        {SCMP_SYS(openat), ARGUMENT_HAS(2, O_TRUNC, O_TRUNC)},
        {SCMP_SYS(openat), ARGUMENT_HAS(2, O_CREAT, O_CREAT)},
        /* Each of these can signal or limit another process of the same user. */
        {SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_NE, (scmp_datum_t)getpid(), 0)},
        {SCMP_SYS(prlimit64), SCMP_A0(SCMP_CMP_NE, 0, 0)},
        {SCMP_SYS(fcntl), ARGUMENT_IS(1, F_SETOWN)},
        {SCMP_SYS(fcntl), ARGUMENT_IS(1, F_SETOWN_EX)},
        {SCMP_SYS(ioctl), ARGUMENT_IS(1, FIOSETOWN)},
        {SCMP_SYS(ioctl), ARGUMENT_IS(1, SIOCSPGRP)},
        /* With this it could outlive its keeper. */
        {SCMP_SYS(prctl), ARGUMENT_IS(0, PR_SET_PDEATHSIG)},
        /* QEMU would catch these and exit with 0, which looks like a guest that powered off. */
        {SCMP_SYS(rt_sigaction), ARGUMENT_IS(0, SIGHUP)},
        {SCMP_SYS(rt_sigaction), ARGUMENT_IS(0, SIGINT)},
        {SCMP_SYS(rt_sigaction), ARGUMENT_IS(0, SIGTERM)},
    };
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(rules) && result == 0; i++)
        result =
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), rules[i].call, 1, rules[i].condition);
    return result;
}

/*
 * QEMU opens its memory file for writing even when it maps it privately, and a QEMU that could
 * write to a saved VM could change every other that is resumed from it. That is the only open it
 * makes with just O_RDWR. We answer it with 0: the file as the daemon opened it, on stdin.
 */
static int answer_open_of_memory(scmp_filter_ctx filter)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(STDIN_FILENO), SCMP_SYS(openat), 1,
                            ARGUMENT_IS(2, O_RDWR));
}

/* There are two filters because, within one, allowing a call overrides all rules on its arguments.
 */
static int restrict_calls(const struct jail *jail, struct err *e)
{
    AUTO(seccomp_release_drop) scmp_filter_ctx calls = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    AUTO(seccomp_release_drop) scmp_filter_ctx arguments = seccomp_init(SCMP_ACT_ALLOW);
    int result = calls && arguments ? filter_add_all(calls, SCMP_ACT_ALLOW, allowed) : -ENOMEM;
    if (result == 0)
        result = refuse_arguments(arguments);
    if (result == 0 && jail->stdin_is_memory)
        result = answer_open_of_memory(arguments);
    if (result == 0)
        result = seccomp_load(arguments);
    if (result == 0)
        result = seccomp_load(calls);
    return result < 0 ? err_set(e, result, "installing the system call filters") : 0;
}

int jail_enter(const void *context, struct err *e)
{
    const struct jail *jail = context;
    const struct keeper *k = jail->keeper;
    if (k->launcher->privileged &&
        (enter_empty_root(k, e) < 0 || become(k->lease.first_uid, e) < 0))
        return err_code(e);
    /* Without root there is no pid namespace to end QEMU together with its keeper. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != jail->keeper_pid || setsid() < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return err_sys(e, "giving up privileges");
    return restrict_files(k, e) < 0 ? err_code(e) : restrict_calls(jail, e);
}
