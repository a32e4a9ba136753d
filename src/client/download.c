#include "client/download.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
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

static void choose_temporary_name(struct destination *destination)
{
    char copy[PATH_MAX], unique[ID_SIZE];
    id_mint(unique, ".part");
    TEXT_FORMAT(destination->temporary, "%s/%s", directory_of(copy, destination->path), unique);
}

static int open_unnamed(struct destination *destination)
{
    char copy[PATH_MAX];
    int fd = open(directory_of(copy, destination->path), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    choose_temporary_name(destination); /* NFS and the like have no unnamed files */
    return open(destination->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
}

int destination_open(struct destination *out, const char *path, struct err *e)
{
    *out = (struct destination){.fd = -1};
    struct stat old;
    bool is_stdout = text_equal(path, "-"), exists = !is_stdout && stat(path, &old) == 0;
    /* Like cp, write to what a link of the caller's points at. */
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

int destination_commit(struct destination *destination, struct err *e)
{
    if (destination->in_place)
        return 0;
    if (fdatasync(destination->fd) < 0)
        return err_sys(e, "writing %s", destination->path);
    if (!destination->temporary[0]) {
        char unnamed[32];
        TEXT_FORMAT(unnamed, "/proc/self/fd/%d", destination->fd);
        choose_temporary_name(destination);
        if (linkat(AT_FDCWD, unnamed, AT_FDCWD, destination->temporary, AT_SYMLINK_FOLLOW) < 0)
            return err_sys(e, "writing %s", destination->path);
    }
    if (rename(destination->temporary, destination->path) < 0)
        return err_sys(e, "writing %s", destination->path);
    destination->temporary[0] = '\0';
    return 0;
}

void destination_close(struct destination *destination)
{
    if (destination->temporary[0])
        unlink(destination->temporary);
    fd_drop(&destination->fd);
}

void download_close(struct download *download)
{
    progress_end(download->progress);
    destination_close(&download->file);
}

int download_receive(void *state, const void *bytes, size_t length, struct err *e)
{
    struct download *download = state;
    progress_add(download->progress, length);
    return io_write(download->file.fd, bytes, length) < 0
               ? err_sys(e, "writing %s", download->file.path)
               : 0;
}
