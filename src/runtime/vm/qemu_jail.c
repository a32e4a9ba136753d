/* qemu_jail.c: qemu_jail_enter of jail.h. */
#include "runtime/vm/jail.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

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

static size_t device_count(const struct supervisor *s)
{
    return COUNT_OF(devices) - !s->launcher->setup.kvm;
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

static int enter_empty_root(const struct jail *jail, struct err *e)
{
    if (unshare(CLONE_NEWNET) < 0)
        return err_sys(e, "making a network namespace");
    if (jail_begin_root(MS_NOEXEC, "mode=755,size=64k", e) < 0)
        return err_code(e);
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (bind_read_only(libraries[i], e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; i < device_count(jail->supervisor); i++) {
        if (jail_add_device(jail, devices[i], e) < 0)
            return err_code(e);
    }
    return jail_finish_root(e);
}

static int restrict_files(const struct supervisor *s, struct err *e)
{
    struct file_rule rules[COUNT_OF(libraries) + COUNT_OF(devices)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        rules[count++] =
            (struct file_rule){FILES_READ | LANDLOCK_ACCESS_FS_EXECUTE, .path = libraries[i]};
    for (size_t i = 0; i < device_count(s); i++)
        rules[count++] = (struct file_rule){
            LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE, .path = devices[i]};
    return jail_restrict_files(rules, count, e);
}

static void refuse_arguments(struct call_filter *filter)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    /* Landlock checks no right for an open that asks neither to read nor to write. */
    call_filter_add_if(filter, refuse, openat, ARGUMENT_HAS(2, O_ACCMODE, O_ACCMODE));
    call_filter_add_if(filter, refuse, openat, ARGUMENT_HAS(2, O_TRUNC, O_TRUNC));
    call_filter_add_if(filter, refuse, openat, ARGUMENT_HAS(2, O_CREAT, O_CREAT));
    jail_refuse_other_processes(filter);
    /* QEMU would catch these and exit with 0, which looks like a guest that powered off. */
    call_filter_add_if(filter, refuse, rt_sigaction, ARGUMENT_IS(0, SIGHUP));
    call_filter_add_if(filter, refuse, rt_sigaction, ARGUMENT_IS(0, SIGINT));
    call_filter_add_if(filter, refuse, rt_sigaction, ARGUMENT_IS(0, SIGTERM));
}

/*
 * QEMU opens its memory file for writing even when it maps it privately, and a QEMU that could
 * write to a saved VM could change every other that is resumed from it. That is the only open it
 * makes with just O_RDWR. The filter returns 0 for it: the file as the daemon opened it, on stdin.
 */
static void redirect_open_of_memory(struct call_filter *filter)
{
    call_filter_add_if(filter, SCMP_ACT_ERRNO(STDIN_FILENO), openat, ARGUMENT_IS(2, O_RDWR));
}

/*
 * To give a guest's free pages back, QEMU first punches a hole in the memory's file, and drops its
 * own copy of them only if that succeeds. The file is shared and read-only, so the filter says yes.
 */
static void pretend_to_punch_holes(struct call_filter *filter)
{
    call_filter_add_if(filter, SCMP_ACT_ERRNO(0), fallocate, ARGUMENT_IS(0, STDIN_FILENO));
}

/* With this advice, each fault on a snapshot's memory would fetch and check 4 MiB around it. */
static void refuse_huge_pages(struct call_filter *filter)
{
    call_filter_add_if(filter, SCMP_ACT_ERRNO(EINVAL), madvise, ARGUMENT_IS(2, MADV_HUGEPAGE));
}

/* Two filters are needed: within one, allowing a call overrides all rules on its arguments. */
static int restrict_calls(const struct jail *jail, struct err *e)
{
    AUTO_CALL_FILTER struct call_filter calls = call_filter_new(SCMP_ACT_ERRNO(ENOSYS));
    AUTO_CALL_FILTER struct call_filter arguments = call_filter_new(SCMP_ACT_ALLOW);
    call_filter_add(&calls, SCMP_ACT_ALLOW, allowed);
    refuse_arguments(&arguments);
    if (jail->mode != START_COLD)
        redirect_open_of_memory(&arguments);
    if (jail->mode >= START_RESUMED)
        pretend_to_punch_holes(&arguments);
    if (jail->mode == START_RESTORED)
        refuse_huge_pages(&arguments);
    return call_filter_load(&arguments, e) < 0 ? err_code(e) : call_filter_load(&calls, e);
}

int qemu_jail_enter(const void *context, struct err *e)
{
    const struct jail *jail = context;
    const struct supervisor *s = jail->supervisor;
    if ((s->launcher->privileged && enter_empty_root(jail, e) < 0) ||
        jail_drop_privileges(jail, e) < 0)
        return err_code(e);
    return restrict_files(s, e) < 0 ? err_code(e) : restrict_calls(jail, e);
}
