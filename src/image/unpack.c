#include "image/unpack.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "image/attributes.h"
#include "image/digest.h"
#include "image/tar_stream.h"

#define WHITEOUT ".wh."
#define OPAQUE_WHITEOUT ".wh..wh..opq"

struct rootfs_unpacking {
    struct rootfs *fs;
    struct archive *archive;
    const struct watcher *watcher;
    bool is_layer;

    /* Only a directory needs these: its entries come with the host's paths and no hard links. */
    size_t prefix_length;
    struct archive_entry_linkresolver *links;
};

DEFINE_DROP(struct archive *, archive_read_free)
DEFINE_DROP(struct archive_entry_linkresolver *, archive_entry_linkresolver_free)

/* Returns the first of the path's names that starts with `prefix`, or NULL. */
static const char *find_name(const char *path, const char *prefix)
{
    const char *found = strstr(path, prefix);
    while (found && found != path && found[-1] != '/')
        found = strstr(found + 1, prefix);
    return found;
}

static bool climbs(const char *path)
{
    return find_name(path, "../") || text_equal(path, "..") || text_ends_with(path, "/..");
}

static int read_failure(const struct rootfs_unpacking *u, struct err *e)
{
    if (!u->links)
        return archive_failure(u->archive, e);
    const char *text = archive_error_string(u->archive);
    char shown[300];
    return err_set(e, -EIO, "not all of it can be read by this user (%s)",
                   text ? text_escape(shown, sizeof(shown), text, strlen(text))
                        : "no reason given");
}

static int read_content(struct rootfs_unpacking *u, struct archive_entry *entry, struct node *file,
                        struct err *e)
{
    if (spool_reserve(u->fs->spool, (uint64_t)archive_entry_size(entry), &file->content, e) < 0)
        return err_code(e);
    for (;;) {
        const void *bytes;
        size_t length;
        la_int64_t at;
        int status = archive_read_data_block(u->archive, &bytes, &length, &at);
        if (status == ARCHIVE_EOF)
            return 0;
        if (status != ARCHIVE_OK)
            return read_failure(u, e);
        if (spool_write(u->fs->spool, file->content, (uint64_t)at, bytes, length, e) < 0 ||
            watcher_advance(u->watcher, length, e) < 0)
            return err_code(e);
    }
}

static int read_target(struct archive_entry *entry, struct node *link, struct err *e)
{
    const char *target = archive_entry_symlink(entry);
    if (!target || !target[0] || strlen(target) >= PATH_MAX)
        return err_set(e, -EINVAL, "a link's target must have 1 to %d bytes", PATH_MAX - 1);
    link->target = strdup(target);
    return link->target ? 0 : err_no_memory(e);
}

static int read_body(struct rootfs_unpacking *u, struct archive_entry *entry, struct node *node,
                     struct err *e)
{
    switch (node->attributes.mode & S_IFMT) {
    case S_IFREG:
        return read_content(u, entry, node, e);
    case S_IFLNK:
        return read_target(entry, node, e);
    case S_IFCHR:
    case S_IFBLK:
        node->device = archive_entry_rdev(entry);
        return 0;
    case S_IFDIR:
    case S_IFIFO:
    case S_IFSOCK:
        return 0;
    default:
        return err_set(e, -EINVAL, "it is of an unknown type");
    }
}

static int add_file(struct rootfs_unpacking *u, struct archive_entry *entry, const char *path,
                    struct err *e)
{
    AUTO_NODE struct node *node = node_new(0);
    if (!node)
        return err_no_memory(e);
    if (attributes_from_entry(entry, &node->attributes, e) < 0 || read_body(u, entry, node, e) < 0)
        return err_code(e);
    return rootfs_put(u->fs, path, node, e);
}

static int add_hard_link(struct rootfs_unpacking *u, const char *path, const char *target,
                         struct err *e)
{
    struct node *found = climbs(target) ? NULL : rootfs_find(u->fs, target);
    if (!found || S_ISDIR(found->attributes.mode))
        return err_set(e, -ENOENT, "it is a hard link to something that is no file of the image");
    /* The link may replace the very name, or the directory, that holds its target. */
    AUTO_NODE struct node *held = found;
    held->link_count++;
    return rootfs_put(u->fs, path, held, e);
}

/* `marker` points into `path`, at the name that starts with WHITEOUT. */
static int apply_whiteout(struct rootfs_unpacking *u, const char *path, const char *marker,
                          struct err *e)
{
    AUTO_FREE char *parent = strndup(path, (size_t)(marker - path));
    AUTO_FREE char *name = strndup(marker, strcspn(marker, "/"));
    if (!parent || !name)
        return err_no_memory(e);
    const char *hidden = text_after(name, WHITEOUT);
    if (!hidden[0] || text_equal(hidden, ".") || text_equal(hidden, ".."))
        return err_set(e, -EINVAL, "it is a whiteout that names no file");
    struct node *directory = rootfs_resolve(u->fs, parent);
    if (directory && S_ISDIR(directory->attributes.mode))
        rootfs_white_out(u->fs, directory, text_equal(name, OPAQUE_WHITEOUT) ? NULL : hidden);
    return 0;
}

static int add_entry(struct rootfs_unpacking *u, struct archive_entry *entry, const char *path,
                     struct err *e)
{
    if (climbs(path))
        return err_set(e, -EINVAL, "a path in an image must not contain \"..\"");
    const char *marker = u->is_layer ? find_name(path, WHITEOUT) : NULL;
    if (marker)
        return apply_whiteout(u, path, marker, e);
    const char *target = archive_entry_hardlink(entry);
    if (target)
        return add_hard_link(u, path, target + u->prefix_length, e);
    return add_file(u, entry, path, e);
}

/* Returns 1 with an entry, or 0 at the end. */
static int next_entry(struct rootfs_unpacking *u, struct archive_entry **entry, struct err *e)
{
    int found = archive_next_entry(u->archive, entry);
    if (found <= 0)
        return found < 0 ? read_failure(u, e) : 0;
    if (u->links) {
        struct archive_entry *unused;
        if (archive_read_disk_descend(u->archive) != ARCHIVE_OK)
            return read_failure(u, e);
        archive_entry_linkify(u->links, entry, &unused);
    }
    return 1;
}

static int add_entries(struct rootfs_unpacking *u, struct err *e)
{
    struct archive_entry *entry;
    int result;
    while ((result = next_entry(u, &entry, e)) > 0) {
        const char *path = archive_entry_pathname(entry);
        if (!path)
            return err_set(e, -EINVAL, "an entry has no name");
        path += strnlen(path, u->prefix_length);
        if (add_entry(u, entry, path, e) < 0) {
            char shown[200];
            return err_wrap(e, "\"%s\"", text_escape(shown, sizeof(shown), path, strlen(path)));
        }
    }
    return result;
}

int unpack_tar(struct rootfs *fs, int fd, const struct watcher *watcher, struct err *e)
{
    AUTO(tar_stream_close_drop) struct tar_stream *stream = NULL;
    if (tar_stream_open((struct span){.fd = fd, .length = UNTIL_END}, NULL, &stream, e) < 0)
        return err_code(e);
    struct rootfs_unpacking u = {
        .fs = fs, .archive = tar_stream_archive(stream), .watcher = watcher};
    if (add_entries(&u, e) < 0 || tar_stream_check_end(stream, e) < 0)
        return err_code(e);
    return tar_stream_finish(stream, e);
}

static void add_to_digest(void *digest, const void *bytes, size_t length)
{
    digest_add(digest, bytes, length);
}

int unpack_layer(struct rootfs *fs, struct span blob, const char *diff_id,
                 const struct watcher *watcher, struct err *e)
{
    AUTO_DIGEST struct digest digest = {0};
    AUTO(tar_stream_close_drop) struct tar_stream *stream = NULL;
    if (digest_start(&digest, diff_id, e) < 0 ||
        tar_stream_open(blob, &(struct tar_tap){&digest, add_to_digest}, &stream, e) < 0)
        return err_code(e);
    fs->layer++;
    struct rootfs_unpacking u = {
        .fs = fs, .archive = tar_stream_archive(stream), .watcher = watcher, .is_layer = true};
    /* Some builders write no end marker, and a layer's DiffID shows a truncation anyway. */
    if (add_entries(&u, e) < 0 || tar_stream_finish(stream, e) < 0)
        return err_code(e);
    return digest_check(&digest, "DiffID", e);
}

int unpack_directory(struct rootfs *fs, const char *path, const struct watcher *watcher,
                     struct err *e)
{
    AUTO_FREE char *top = realpath(path, NULL);
    if (!top)
        return err_sys(e, "resolving it");
    AUTO(archive_read_free_drop) struct archive *disk = archive_read_disk_new();
    AUTO(archive_entry_linkresolver_free_drop)
    struct archive_entry_linkresolver *links = archive_entry_linkresolver_new();
    if (!disk || !links)
        return err_no_memory(e);
    archive_entry_linkresolver_set_strategy(links, ARCHIVE_FORMAT_TAR);
    archive_read_disk_set_symlink_physical(disk);
    archive_read_disk_set_behavior(disk, ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS |
                                             ARCHIVE_READDISK_NO_FFLAGS);
    if (archive_read_disk_open(disk, top) != ARCHIVE_OK)
        return archive_failure(disk, e);
    struct rootfs_unpacking u = {.fs = fs,
                                 .archive = disk,
                                 .watcher = watcher,
                                 .prefix_length = strlen(top),
                                 .links = links};
    return add_entries(&u, e);
}
