/* firecracker_jail.c: firecracker_jail_enter of jail.h. */
#include "runtime/vm/jail.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/units.h"

/* Firecracker keeps up to 1,023 vsock connections, of which the daemon makes one at a time. */
#define MAX_OPEN_FILES 512
#define FILES_USE (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE)

/* The last is only for a VM with a network. */
static const char *const devices[] = {"/dev/kvm", "/dev/urandom", "/dev/net/tun"};

/*
 * Firecracker's own filters are narrower, but begin only once it has read a VM's state, which a
 * tenant may have shaped. None of these calls can connect a socket, or remove, rename or link a
 * file.
 */
static const char allowed[] =
    /* files, and its two listening sockets */
    "close fcntl fdatasync fstat fsync ftruncate ioctl lseek newfstatat open openat pread64 "
    "pwrite64 read readv stat statx write writev "
    "accept4 bind listen recvfrom recvmsg sendmsg sendto shutdown "
    /* waiting */
    "clock_gettime clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 futex "
    "nanosleep poll restart_syscall sched_yield timerfd_create timerfd_settime "
    /* memory */
    "brk madvise memfd_create mmap mprotect mremap munmap "
    /* its own threads and signals */
    "arch_prctl dup dup2 execve exit exit_group getpid getrandom getrlimit gettid prctl prlimit64 "
    "rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity seccomp set_tid_address "
    "sigaltstack tgkill tkill uname";

static size_t device_count(const struct jail *jail)
{
    return COUNT_OF(devices) - !jail->supervisor->shape.network;
}

/* With a copy of its own, no two VMs share the pages of the program, or their place in a cache. */
static int copy_program(struct err *e)
{
    AUTO_FD int copy = open(&JAIL_PROGRAM[1], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
    ssize_t count = copy;
    while (copy >= 0 && (count = sendfile(copy, JAIL_FD_PROGRAM, NULL, GIB)) > 0)
        continue;
    return count < 0 ? err_sys(e, "copying Firecracker") : 0;
}

/* Firecracker finds its tap by name, and so has to be in the tap's namespace. */
static int enter_empty_root(const struct jail *jail, struct err *e)
{
    const char *dir = &FIRECRACKER_DIR[1];
    if ((jail->supervisor->shape.network ? setns(JAIL_FD_NETWORK, CLONE_NEWNET)
                                         : unshare(CLONE_NEWNET)) < 0)
        return err_sys(e, "entering a network namespace");
    if (jail_begin_root(0, "mode=755,size=256m,huge=never", e) < 0 || copy_program(e) < 0)
        return err_code(e);
    if (mkdir("dev/net", 0755) < 0 || mkdir(dir, 0755) < 0 ||
        move_mount(JAIL_FD_DIR, "", AT_FDCWD, dir, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return err_sys(e, "attaching " FIRECRACKER_DIR);
    for (size_t i = 0; i < device_count(jail); i++) {
        if (jail_add_device(jail, devices[i], e) < 0)
            return err_code(e);
    }
    if (mount(NULL, ".", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID, NULL) < 0)
        return err_sys(e, "making the root read-only");
    closefrom(FIRECRACKER_FD_COUNT);
    return jail_finish_root(e);
}

/* The limit on a file's size holds for the disks too. */
static int limit_resources(const struct machine_shape *shape, struct err *e)
{
    rlim_t largest = shape->memory_mb * MIB;
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++)
        largest = MAX(largest, shape->disk_sizes[i]);
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){largest, largest}) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_OPEN_FILES, MAX_OPEN_FILES}) < 0)
        return err_sys(e, "limiting Firecracker");
    return 0;
}

static int restrict_files(const struct jail *jail, struct err *e)
{
    char paths[FIRECRACKER_FD_COUNT][32];
    struct file_rule rules[2 + COUNT_OF(devices) + FIRECRACKER_FD_COUNT] = {
        {LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE, .path = JAIL_PROGRAM},
        {FILES_USE | LANDLOCK_ACCESS_FS_MAKE_SOCK, .path = FIRECRACKER_DIR}};
    size_t count = 2;
    for (size_t i = 0; i < device_count(jail); i++)
        rules[count++] = (struct file_rule){FILES_USE, .path = devices[i]};
    for (int fd = FIRECRACKER_FD_KERNEL; fd < FIRECRACKER_FD_COUNT; fd++) {
        TEXT_FORMAT(paths[fd], FIRECRACKER_FD_PATH, fd);
        rules[count++] =
            (struct file_rule){fd < FIRECRACKER_FD_DISKS ? LANDLOCK_ACCESS_FS_READ_FILE : FILES_USE,
                               .path = paths[fd]};
    }
    return jail_restrict_files(rules, count, e);
}

/* Two filters are needed: within one, allowing a call overrides all rules on its arguments. */
int firecracker_jail_restrict_calls(struct err *e)
{
    enum { SOCKET_KIND = 0xf };
    AUTO_CALL_FILTER struct call_filter calls = call_filter_new(SCMP_ACT_ERRNO(ENOSYS));
    AUTO_CALL_FILTER struct call_filter arguments = call_filter_new(SCMP_ACT_ALLOW);
    call_filter_add(&calls, SCMP_ACT_ALLOW, allowed);
    /* It shares the gateway's namespace, where any other socket would be outside the firewall. */
    call_filter_add_if(&calls, SCMP_ACT_ALLOW, socket, ARGUMENT_IS(0, AF_UNIX),
                       ARGUMENT_HAS(1, SOCKET_KIND, SOCK_STREAM));
    call_filter_add_if(&calls, SCMP_ACT_ALLOW, clone, ARGUMENT_HAS(0, CLONE_THREAD, CLONE_THREAD));
    jail_refuse_other_processes(&arguments);
    return call_filter_load(&arguments, e) < 0 ? err_code(e) : call_filter_load(&calls, e);
}

int firecracker_jail_enter(const void *context, struct err *e)
{
    const struct jail *jail = context;
    if (enter_empty_root(jail, e) < 0 || limit_resources(&jail->supervisor->shape, e) < 0 ||
        restrict_files(jail, e) < 0 || jail_drop_privileges(jail, e) < 0)
        return err_code(e);
    /* The daemon, which is another user, connects to its sockets. Nobody else can find them. */
    umask(0);
    return firecracker_jail_restrict_calls(e);
}
