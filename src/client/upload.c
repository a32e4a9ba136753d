#include "client/upload.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/exclusions.h"
#include "base/text.h"
#include "command/output.h"
#include "command/progress.h"

#define CHUNK_SIZE (128 << 10)

/* The HTTP client pulls bytes and libarchive pushes them, so each pull takes one step at most. */
struct tree_upload {
    const char *source, *target;
    const struct exclusions *exclusions;
    struct archive *disk, *tar;
    struct buf pending;
    struct progress *progress;
    const struct file_upload *file; /* in place of the disk, or NULL */
    bool in_file, ended;
};

static void upload_free(struct tree_upload *upload)
{
    progress_end(upload->progress);
    archive_read_free(upload->disk);
    if (upload->tar && !upload->ended)
        archive_write_fail(upload->tar); /* otherwise libarchive would pad the unfinished file */
    archive_write_free(upload->tar);
    buf_free(&upload->pending);
}

static int archive_failure(struct archive *archive, const struct tree_upload *upload, struct err *e)
{
    const char *text = archive_error_string(archive);
    int number = archive_errno(archive);
    return err_set(e, -EIO, "cannot copy %s: %s%s%s", upload->source, text ? text : "out of memory",
                   number > 0 ? ": " : "", number > 0 ? strerrordesc_np(number) : "");
}

static la_ssize_t keep_pending(struct archive *tar, void *state, const void *bytes, size_t length)
{
    struct tree_upload *upload = state;
    buf_add(&upload->pending, bytes, length);
    return upload->pending.failed ? -1 : (la_ssize_t)length;
}

/* Returns the entry's path beneath the source, without a slash before it. */
static const char *path_within(const struct tree_upload *upload, struct archive_entry *entry)
{
    const char *path = archive_entry_pathname(entry);
    path += strnlen(path, strlen(upload->source));
    return path + strspn(path, "/");
}

static bool is_excluded(const struct tree_upload *upload, struct archive_entry *entry)
{
    char within[PATH_MAX];
    TEXT_FORMAT(within, "/%s", path_within(upload, entry));
    return within[1] && exclusions_match(upload->exclusions, within);
}

static int add_header(struct tree_upload *upload, struct archive_entry *entry, struct err *e)
{
    const char *path = archive_entry_pathname(entry);
    mode_t type = archive_entry_filetype(entry);
    if (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK) {
        print_notice("left out %s, which is a special file", path);
        return 0;
    }
    const char *within = path_within(upload, entry);
    AUTO_BUF struct buf name = {0};
    buf_format(&name, ".%s%s%s", upload->target, *within ? "/" : "", within);
    archive_entry_copy_pathname(entry, buf_text(&name));
    if (name.failed || archive_write_header(upload->tar, entry) < ARCHIVE_WARN)
        return archive_failure(upload->tar, upload, e);
    upload->in_file = type == AE_IFREG;
    return 0;
}

static int next_entry(struct tree_upload *upload, struct err *e)
{
    struct archive_entry *entry;
    int result = archive_read_next_header(upload->disk, &entry);
    if (result == ARCHIVE_EOF) {
        upload->ended = true;
        return archive_write_close(upload->tar) == ARCHIVE_OK
                   ? 0
                   : archive_failure(upload->tar, upload, e);
    }
    if (result == ARCHIVE_OK && is_excluded(upload, entry))
        return 0;
    if (result != ARCHIVE_OK || archive_read_disk_descend(upload->disk) != ARCHIVE_OK)
        return archive_failure(upload->disk, upload, e);
    return add_header(upload, entry, e);
}

static int next_chunk(struct tree_upload *upload, struct err *e)
{
    char chunk[CHUNK_SIZE];
    la_ssize_t length = archive_read_data(upload->disk, chunk, sizeof chunk);
    if (length < 0)
        return archive_failure(upload->disk, upload, e);
    if (length > 0 && archive_write_data(upload->tar, chunk, (size_t)length) < 0)
        return archive_failure(upload->tar, upload, e);
    progress_add(upload->progress, (uint64_t)length);
    upload->in_file = length > 0;
    return 0;
}

static ssize_t send_archive(void *state, void *out, size_t size, struct err *e)
{
    struct tree_upload *upload = state;
    while (upload->pending.length == 0 && !upload->ended) {
        if ((upload->in_file ? next_chunk(upload, e) : next_entry(upload, e)) < 0)
            return err_code(e);
    }
    size_t length = size < upload->pending.length ? size : upload->pending.length;
    memcpy(out, buf_text(&upload->pending), length);
    buf_consume(&upload->pending, length);
    return (ssize_t)length;
}

static int open_tar(struct tree_upload *upload, bool compress, struct err *e)
{
    if (!(upload->tar = archive_write_new()))
        return err_no_memory(e);
    archive_write_set_format_gnutar(upload->tar); /* keeps names as bytes, whatever the locale */
    archive_write_add_filter_gzip(upload->tar);
    archive_write_set_filter_option(upload->tar, "gzip", "compression-level", compress ? "1" : "0");
    archive_write_set_bytes_per_block(upload->tar, CHUNK_SIZE);
    archive_write_set_bytes_in_last_block(upload->tar, 1);
    if (archive_write_open2(upload->tar, upload, NULL, keep_pending, NULL, NULL) != ARCHIVE_OK)
        return archive_failure(upload->tar, upload, e);
    return 0;
}

static int open_archives(struct tree_upload *upload, bool compress, struct err *e)
{
    upload->disk = archive_read_disk_new();
    if (!upload->disk)
        return err_no_memory(e);
    archive_read_disk_set_symlink_hybrid(upload->disk);
    archive_read_disk_set_behavior(upload->disk,
                                   ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
                                       ARCHIVE_READDISK_NO_FFLAGS | ARCHIVE_READDISK_NO_SPARSE);
    if (archive_read_disk_open(upload->disk, upload->source) != ARCHIVE_OK)
        return archive_failure(upload->disk, upload, e);
    return open_tar(upload, compress, e);
}

static int tick_file(void *state, struct err *e)
{
    const struct file_upload *file = ((struct tree_upload *)state)->file;
    return file->tick(file->state, e);
}

static int post_upload(struct client *client, const char *session_id, struct tree_upload *upload,
                       struct err *e)
{
    static const char *const headers[] = {"Content-Type: application/gzip", "x-cwd: /", NULL};
    struct client_request request = {.method = "POST",
                                     .path =
                                         API_PATH("/v2/sandboxes/sessions/%s/fs/write", session_id),
                                     .headers = headers,
                                     .state = upload,
                                     .send = send_archive,
                                     .tick = upload->file ? tick_file : NULL};
    return client_perform(client, &request, NULL, e);
}

int upload_tree(struct client *client, const char *session_id, const char *source,
                const char *target, const char *const *excluded, struct err *e)
{
    char top[PATH_MAX];
    const struct exclusions exclusions = {realpath(source, top) ? top : source, excluded};
    AUTO(upload_free)
    struct tree_upload upload = {.source = source, .target = target, .exclusions = &exclusions};
    if (open_archives(&upload, !client_is_local(client), e) < 0)
        return err_code(e);
    struct stat about;
    bool is_file = stat(source, &about) == 0 && S_ISREG(about.st_mode);
    upload.progress =
        progress_start("Uploading", PROGRESS_BYTES, is_file ? (uint64_t)about.st_size : 0);
    return post_upload(client, session_id, &upload, e);
}

DEFINE_DROP(struct archive_entry *, archive_entry_free)

int upload_file(struct client *client, const char *session_id, const struct file_upload *file,
                struct err *e)
{
    AUTO(upload_free) struct tree_upload upload = {.source = file->target, .file = file};
    AUTO(archive_entry_free_drop) struct archive_entry *entry = archive_entry_new();
    if (!entry)
        return err_no_memory(e);
    if (open_tar(&upload, !client_is_local(client), e) < 0)
        return err_code(e);
    archive_entry_copy_pathname(entry, file->target + strspn(file->target, "/"));
    archive_entry_set_mode(entry, AE_IFREG | file->mode);
    archive_entry_set_mtime(entry, time(NULL), 0);
    archive_entry_set_size(entry, (la_int64_t)file->content->length);
    if (archive_write_header(upload.tar, entry) < ARCHIVE_WARN ||
        archive_write_data(upload.tar, buf_text(file->content), file->content->length) < 0 ||
        archive_write_close(upload.tar) != ARCHIVE_OK)
        return archive_failure(upload.tar, &upload, e);
    upload.ended = true;
    return post_upload(client, session_id, &upload, e);
}

struct archive_file {
    int fd;
    struct progress *progress;
};

static ssize_t send_file(void *state, void *out, size_t size, struct err *e)
{
    struct archive_file *file = state;
    ssize_t count = read(file->fd, out, size);
    if (count < 0)
        return err_sys(e, "reading the archive");
    progress_add(file->progress, (uint64_t)count);
    return count;
}

int upload_archive(struct client *client, const char *name, const char *path, const char *header,
                   json_t **reply, struct err *e)
{
    const char *const headers[] = {"Content-Type: application/x-tar", header, NULL};
    struct stat about;
    AUTO_FD int fd = text_equal(name, "-") ? dup(STDIN_FILENO) : open(name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &about) < 0)
        return err_sys(e, "cannot read %s", name);
    if (S_ISDIR(about.st_mode))
        return err_set(e, -EISDIR, "%s is a directory, not an archive", name);
    uint64_t size = S_ISREG(about.st_mode) ? (uint64_t)about.st_size : 0;
    struct archive_file file = {fd, progress_start("Uploading", PROGRESS_BYTES, size)};
    struct client_request request = {
        .method = "POST", .path = path, .headers = headers, .state = &file, .send = send_file};
    int result = client_perform(client, &request, reply, e);
    progress_end(file.progress);
    return result;
}
