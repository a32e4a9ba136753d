#include "runtime/container/filter.h"

#include <linux/netlink.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "base/account.h"
#include "base/confine.h"

/* Whatever is not named here fails with ENOSYS, on which programs fall back to older calls. */
static const char *const allowed[] = {
    /* files */
    "access cachestat chdir chmod chroot close close_range copy_file_range creat dup dup2 "
    "dup3 faccessat faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 "
    "fcntl fdatasync flock fstat fstatfs fsync ftruncate futimesat getcwd getdents "
    "getdents64 ioctl link linkat lseek lstat mkdir mkdirat mknod mknodat newfstatat open "
    "openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead "
    "readlink readlinkat readv rename renameat renameat2 rmdir sendfile splice stat statfs statx "
    "symlink symlinkat sync_file_range syncfs tee truncate umask unlink unlinkat utime "
    "utimensat utimes vmsplice write writev",
    "fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr "
    "lremovexattr lsetxattr removexattr setxattr",
    /* waiting */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex futex_requeue futex_wait futex_waitv futex_wake inotify_add_watch inotify_init "
    "inotify_init1 inotify_rm_watch io_cancel io_destroy io_getevents io_pgetevents io_setup "
    "io_submit pause poll ppoll pselect6 select",
    /* memory */
    "brk get_mempolicy madvise map_shadow_stack membarrier memfd_create mincore mlock mlock2 "
    "mlockall mmap mprotect mremap mseal msync munlock munlockall munmap pkey_alloc pkey_free "
    "pkey_mprotect",
    /* processes */
    "arch_prctl execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp getpid "
    "getppid getpriority getrandom getrlimit getrusage getsid gettid ioprio_get ioprio_set "
    "personality pidfd_open prctl prlimit64 process_vm_readv process_vm_writev ptrace "
    "restart_syscall rseq set_robust_list set_tid_address setpgid setpriority setrlimit setsid "
    "times uname vfork wait4 waitid",
    "sched_get_priority_max sched_get_priority_min sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam "
    "sched_setscheduler sched_yield",
    /* identity, and confining oneself further */
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid landlock_add_rule "
    "landlock_create_ruleset landlock_restrict_self seccomp setfsgid setfsuid setgid setgroups "
    "setregid setresgid setresuid setreuid setuid",
    /* signals and time */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep "
    "pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn "
    "rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 "
    "tgkill time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime tkill",
    /* sockets and other communication */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown",
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv "
    "msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget",
};

/* These fail with EPERM instead, so that the tools that use them say what is wrong. */
static const char forbidden[] =
    "acct adjtimex bpf clock_adjtime clock_settime delete_module finit_module init_module "
    "kexec_file_load kexec_load mount perf_event_open pivot_root reboot setdomainname sethostname "
    "setns settimeofday swapoff swapon syslog umount2";

#define NEW_NAMESPACES                                                                             \
    (CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER |  \
     CLONE_NEWUTS)

/* Other families lead to rarely used kernel code, and vsock leads out of the network namespace. */
static void add_sockets(struct call_filter *filter)
{
    call_filter_add_if(filter, SCMP_ACT_ALLOW, socketpair, SCMP_A0(SCMP_CMP_EQ, AF_UNIX, 0));
    for (unsigned family = 0; family < AF_MAX; family++) {
        bool usual = family == AF_UNIX || family == AF_INET || family == AF_INET6;
        if (family != AF_NETLINK)
            call_filter_add_if(filter, usual ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EAFNOSUPPORT),
                               socket, SCMP_A0(SCMP_CMP_EQ, family, 0));
    }
    for (unsigned protocol = 0; protocol < MAX_LINKS; protocol++) {
        bool usual = protocol == NETLINK_ROUTE || protocol == NETLINK_SOCK_DIAG;
        call_filter_add_if(filter, usual ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPROTONOSUPPORT), socket,
                           SCMP_A0(SCMP_CMP_EQ, AF_NETLINK, 0), SCMP_A2(SCMP_CMP_EQ, protocol, 0));
    }
}

/*
 * clone and unshare may do anything but make a namespace. For clone, the bit of a time namespace is
 * part of the exit signal. clone3 is not allowed, because a filter cannot see its flags.
 */
static void add_namespaces(struct call_filter *filter, int call, uint32_t namespaces)
{
    struct scmp_arg_cmp flags[2] = {SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces, 0)};
    call_filter_add_rule(filter, SCMP_ACT_ALLOW, call, flags);
    for (uint32_t flag = 1; flag != 0; flag <<= 1) {
        flags[0] = SCMP_A0(SCMP_CMP_MASKED_EQ, flag, flag);
        if (namespaces & flag)
            call_filter_add_rule(filter, SCMP_ACT_ERRNO(EPERM), call, flags);
    }
}

static void add_chown(struct call_filter *filter, int call, unsigned uid_at)
{
    const struct scmp_arg_cmp low_uid = SCMP_CMP(uid_at, SCMP_CMP_LE, ACCOUNT_MAX_ID, 0);
    const struct scmp_arg_cmp low_gid = SCMP_CMP(uid_at + 1, SCMP_CMP_LE, ACCOUNT_MAX_ID, 0);
    const struct scmp_arg_cmp high_uid = SCMP_CMP(uid_at, SCMP_CMP_GT, ACCOUNT_MAX_ID, 0);
    const struct scmp_arg_cmp high_gid = SCMP_CMP(uid_at + 1, SCMP_CMP_GT, ACCOUNT_MAX_ID, 0);
    const struct scmp_arg_cmp rules[][3] = {{low_uid, low_gid}, {low_uid, high_gid}, {high_uid}};
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        call_filter_add_rule(filter, i == 0 ? SCMP_ACT_ALLOW : SCMP_ACT_NOTIFY, call, rules[i]);
}

/*
 * agent/intercept.h says why the agent answers these. All but sync would be safe to allow. The C
 * library names a thread when it asks for the affinity of each new one, which must not be slow.
 */
static void add_intercepted(struct call_filter *filter)
{
    call_filter_add(filter, SCMP_ACT_NOTIFY, "sync sysinfo");
    call_filter_add_if(filter, SCMP_ACT_NOTIFY, sched_getaffinity, SCMP_A0(SCMP_CMP_EQ, 0, 0));
    call_filter_add_if(filter, SCMP_ACT_ALLOW, sched_getaffinity, SCMP_A0(SCMP_CMP_NE, 0, 0));
    add_chown(filter, SCMP_SYS(chown), 1);
    add_chown(filter, SCMP_SYS(lchown), 1);
    add_chown(filter, SCMP_SYS(fchown), 1);
    add_chown(filter, SCMP_SYS(fchownat), 2);
}

int filter_compile(struct err *e)
{
    enum { BINARY_TREE = 2 };
    AUTO_CALL_FILTER struct call_filter filter = call_filter_new(SCMP_ACT_ERRNO(ENOSYS));
    call_filter_set(&filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE);
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        call_filter_add(&filter, SCMP_ACT_ALLOW, allowed[i]);
    call_filter_add(&filter, SCMP_ACT_ERRNO(EPERM), forbidden);
    add_intercepted(&filter);
    add_namespaces(&filter, SCMP_SYS(clone), NEW_NAMESPACES);
    add_namespaces(&filter, SCMP_SYS(unshare), NEW_NAMESPACES | CLONE_NEWTIME);
    add_sockets(&filter);
    return call_filter_export(&filter, e);
}
