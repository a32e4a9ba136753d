#include "agent/fold_owner.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/account.h"
#include "base/text.h"

#define UNCHANGED UINT32_MAX

/* Each of the four calls, as fchownat would make it. */
struct chown_call {
    int dir_fd, flags;
    uint64_t path_address; /* 0 for none */
    uint32_t uid, gid;
};

static struct chown_call decode(const struct seccomp_notif *call)
{
    const __u64 *args = call->data.args;
    if (call->data.nr == SYS_fchownat)
        return (struct chown_call){(int)args[0], (int)args[4], args[1], (uint32_t)args[2],
                                   (uint32_t)args[3]};
    struct chown_call decoded = {AT_FDCWD, 0, args[0], (uint32_t)args[1], (uint32_t)args[2]};
    if (call->data.nr == SYS_fchown)
        decoded = (struct chown_call){(int)args[0], AT_EMPTY_PATH, 0, decoded.uid, decoded.gid};
#ifdef SYS_lchown
    if (call->data.nr == SYS_lchown)
        decoded.flags = AT_SYMLINK_NOFOLLOW;
#endif
    return decoded;
}

static uint32_t fold(uint32_t id)
{
    return id == UNCHANGED ? id : account_fold_id(id);
}

bool fold_owner_is_needed(const struct seccomp_notif *call)
{
    struct chown_call decoded = decode(call);
    return fold(decoded.uid) != decoded.uid || fold(decoded.gid) != decoded.gid;
}

static bool may_give_files_away(pid_t pid)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, pid};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_CHOWN));
}

/* A read is cut short only between two pieces, so the path is read a page at a time. */
static bool read_path(pid_t pid, uint64_t address, char out[static PATH_MAX])
{
    size_t first = PATH_MAX - address % PATH_MAX;
    struct iovec ours = {out, PATH_MAX};
    struct iovec theirs[] = {{(void *)(uintptr_t)address, first},
                             {(void *)(uintptr_t)(address + first), PATH_MAX - first}};
    ssize_t count = process_vm_readv(pid, &ours, 1, theirs, COUNT_OF(theirs), 0);
    return count > 0 && memchr(out, '\0', (size_t)count);
}

/* Returns the file as the caller would find it, or -1 and errno. Its /proc/self is not ours. */
static int open_target(pid_t pid, const struct chown_call *call, const char *path)
{
    char start[64];
    if (*path == '/' || call->dir_fd == AT_FDCWD)
        TEXT_FORMAT(start, "/proc/%d/%s", pid, *path == '/' ? "root" : "cwd");
    else
        TEXT_FORMAT(start, "/proc/%d/fd/%d", pid, call->dir_fd);
    AUTO_FD int start_fd = open(start, O_PATH | O_CLOEXEC);
    if (start_fd < 0 || (!*path && (call->flags & AT_EMPTY_PATH)))
        return fd_take(&start_fd);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC |
                                    (call->flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0),
                           .resolve = RESOLVE_NO_MAGICLINKS | (*path == '/' ? RESOLVE_IN_ROOT : 0)};
    return (int)syscall(SYS_openat2, start_fd, path, &how, sizeof how);
}

/* Each process is told once on its standard error, unless that is a file, which we would garble. */
static void warn(pid_t pid, uint32_t id)
{
    static pid_t last_warned;
    char path[64];
    struct stat about;
    TEXT_FORMAT(path, "/proc/%d/fd/2", pid);
    if (pid == last_warned || stat(path, &about) < 0 || S_ISREG(about.st_mode))
        return;
    last_warned = pid;
    AUTO_FD int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "firsthand: warning: a container has no id above %u, so %u is folded to %u\n",
                ACCOUNT_MAX_ID, id, fold(id));
}

long fold_owner(const struct seccomp_notif *call)
{
    pid_t pid = (pid_t)call->pid;
    struct chown_call decoded = decode(call);
    char path[PATH_MAX] = "";
    if (!may_give_files_away(pid))
        return -EPERM;
    if (decoded.path_address && !read_path(pid, decoded.path_address, path))
        return -EFAULT;
    AUTO_FD int fd = open_target(pid, &decoded, path);
    if (fd < 0 || fchownat(fd, "", fold(decoded.uid), fold(decoded.gid), AT_EMPTY_PATH) < 0)
        return -errno;
    warn(pid, fold(decoded.uid) != decoded.uid ? decoded.uid : decoded.gid);
    return 0;
}
