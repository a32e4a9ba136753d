#include "agent/unpack.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "agent/staging.h"
#include "base/io.h"
#include "base/text.h"
#include "image/tar_stream.h"

enum { RECENT_SECONDS = 60 };

struct upload_state {
    struct tar_stream *stream;
    const char *directory;
    struct staging *staging;
};

static int locate(const struct upload_state *u, const char *name, char out[static PATH_MAX],
                  struct err *e)
{
    const char *separator = text_ends_with(u->directory, "/") ? "" : "/";
    if (!name || !*name)
        return err_set(e, -EBADMSG, "the archive is malformed: an entry has no name");
    if (!text_format(out, PATH_MAX, "%s%s%s", u->directory, separator, name + strspn(name, "/")))
        return err_set(e, -ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
    for (size_t end = strlen(out); end > 1 && out[end - 1] == '/';)
        out[--end] = '\0';
    return 0;
}

/* The holes of a sparse file are the places to which nothing is written. */
int unpack_content(struct tar_stream *stream, int fd, const char *path, struct err *e)
{
    for (;;) {
        const void *bytes;
        size_t length;
        la_int64_t at;
        int status = archive_read_data_block(tar_stream_archive(stream), &bytes, &length, &at);
        if (status != ARCHIVE_OK)
            return status == ARCHIVE_EOF ? 0 : tar_stream_failure(stream, e);
        if (io_write_at(fd, bytes, length, (uint64_t)at) < 0)
            return err_cannot_write(e, path);
    }
}

static int write_file(struct tar_stream *stream, struct archive_entry *entry, const char *draft,
                      const char *path, struct err *e)
{
    AUTO_FD int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || (archive_entry_sparse_count(entry) && ftruncate(fd, archive_entry_size(entry))))
        return err_cannot_write(e, path);
    if (unpack_content(stream, fd, path, e) < 0)
        return err_code(e);
    /* Clients stamp new files with the whole second, which `make` could take for unchanged. */
    time_t mtime = archive_entry_mtime(entry);
    if (mtime > 0 && mtime < time(NULL) - RECENT_SECONDS)
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = mtime}});
    return fchmod(fd, archive_entry_perm(entry)) < 0 ? err_cannot_write(e, path) : 0;
}

static int stage_hard_link(const struct upload_state *u, const char *path, const char *name,
                           struct err *e)
{
    char target[PATH_MAX];
    const char *draft;
    if (locate(u, name, target, e) < 0)
        return err_code(e);
    const char *source = staging_current_name(u->staging, target);
    if (staging_add_draft(u->staging, path, false, &draft, e) < 0)
        return err_code(e);
    return link(source, draft) < 0 ? err_cannot_write(e, path) : 0;
}

static int stage(const struct upload_state *u, struct archive_entry *entry, struct err *e)
{
    char path[PATH_MAX];
    const char *draft, *link = archive_entry_symlink(entry);
    mode_t type = archive_entry_filetype(entry);
    if (locate(u, archive_entry_pathname(entry), path, e) < 0)
        return err_code(e);
    if (archive_entry_hardlink(entry))
        return stage_hard_link(u, path, archive_entry_hardlink(entry), e);
    if (type == AE_IFDIR)
        return staging_add_directory(u->staging, path, archive_entry_perm(entry), e);
    if (type == AE_IFLNK)
        return staging_add_symlink(u->staging, path, link ? link : "", e);
    if (type != AE_IFREG && type != AE_IFIFO)
        return err_set(e, -ENOTSUP, "%.300s is not a file, a directory, a link or a pipe", path);
    if (staging_add_draft(u->staging, path, type == AE_IFREG, &draft, e) < 0)
        return err_code(e);
    if (type == AE_IFIFO)
        return mkfifo(draft, archive_entry_perm(entry)) < 0 ? err_cannot_write(e, path) : 0;
    return write_file(u->stream, entry, draft, path, e);
}

int unpack_archive(int fd, const char *directory, struct err *e)
{
    if (*directory != '/')
        return err_set(e, -EINVAL, "the directory to unpack in must be absolute");
    AUTO(tar_stream_close_drop) struct tar_stream *stream = NULL;
    if (tar_stream_open((struct span){.fd = fd, .length = UNTIL_END}, NULL, &stream, e) < 0)
        return err_code(e);
    AUTO(staging_end) struct staging staging;
    staging_begin(&staging);
    const struct upload_state u = {stream, directory, &staging};
    struct archive_entry *entry;
    int result;
    while ((result = archive_next_entry(tar_stream_archive(stream), &entry)) > 0) {
        if (stage(&u, entry, e) < 0)
            return err_code(e);
    }
    if (result < 0)
        return tar_stream_failure(stream, e);
    /* A decompressor notices by itself if something is missing. */
    if (!tar_stream_is_compressed(stream) && tar_stream_check_end(stream, e) < 0)
        return err_code(e);
    return tar_stream_finish(stream, e) < 0 ? err_code(e) : staging_commit(&staging, e);
}
