#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/id.h"
#include "base/io.h"
#include "base/text.h"

DEFINE_DROP(DIR *, closedir)

int file_read_fd(int fd, size_t limit, struct buf *out, struct err *e)
{
    for (size_t total = 0;;) {
        char chunk[16384];
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (count < 0)
            return err_sys(e, "reading");
        if (count == 0)
            return buf_check(out, e);
        total += (size_t)count;
        if (total > limit)
            return err_set(e, -EFBIG, "longer than the limit of %zu bytes", limit);
        buf_add(out, chunk, (size_t)count);
    }
}

int file_read(int dir_fd, const char *path, size_t limit, struct buf *out, struct err *e)
{
    AUTO_FD int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "opening %s", path);
    return file_read_fd(fd, limit, out, e) < 0 ? err_wrap(e, "%s", path) : 0;
}

int file_replace(int dir_fd, const char *name, const void *bytes, size_t length, mode_t mode,
                 struct err *e)
{
    char draft[ID_SIZE];
    id_mint(draft, ".new");
    AUTO_FD int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return err_sys(e, "creating %s", name);
    if (io_write(fd, bytes, length) < 0 || fsync(fd) < 0 ||
        renameat(dir_fd, draft, dir_fd, name) < 0) {
        int result = err_sys(e, "writing %s", name);
        unlinkat(dir_fd, draft, 0);
        return result;
    }
    return fsync(dir_fd) < 0 ? err_sys(e, "syncing the directory of %s", name) : 0;
}

int dir_open(int dir_fd, const char *path, struct err *e)
{
    struct open_how how = {.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    return fd < 0 ? err_sys(e, "opening directory %s", path) : fd;
}

int dir_make(int dir_fd, const char *path, struct err *e)
{
    int existing = dir_open(dir_fd, path, e);
    if (existing != -ENOENT)
        return existing;

    char parts[PATH_MAX], *rest = NULL;
    if (!TEXT_COPY(parts, path))
        return err_set(e, -ENAMETOOLONG, "a directory's path is too long");
    AUTO_FD int at = dir_open(dir_fd, ".", e);
    for (char *name = strtok_r(parts, "/", &rest); name && at >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        AUTO_FD int parent = fd_take(&at);
        if ((mkdirat(parent, name, 0700) < 0 && errno != EEXIST) || fsync(parent) < 0)
            return err_sys(e, "making directory %s", path);
        at = dir_open(parent, name, e);
    }
    return fd_take(&at);
}

int dir_each(int dir_fd, dir_visitor *visit, void *context, struct err *e)
{
    /* The listing has its own descriptor, so the caller's position in the directory is ignored. */
    AUTO_FD int fd = dir_open(dir_fd, ".", e);
    if (fd < 0)
        return fd;
    AUTO(closedir_drop) DIR *listing = fdopendir(fd);
    if (!listing)
        return err_sys(e, "listing a directory");
    fd_take(&fd);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            return errno ? err_sys(e, "listing a directory") : 0;
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        int result = visit(context, dir_fd, entry->d_name, e);
        if (result < 0)
            return result;
    }
}

static int remove_entry(void *context, int dir_fd, const char *name, struct err *e)
{
    return file_remove_tree(dir_fd, name, e);
}

int file_remove_tree(int dir_fd, const char *name, struct err *e)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return err_sys(e, "removing %s", name);
    AUTO_FD int fd = dir_open(dir_fd, name, e);
    if (fd < 0 || dir_each(fd, remove_entry, NULL, e) < 0)
        return err_wrap(e, "removing %s", name);
    if (unlinkat(dir_fd, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return err_sys(e, "removing %s", name);
    return 0;
}

bool file_is_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

int file_reopen(int fd, int flags)
{
    char path[32];
    TEXT_FORMAT(path, "/proc/self/fd/%d", fd);
    return open(path, flags | O_CLOEXEC);
}
