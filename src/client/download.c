#include "client/download.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/id.h"
#include "base/io.h"
#include "base/scope.h"
#include "base/text.h"

static const char *directory_of(char copy[static PATH_MAX], const char *path)
{
    text_copy(copy, PATH_MAX, path);
    return dirname(copy);
}

static void choose_temporary_name(struct download_file *file)
{
    char copy[PATH_MAX], unique[ID_SIZE];
    id_mint(unique, ".part");
    TEXT_FORMAT(file->temporary, "%s/%s", directory_of(copy, file->path), unique);
}

static int open_unnamed(struct download_file *file)
{
    char copy[PATH_MAX];
    int fd = open(directory_of(copy, file->path), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    choose_temporary_name(file); /* NFS and the like have no unnamed files */
    return open(file->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
}

int download_name(const char *target, const char *source, bool is_archive, struct buf *out,
                  struct err *e)
{
    struct stat about;
    char copy[PATH_MAX];
    TEXT_COPY(copy, source);
    const char *name = basename(copy);
    if (is_archive && !name[strspn(name, "./")])
        name = "archive";
    buf_add_text(out, target);
    if (text_ends_with(target, "/") || (stat(target, &about) == 0 && S_ISDIR(about.st_mode)))
        buf_format(out, "%s%s%s", text_ends_with(target, "/") ? "" : "/", name,
                   is_archive ? ".tar" : "");
    return buf_check(out, e);
}

int download_file_open(struct download_file *out, const char *path, struct err *e)
{
    *out = (struct download_file){.fd = -1};
    struct stat old;
    bool is_stdout = text_equal(path, "-"), exists = !is_stdout && stat(path, &old) == 0;
    /* A symbolic link is followed and its target is written, as cp does. */
    if (exists && S_ISREG(old.st_mode) ? !realpath(path, out->path) : !TEXT_COPY(out->path, path))
        return err_set(e, -ENAMETOOLONG, "cannot write %s: its path is too long", path);

    out->in_place = is_stdout || (exists && !S_ISREG(old.st_mode));
    if (is_stdout)
        out->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    else
        out->fd = out->in_place ? open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC) : open_unnamed(out);
    if (out->fd < 0 || (exists && !out->in_place && fchmod(out->fd, old.st_mode & 0777) < 0))
        return err_sys(e, "cannot write %s", path);
    return 0;
}

int download_file_commit(struct download_file *file, struct err *e)
{
    if (file->in_place)
        return 0;
    if (fdatasync(file->fd) < 0)
        return err_sys(e, "writing %s", file->path);
    if (!file->temporary[0]) {
        char unnamed[32];
        TEXT_FORMAT(unnamed, "/proc/self/fd/%d", file->fd);
        choose_temporary_name(file);
        if (linkat(AT_FDCWD, unnamed, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) < 0)
            return err_sys(e, "writing %s", file->path);
    }
    if (rename(file->temporary, file->path) < 0)
        return err_sys(e, "writing %s", file->path);
    file->temporary[0] = '\0';
    return 0;
}

void download_file_close(struct download_file *file)
{
    if (file->temporary[0])
        unlink(file->temporary);
    fd_drop(&file->fd);
}

void download_close(struct client_download *download)
{
    progress_end(download->progress);
    download_file_close(&download->file);
}

int download_receive(void *state, const void *bytes, size_t length, struct err *e)
{
    struct client_download *download = state;
    progress_add(download->progress, length);
    return io_write(download->file.fd, bytes, length) < 0
               ? err_sys(e, "writing %s", download->file.path)
               : 0;
}
