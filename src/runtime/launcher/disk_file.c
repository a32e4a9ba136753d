#include "runtime/launcher/disk_file.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "disk/served_file.h"

#define MOUNT_POINT_PREFIX "mount"
#define HELPER_TIMEOUT_MS MINUTE_MS

int mount_detached(const char *type, const char *const *options, unsigned attributes, struct err *e)
{
    AUTO_FD int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0)
        return err_sys(e, "asking the kernel for %s", type);
    for (; options[0]; options += 2) {
        if (fsconfig(context, options[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options[0],
                     options[1], 0) < 0)
            return err_sys(e, "setting the %s option %s", type, options[0]);
    }
    int mount = fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
    if (mount == 0)
        mount = fsmount(context, FSMOUNT_CLOEXEC, attributes);
    return mount < 0 ? err_sys(e, "mounting %s", type) : mount;
}

static int mount_as_root(const struct launcher *launcher, int *mount_fd, int *fuse_fd,
                         struct err *e)
{
    char fd[16], uid[16], gid[16];
    AUTO_FD int fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fuse < 0)
        return err_sys(e, "opening /dev/fuse");
    TEXT_FORMAT(fd, "%d", fuse);
    TEXT_FORMAT(uid, "%u", launcher->setup.daemon_uid);
    TEXT_FORMAT(gid, "%u", launcher->setup.daemon_gid);
    /* allow_other admits the loop driver and a VMM. Nobody else can get hold of the mount. */
    const char *const options[] = {"source",      "firsthand", "fd", fd,         "rootmode",
                                   "40700",       "user_id",   uid,  "group_id", gid,
                                   "allow_other", NULL,        NULL};
    *mount_fd = mount_detached("fuse", options,
                               MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, e);
    if (*mount_fd < 0)
        return *mount_fd;
    *fuse_fd = fd_take(&fuse);
    return 0;
}

/* Both helpers are set-uid, take only a path, and check for themselves what our user may do. */
static int run_helper(const char *program, const char *option, int dir_fd, const char *name,
                      int socket, struct err *e)
{
    char link[32], directory[PATH_MAX] = "", path[PATH_MAX];
    TEXT_FORMAT(link, "/proc/self/fd/%d", dir_fd);
    if (readlink(link, directory, sizeof directory - 1) < 0)
        return err_sys(e, "finding the data directory");
    if (!TEXT_FORMAT(path, "%s/%s", directory, name))
        return err_set(e, -ENAMETOOLONG, "the data directory's path is too long");
    const int fds[] = {-1, -1, STDERR_FILENO, socket};
    struct process_spec spec = {
        .argv = (const char *const[]){program, option, "--", path, NULL},
        .env = (const char *const[]){"_FUSE_COMMFD=3", NULL},
        .fds = fds,
        .fd_count = COUNT_OF(fds),
    };
    int status = process_run(&spec, clock_steady_ms() + HELPER_TIMEOUT_MS, e);
    return status > 0 ? err_set(e, -EPERM, "%s %s failed on %s", program, option, path) : status;
}

/* A mount point is a directory, unless it was left by a release that mounted on files. */
static bool try_removing(int dir_fd, const char *name)
{
    return unlinkat(dir_fd, name, 0) == 0 ||
           (errno == EISDIR && unlinkat(dir_fd, name, AT_REMOVEDIR) == 0) || errno == ENOENT;
}

static int remove_mount_point(void *context, int dir_fd, const char *name, struct err *e)
{
    if (!text_after(name, MOUNT_POINT_PREFIX "_") || try_removing(dir_fd, name))
        return 0;
    /* umount asks the kernel whose FUSE mount it is. fusermount3 -u fails without /etc/mtab. */
    if (run_helper("umount", "--lazy", dir_fd, name, -1, e) < 0)
        return err_code(e);
    return try_removing(dir_fd, name) ? 0 : err_sys(e, "removing %s", name);
}

static int attach_as_user(int dir_fd, const char *name, int *mount_fd, int *fuse_fd, struct err *e)
{
    int ends[2];
    if (message_pair(ends, e) < 0)
        return err_code(e);
    AUTO_FD int ours = ends[0], theirs = ends[1];
    if (run_helper("fusermount3", "-ofsname=firsthand,noexec", dir_fd, name, theirs, e) < 0)
        return err_code(e);
    fd_drop(&theirs);
    char byte;
    AUTO(message_fds_close) struct message_fds received = {0};
    if (message_receive(ours, &byte, sizeof byte, &received, e) < 0 || received.count != 1)
        return err_set(e, -EPROTO, "fusermount3 gave no connection");
    *mount_fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (*mount_fd < 0)
        return err_sys(e, "holding a FUSE mount");
    *fuse_fd = fd_take(&received.fd[0]);
    return 0;
}

static int mount_as_user(int dir_fd, int *mount_fd, int *fuse_fd, struct err *e)
{
    char name[ID_SIZE];
    id_mint(name, MOUNT_POINT_PREFIX);
    if (mkdirat(dir_fd, name, 0700) < 0)
        return err_sys(e, "making a mount point");
    struct err later;
    int result = attach_as_user(dir_fd, name, mount_fd, fuse_fd, e);
    int removed = remove_mount_point(NULL, dir_fd, name, result < 0 ? &later : e);
    return result < 0 ? result : removed;
}

int disk_file_mount(const struct launcher *launcher, int *mount_fd, int *fuse_fd, struct err *e)
{
    return launcher->privileged ? mount_as_root(launcher, mount_fd, fuse_fd, e)
                                : mount_as_user(launcher->runtime_dir_fd, mount_fd, fuse_fd, e);
}

int disk_file_open(int mount_fd, struct err *e)
{
    /* The disk server says what the file is, so it must not lead us elsewhere with a link. */
    int fd = openat(mount_fd, SERVED_FILE_NAME, O_RDWR | O_DIRECT | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? err_sys(e, "opening the disk") : fd;
}

int disk_file_sweep(const struct launcher *launcher, struct err *e)
{
    return dir_each(launcher->runtime_dir_fd, remove_mount_point, NULL, e);
}
