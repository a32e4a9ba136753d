#include "disk/confine.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/confine.h"
#include "base/log.h"
#include "disk/protocol.h"

#define FILES_WRITE                                                                                \
    (FILES_READ | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |                    \
     LANDLOCK_ACCESS_FS_REMOVE_FILE)

/* LeakSanitizer reads /proc, and stops the threads from a helper process, when the server exits. */
#ifdef __SANITIZE_ADDRESS__
static const bool sanitized = true;
#else
static const bool sanitized = false;
#endif

static const char allowed[] =
    /* files */
    "read write writev pread64 pwrite64 openat openat2 close fstat newfstatat lseek getdents64 "
    "flock ftruncate fallocate fsync fdatasync sync_file_range renameat renameat2 unlinkat "
    /* the sockets that it was given */
    "sendmsg recvmsg sendto recvfrom poll ppoll "
    /* memory */
    "brk munmap mremap madvise "
    /* threads and time */
    "futex rseq set_robust_list sched_getaffinity sched_yield rt_sigaction rt_sigprocmask "
    "rt_sigreturn restart_syscall getpid gettid getuid getgid getrandom clock_gettime "
    "clock_nanosleep exit exit_group";

static const char allowed_if_sanitized[] =
    "clone ptrace wait4 prctl getppid open getdents readlink sigaltstack prlimit64 getrlimit "
    "nanosleep pipe pipe2";

static int restrict_files(struct err *e)
{
    const struct file_rule rules[] = {
        {FILES_WRITE | FILES_TRUNCATE, .fd = DISK_FD_OVERLAYS},
        {FILES_WRITE, .fd = DISK_FD_PROJECT_PACKS},
        {FILES_READ, .fd = DISK_FD_IMAGE_PACKS},
        {sanitized ? FILES_READ : 0, .path = "/proc"},
    };
    if (landlock_version() >= 0)
        return confine_files(FILES_FIRST_VERSION | FILES_REFER | FILES_TRUNCATE, rules,
                             COUNT_OF(rules), e);
    log_warning("this kernel has no Landlock, so a disk server can open any file of its user");
    return 0;
}

/* Other calls fail with ENOSYS, on which the C library falls back to older ones, as for clone3. */
static int restrict_calls(struct err *e)
{
    const uint32_t allow = SCMP_ACT_ALLOW;
    AUTO_CALL_FILTER struct call_filter filter = call_filter_new(SCMP_ACT_ERRNO(ENOSYS));
    call_filter_add(&filter, allow, allowed);
    call_filter_add_if(&filter, allow, mmap, SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    call_filter_add_if(&filter, allow, mprotect, SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    call_filter_add_if(&filter, allow, clone,
                       SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
    call_filter_add_if(&filter, allow, tgkill, SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid()));
    call_filter_add_if(&filter, allow, fcntl, SCMP_A1(SCMP_CMP_LE, F_SETFL));
    /* A thread may set only its own priority. */
    call_filter_add_if(&filter, allow, setpriority, SCMP_A0(SCMP_CMP_EQ, 0),
                       SCMP_A1(SCMP_CMP_EQ, 0));
    if (sanitized)
        call_filter_add(&filter, allow, allowed_if_sanitized);
    return call_filter_load(&filter, e);
}

int disk_confine(struct err *e)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return err_sys(e, "giving up privileges");
    return restrict_files(e) < 0 ? err_code(e) : restrict_calls(e);
}
