/* boot_run.c: gives /run, which is in memory, what the image has in its own /run. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/boot_steps.h"
#include "agent/files.h"
#include "agent/tree.h"
#include "base/file.h"

struct run_copy {
    int to_fd;
    unsigned depth;
};

static int copy_entry(void *context, int from_fd, const char *name, struct err *e);

static int copy_children(int from_fd, int to_fd, unsigned depth, struct err *e)
{
    if (from_fd < 0 || to_fd < 0)
        return err_sys(e, "entering a directory");
    if (depth > TREE_MAX_DEPTH)
        return err_set(e, -ELOOP, "it is over %d directories deep", TREE_MAX_DEPTH);
    return dir_each(from_fd, copy_entry, &(struct run_copy){to_fd, depth}, e);
}

static int copy_directory(int from_fd, const struct run_copy *copy, const char *name, struct err *e)
{
    mkdirat(copy->to_fd, name, 0700);
    AUTO_FD int from = tree_open_directory(from_fd, name);
    AUTO_FD int to = tree_open_directory(copy->to_fd, name);
    return copy_children(from, to, copy->depth + 1, e);
}

static int copy_file(int from_fd, int to_fd, const char *name, struct err *e)
{
    AUTO_FD int from = tree_open_file(from_fd, name);
    AUTO_FD int to = openat(to_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (from >= 0 && to >= 0 && copy_contents(from, to) == 0)
        return 0;
    int result = err_sys(e, "copying a file");
    if (to >= 0)
        unlinkat(to_fd, name, 0);
    return result;
}

static int copy_link(int from_fd, int to_fd, const char *name, struct err *e)
{
    static char link[PATH_MAX];
    if (tree_read_link(from_fd, name, link) < 0 || symlinkat(link, to_fd, name) < 0)
        return err_sys(e, "copying a link");
    return 0;
}

/* An owner that a container lacks is left as root. */
static void copy_attributes(int to_fd, const char *name, const struct stat *about)
{
    bool is_owned = fchownat(to_fd, name, about->st_uid, about->st_gid, AT_SYMLINK_NOFOLLOW) == 0;
    if (!S_ISLNK(about->st_mode) &&
        fchmodat(to_fd, name, about->st_mode & (is_owned ? 07777 : 01777), 0) < 0)
        boot_warn("%.100s in the image's /run has lost its mode", name);
}

/* What the agent has put there stays, and one entry that fails holds up no other. */
static int copy_entry(void *context, int from_fd, const char *name, struct err *e)
{
    const struct run_copy *copy = context;
    struct stat about;
    if (fstatat(from_fd, name, &about, AT_SYMLINK_NOFOLLOW) < 0 ||
        faccessat(copy->to_fd, name, F_OK, 0) == 0)
        return 0;
    int result = S_ISDIR(about.st_mode)   ? copy_directory(from_fd, copy, name, e)
                 : S_ISREG(about.st_mode) ? copy_file(from_fd, copy->to_fd, name, e)
                 : S_ISLNK(about.st_mode) ? copy_link(from_fd, copy->to_fd, name, e)
                                          : mknodat(copy->to_fd, name, about.st_mode, 0);
    if (result == 0)
        copy_attributes(copy->to_fd, name, &about);
    else
        boot_warn("%.100s in the image's /run is left out: %s", name, strerror(errno));
    return 0;
}

void boot_fill_run(int image_run_fd)
{
    struct err e;
    struct stat about;
    AUTO_FD int run = tree_open_directory(AT_FDCWD, "/run");
    if (fstat(image_run_fd, &about) == 0 && copy_children(image_run_fd, run, 0, &e) == 0)
        copy_attributes(AT_FDCWD, "/run", &about);
}
