#include "disk/confine.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/log.h"
#include "disk/protocol.h"

/* Rights that are newer than some distributions' headers. */
#define ACCESS_REFER (UINT64_C(1) << 13)
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)

#define MAY_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define MAY_WRITE                                                                                  \
    (MAY_READ | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |                      \
     LANDLOCK_ACCESS_FS_REMOVE_FILE)

/* LeakSanitizer reads /proc, and stops the threads from a helper process, when the server exits. */
#ifdef __SANITIZE_ADDRESS__
static const bool sanitized = true;
#else
static const bool sanitized = false;
#endif

DEFINE_DROP(scmp_filter_ctx, seccomp_release)

/* A share of a remote store is a socket, which needs no rule. */
static int allow_beneath(int ruleset, int fd, uint64_t access)
{
    struct stat status;
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};
    if (fstat(fd, &status) < 0)
        return -1;
    if (!S_ISDIR(status.st_mode))
        return 0;
    return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static int restrict_files(struct err *e)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi < 0) {
        log_warning("this kernel has no Landlock, so a disk server can open any file of its user");
        return 0;
    }
    uint64_t truncate = abi >= 3 ? ACCESS_TRUNCATE : 0;
    struct landlock_ruleset_attr handled = {
        .handled_access_fs = (ACCESS_REFER - 1) | (abi >= 2 ? ACCESS_REFER : 0) | truncate};
    AUTO_FD int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    AUTO_FD int proc = sanitized ? open("/proc", O_PATH | O_CLOEXEC) : -1;
    if (ruleset < 0 || allow_beneath(ruleset, DISK_FD_OVERLAYS, MAY_WRITE | truncate) < 0 ||
        allow_beneath(ruleset, DISK_FD_PROJECT_PACKS, MAY_WRITE) < 0 ||
        allow_beneath(ruleset, DISK_FD_IMAGE_PACKS, MAY_READ) < 0 ||
        (sanitized && allow_beneath(ruleset, proc, MAY_READ) < 0) ||
        syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return err_sys(e, "applying Landlock rules");
    return 0;
}

static const int plain_calls[] = {
    /* Files. */
    SCMP_SYS(read),
    SCMP_SYS(write),
    SCMP_SYS(writev),
    SCMP_SYS(pread64),
    SCMP_SYS(pwrite64),
    SCMP_SYS(openat),
    SCMP_SYS(openat2),
    SCMP_SYS(close),
    SCMP_SYS(fstat),
    SCMP_SYS(newfstatat),
    SCMP_SYS(lseek),
    SCMP_SYS(getdents64),
    SCMP_SYS(flock),
    SCMP_SYS(ftruncate),
    SCMP_SYS(fallocate),
    SCMP_SYS(fsync),
    SCMP_SYS(fdatasync),
    SCMP_SYS(sync_file_range),
    SCMP_SYS(renameat),
    SCMP_SYS(renameat2),
    SCMP_SYS(unlinkat),
    /* The sockets that it was given. */
    SCMP_SYS(sendmsg),
    SCMP_SYS(recvmsg),
    SCMP_SYS(sendto),
    SCMP_SYS(recvfrom),
    SCMP_SYS(poll),
    SCMP_SYS(ppoll),
    /* Memory. */
    SCMP_SYS(brk),
    SCMP_SYS(munmap),
    SCMP_SYS(mremap),
    SCMP_SYS(madvise),
    /* Threads and time. */
    SCMP_SYS(futex),
    SCMP_SYS(rseq),
    SCMP_SYS(set_robust_list),
    SCMP_SYS(sched_getaffinity),
    SCMP_SYS(sched_yield),
    SCMP_SYS(rt_sigaction),
    SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(rt_sigreturn),
    SCMP_SYS(restart_syscall),
    SCMP_SYS(getpid),
    SCMP_SYS(gettid),
    SCMP_SYS(getuid),
    SCMP_SYS(getgid),
    SCMP_SYS(getrandom),
    SCMP_SYS(clock_gettime),
    SCMP_SYS(clock_nanosleep),
    SCMP_SYS(exit),
    SCMP_SYS(exit_group),
};

static const int sanitizer_calls[] = {
    SCMP_SYS(clone),       SCMP_SYS(ptrace),    SCMP_SYS(wait4),     SCMP_SYS(prctl),
    SCMP_SYS(getppid),     SCMP_SYS(open),      SCMP_SYS(getdents),  SCMP_SYS(readlink),
    SCMP_SYS(sigaltstack), SCMP_SYS(prlimit64), SCMP_SYS(getrlimit), SCMP_SYS(nanosleep),
    SCMP_SYS(pipe),        SCMP_SYS(pipe2),
};

static int allow_all(scmp_filter_ctx filter, const int *calls, size_t count)
{
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
    return result;
}

static int allow_conditionally(scmp_filter_ctx filter)
{
    const struct {
        int call;
        struct scmp_arg_cmp condition;
    } rules[] = {
        {SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0)},
        {SCMP_SYS(mprotect), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0)},
        {SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)},
        {SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid())},
        {SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_LE, F_SETFL)},
    };
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(rules) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, rules[i].call, 1, rules[i].condition);
    /* For its own thread only. */
    return result ? result
                  : seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(setpriority), 2,
                                     SCMP_A0(SCMP_CMP_EQ, 0), SCMP_A1(SCMP_CMP_EQ, 0));
}

/* Other calls fail with ENOSYS, on which the C library falls back to older ones, as for clone3. */
static int restrict_calls(struct err *e)
{
    AUTO(seccomp_release_drop) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!filter || allow_all(filter, plain_calls, COUNT_OF(plain_calls)) < 0 ||
        allow_conditionally(filter) < 0 ||
        (sanitized && allow_all(filter, sanitizer_calls, COUNT_OF(sanitizer_calls)) < 0) ||
        seccomp_load(filter) < 0)
        return err_set(e, -EPERM, "the system call filter could not be installed");
    return 0;
}

int confine(struct err *e)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return err_sys(e, "giving up privileges");
    return restrict_files(e) < 0 ? err_code(e) : restrict_calls(e);
}
