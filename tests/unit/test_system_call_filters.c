/* A container's filter and the VMMs' jails without root, each in a child that works on its own
 * files.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/units.h"
#include "runtime/container/filter.h"
#include "runtime/vm/jail.h"
#include "tests/unit/scratch.h"

/* These are newer than some distributions' headers, and the same on every architecture. */
enum { CALL_FCHMODAT2 = 452, CALL_SETXATTRAT = 463, CALL_FILE_SETATTR = 469 };

struct call {
    const char *name;
    int expected; /* an errno, or 0 */
    long number, arguments[5];
};

static void expect_outcomes(void (*confine)(void), const struct call *calls, size_t count)
{
    for (const struct call *call = calls; call < calls + count; call++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            const long *a = call->arguments;
            confine();
            long result = syscall(call->number, a[0], a[1], a[2], a[3], a[4]);
            syscall(SYS_exit_group, result < 0 ? errno : 0);
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        if (!WIFEXITED(status) || WEXITSTATUS(status) != call->expected)
            fail_msg("%s: status %#x, and not errno %d", call->name, status, call->expected);
    }
}

static void enter_container_filter(void)
{
    struct err e;
    AUTO_BUF struct buf code = {0};
    AUTO_FD int fd = filter_compile(&e);
    if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0 || file_read_fd(fd, MIB, &code, &e) < 0)
        abort();
    const struct sock_fprog program = {(unsigned short)(code.length / sizeof(struct sock_filter)),
                                       (void *)code.bytes};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        abort();
}

static void a_container_is_refused_only_new_namespaces(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    AUTO_FD int reading = ends[0], writing = ends[1];
    const struct iovec byte = {.iov_base = ends, .iov_len = 1};
    const struct call calls[] = {
        {"clone", 0, SYS_clone, {SIGCHLD}},
        {"clone of a user namespace", EPERM, SYS_clone, {CLONE_NEWUSER | SIGCHLD}},
        {"clone of several", EPERM, SYS_clone, {CLONE_NEWPID | CLONE_NEWNET | SIGCHLD}},
        {"clone3", ENOSYS, SYS_clone3, {0}},
        {"unshare of the directory", 0, SYS_unshare, {CLONE_FS}},
        {"unshare of descriptors", 0, SYS_unshare, {CLONE_FILES}},
        {"unshare of mounts too", EPERM, SYS_unshare, {CLONE_FS | CLONE_NEWNS}},
        {"unshare of users", EPERM, SYS_unshare, {CLONE_NEWUSER}},
        {"unshare of time", EPERM, SYS_unshare, {CLONE_NEWTIME}},
        {"vmsplice", 0, SYS_vmsplice, {writing, (long)&byte, 1}},
    };
    expect_outcomes(enter_container_filter, calls, COUNT_OF(calls));
    assert_int_equal(read(reading, ends, sizeof ends), 1);
}

static void enter_jail(void)
{
    static const struct launcher without_root;
    static const struct supervisor supervisor = {.launcher = &without_root};
    struct err e;
    if (qemu_jail_enter(&(struct jail){.supervisor = &supervisor, .supervisor_pid = getppid()},
                        &e) < 0)
        abort();
}

static void qemu_cannot_change_its_users_files(void **state)
{
    const struct scratch *scratch = *state;
    const long dir = scratch->fd, name = (long)"file";
    struct stat before, after;
    assert_int_equal(scratch_shell(scratch, "echo kept > file; chmod 600 file"), 0);
    assert_int_equal(fstatat(scratch->fd, "file", &before, 0), 0);
    const struct call calls[] = {
        {"open of a device", 0, SYS_openat, {AT_FDCWD, (long)"/dev/null", O_RDWR}},
        {"open that only truncates", EPERM, SYS_openat, {dir, name, O_ACCMODE | O_TRUNC}},
        {"open for ioctl", EPERM, SYS_openat, {dir, name, O_ACCMODE}},
        {"open to read and truncate", EPERM, SYS_openat, {dir, name, O_RDONLY | O_TRUNC}},
        {"open to create", EPERM, SYS_openat, {dir, (long)"new", O_CREAT, 0600}},
        {"openat2", ENOSYS, SYS_openat2, {0}},
        {"fchmodat", ENOSYS, SYS_fchmodat, {dir, name, 0666}},
        {"fchmodat2", ENOSYS, CALL_FCHMODAT2, {dir, name, 0666}},
        {"setxattrat", ENOSYS, CALL_SETXATTRAT, {dir, name}},
        {"file_setattr", ENOSYS, CALL_FILE_SETATTR, {dir, name}},
        {"unlinkat", ENOSYS, SYS_unlinkat, {dir, name}},
    };
    expect_outcomes(enter_jail, calls, COUNT_OF(calls));
    assert_int_equal(fstatat(scratch->fd, "file", &after, 0), 0);
    assert_int_equal(after.st_size, before.st_size);
    assert_int_equal(after.st_mode, before.st_mode);
}

static void qemu_cannot_reach_its_users_processes(void **state)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    AUTO_FD int ours = ends[0], theirs = ends[1];
    const pid_t us = getpid();
    const struct f_owner_ex owner = {F_OWNER_PID, us};
    struct rlimit limit;
    const struct call calls[] = {
        {"kill", ENOSYS, SYS_kill, {us, 0}},
        {"tgkill", EPERM, SYS_tgkill, {us, us, 0}},
        {"its own limits", 0, SYS_prlimit64, {0, RLIMIT_CPU, 0, (long)&limit}},
        {"another's limits", EPERM, SYS_prlimit64, {us, RLIMIT_CPU, 0, (long)&limit}},
        {"F_SETOWN", EPERM, SYS_fcntl, {ours, F_SETOWN, us}},
        {"F_SETOWN with high bits", EPERM, SYS_fcntl, {ours, F_SETOWN | 1L << 32, us}},
        {"F_SETOWN_EX", EPERM, SYS_fcntl, {ours, F_SETOWN_EX, (long)&owner}},
        {"FIOSETOWN", EPERM, SYS_ioctl, {theirs, FIOSETOWN, (long)&us}},
        {"outliving its supervisor", EPERM, SYS_prctl, {PR_SET_PDEATHSIG, 0}},
        /* A datagram socket can send to any address, even if it was made as one of a pair. */
        {"socketpair", ENOSYS, SYS_socketpair, {AF_UNIX, SOCK_DGRAM, 0, (long)ends}},
    };
    expect_outcomes(enter_jail, calls, COUNT_OF(calls));
}

static void enter_firecrackers_filter(void)
{
    struct err e;
    if (firecracker_jail_restrict_calls(&e) < 0)
        abort();
}

static void firecracker_can_only_listen_and_cannot_replace_its_files(void **state)
{
    const struct call calls[] = {
        {"a stream socket", 0, SYS_socket, {AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC}},
        {"a datagram socket", ENOSYS, SYS_socket, {AF_UNIX, SOCK_DGRAM}},
        {"a TCP socket", ENOSYS, SYS_socket, {AF_INET, SOCK_STREAM}},
        {"a netlink socket", ENOSYS, SYS_socket, {AF_NETLINK, SOCK_RAW}},
        {"connect", ENOSYS, SYS_connect, {-1}},
        {"unlinkat", ENOSYS, SYS_unlinkat, {-1}},
        {"renameat2", ENOSYS, SYS_renameat2, {-1}},
        {"symlinkat", ENOSYS, SYS_symlinkat, {0}},
        {"a new process", ENOSYS, SYS_clone, {SIGCHLD}},
        {"unshare", ENOSYS, SYS_unshare, {CLONE_NEWUSER}},
        {"io_uring_setup", ENOSYS, SYS_io_uring_setup, {0}},
        {"outliving the supervisor", EPERM, SYS_prctl, {PR_SET_PDEATHSIG, 0}},
    };
    expect_outcomes(enter_firecrackers_filter, calls, COUNT_OF(calls));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_container_is_refused_only_new_namespaces),
        scratch_test(qemu_cannot_change_its_users_files),
        cmocka_unit_test(qemu_cannot_reach_its_users_processes),
        cmocka_unit_test(firecracker_can_only_listen_and_cannot_replace_its_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
