#include "runtime/launcher/jail.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/landlock.h>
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

/* QEMU's own filter leaves these, with which it could reach its user's sockets, files or processes.
 */
static const char forbidden[] =
    "add_key bind bpf chmod chown connect fchmod fchmodat fchown fchownat fremovexattr fsetxattr "
    "futimesat io_uring_setup keyctl kill lchown lremovexattr lsetxattr perf_event_open pidfd_open "
    "process_vm_readv process_vm_writev ptrace removexattr request_key rt_sigqueueinfo "
    "rt_tgsigqueueinfo setxattr socket tkill truncate userfaultfd utime utimensat utimes";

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

/*
 * QEMU opens its memory file for writing even when it maps it privately, and a QEMU that could
 * write to a saved VM could change every other that is resumed from it. That is the only open it
 * makes with just O_RDWR. We answer it with 0: the file as the daemon opened it, on stdin.
 */
static int restrict_calls(const struct jail *jail, struct err *e)
{
    AUTO(seccomp_release_drop) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = filter ? filter_add_all(filter, SCMP_ACT_ERRNO(EPERM), forbidden) : -ENOMEM;
    if (result == 0)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(tgkill), 1,
                                  SCMP_A0(SCMP_CMP_NE, (scmp_datum_t)getpid(), 0));
    /* QEMU would catch these and exit with 0, which looks like a guest that powered itself off. */
    static const int fatal[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(fatal) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(rt_sigaction), 1,
                                  SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)fatal[i], 0));
    if (result == 0 && jail->stdin_is_memory)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(STDIN_FILENO), SCMP_SYS(openat), 1,
                                  SCMP_A2(SCMP_CMP_MASKED_EQ, UINT32_MAX, O_RDWR));
    if (result == 0)
        result = seccomp_load(filter);
    return result < 0 ? err_set(e, result, "installing the system call filter") : 0;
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
