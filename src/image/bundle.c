#include "image/bundle.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define DOCUMENT_MAX_BYTES (16 * MIB)

static int open_in_directory(int directory_fd, const char *path, struct span *out, struct err *e)
{
    /* O_NONBLOCK has a FIFO refused instead of waited for. */
    struct open_how how = {.flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
    AUTO_FD int fd = (int)syscall(SYS_openat2, directory_fd, path, &how, sizeof(how));
    struct stat status;
    if (fd < 0 && errno == EXDEV)
        return err_set(e, -EXDEV, "it lies outside the image's directory");
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "opening it");
    if (!S_ISREG(status.st_mode))
        return err_set(e, -EINVAL, "it is not a regular file");
    *out = (struct span){.fd = fd_take(&fd), .length = (uint64_t)status.st_size};
    return 0;
}

static int open_in_archive(struct rootfs *unpacked, const char *path, struct span *out,
                           struct err *e)
{
    const struct node *file = rootfs_resolve(unpacked, path);
    if (!file || !S_ISREG(file->attributes.mode))
        return err_set(e, -ENOENT, "the archive has no such file");
    int fd = fcntl(file->content.fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return err_sys(e, "opening it");
    *out = (struct span){.fd = fd, .offset = file->content.offset, .length = file->content.length};
    return 0;
}

static int open_path(const struct bundle *bundle, const char *path, struct span *out, struct err *e)
{
    return bundle->unpacked ? open_in_archive(bundle->unpacked, path, out, e)
                            : open_in_directory(bundle->directory_fd, path, out, e);
}

bool bundle_has(const struct bundle *bundle, const char *path)
{
    struct span file = {.fd = -1};
    struct err ignored;
    bool found = open_path(bundle, path, &file, &ignored) == 0;
    fd_drop(&file.fd);
    return found;
}

/* Also keeps the bytes in `copy`, if there is one, so that what was checked is what is used. */
static int check_content(struct span file, struct blob_name name, struct buf *copy, struct err *e)
{
    if (name.size >= 0 && (uint64_t)name.size != file.length)
        return err_set(e, -EBADMSG, "its size is declared as %" PRId64 ", but is %" PRIu64,
                       name.size, file.length);
    if (copy && file.length > DOCUMENT_MAX_BYTES)
        return err_set(e, -EFBIG, "it is larger than 16 MiB");
    bool has_digest = name.digest[0];
    AUTO_DIGEST struct digest digest = {0};
    if (has_digest && digest_start(&digest, name.digest, e) < 0)
        return err_code(e);
    uint8_t chunk[64 * KIB];
    for (uint64_t at = 0; at < file.length && (has_digest || copy); at += sizeof(chunk)) {
        size_t length = MIN(file.length - at, sizeof(chunk));
        if (io_read_at(file.fd, chunk, length, file.offset + at) < 0)
            return err_sys(e, "reading it");
        if (has_digest)
            digest_add(&digest, chunk, length);
        if (copy)
            buf_add(copy, chunk, length);
    }
    return has_digest ? digest_check(&digest, "digest", e) : 0;
}

/* With `document`, the file is parsed as well. */
static int load(const struct bundle *bundle, struct blob_name name, struct span *file,
                json_t **document, struct err *e)
{
    char by_digest[sizeof("blobs/") + DIGEST_TEXT_SIZE], shown[200];
    if (!name.path) {
        if (!digest_is_valid(name.digest))
            return err_set(e, -EINVAL, "a digest is missing, or is not sha256 or sha512");
        TEXT_FORMAT(by_digest, "blobs/%s", name.digest);
        by_digest[strcspn(by_digest, ":")] = '/';
        name.path = by_digest;
    }
    AUTO_BUF struct buf text = {0};
    file->fd = -1;
    if (open_path(bundle, name.path, file, e) < 0 ||
        check_content(*file, name, document ? &text : NULL, e) < 0 || buf_check(&text, e) < 0 ||
        (document && json_parse(buf_text(&text), text.length, document, e) < 0)) {
        fd_drop(&file->fd);
        return err_wrap(e, "%s", text_escape(shown, sizeof(shown), name.path, strlen(name.path)));
    }
    return 0;
}

int bundle_open(const struct bundle *bundle, struct blob_name name, struct span *out, struct err *e)
{
    return load(bundle, name, out, NULL, e);
}

int bundle_read_json(const struct bundle *bundle, struct blob_name name, json_t **out,
                     struct err *e)
{
    struct span file = {.fd = -1};
    int result = load(bundle, name, &file, out, e);
    fd_drop(&file.fd);
    return result;
}
