#include "image/tar_writer.h"

#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "image/tar_stream.h"

struct tar_writer {
    struct archive *archive;
    struct archive_entry_linkresolver *links;
    const struct watcher *watcher;
    struct buf path;
    uint32_t last_inode;
};

static void tar_writer_end(struct tar_writer *w)
{
    archive_write_free(w->archive);
    archive_entry_linkresolver_free(w->links);
    buf_free(&w->path);
}

DEFINE_DROP(struct archive_entry *, archive_entry_free)

static void list_data(struct archive_entry *entry, struct span content)
{
    for (uint64_t at = 0, end; (at = span_skip_hole(content, at)) < content.length; at = end) {
        off_t hole = lseek(content.fd, (off_t)(content.offset + at), SEEK_HOLE);
        end = hole < 0 ? content.length : MIN(content.length, (uint64_t)hole - content.offset);
        archive_entry_sparse_add_entry(entry, (la_int64_t)at, (la_int64_t)(end - at));
    }
}

static void describe(struct archive_entry *entry, const struct node *node)
{
    const struct attributes *about = &node->attributes;
    archive_entry_set_mode(entry, about->mode);
    archive_entry_set_uid(entry, about->uid);
    archive_entry_set_gid(entry, about->gid);
    archive_entry_set_mtime(entry, about->modified.tv_sec, about->modified.tv_nsec);
    archive_entry_set_ino(entry, node->inode_number);
    archive_entry_set_nlink(entry, node->link_count);
    archive_entry_set_rdev(entry, node->device);
    archive_entry_set_size(entry, (la_int64_t)node->content.length);
    archive_entry_copy_symlink(entry, node->target);
    for (const struct xattr *xattr = about->xattrs; xattr; xattr = xattr->next)
        archive_entry_xattr_add_entry(entry, xattr->name, xattr->value, xattr->length);
    list_data(entry, node->content);
}

static int write_content(struct tar_writer *w, struct span content, struct err *e)
{
    static char chunk[256 << 10];
    for (uint64_t done = 0, length; done < content.length; done += length) {
        length = MIN(sizeof chunk, content.length - done);
        if (io_read_at(content.fd, chunk, length, content.offset + done) < 0)
            return err_sys(e, "reading %s", w->path.bytes);
        if (archive_write_data(w->archive, chunk, length) < 0)
            return archive_failure(w->archive, e);
        if (watcher_advance(w->watcher, length, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int write_node(struct tar_writer *w, struct node *node, struct err *e)
{
    AUTO(archive_entry_free_drop) struct archive_entry *entry = archive_entry_new();
    struct archive_entry *unused;
    if (!entry || w->path.failed)
        return err_no_memory(e);
    node->inode_number = node->inode_number ? node->inode_number : ++w->last_inode;
    archive_entry_copy_pathname(entry, w->path.bytes);
    describe(entry, node);
    archive_entry_linkify(w->links, &entry, &unused);
    if (archive_write_header(w->archive, entry) < ARCHIVE_WARN)
        return archive_failure(w->archive, e);
    return archive_entry_hardlink(entry) ? 0 : write_content(w, node->content, e);
}

static int write_children(struct tar_writer *w, const struct node *directory, struct err *e)
{
    size_t length = w->path.length;
    const struct rootfs_entry *child;
    TAILQ_FOREACH(child, &directory->children, siblings)
    {
        mode_t mode = child->node->attributes.mode;
        buf_format(&w->path, "/%s", child->name);
        if ((!S_ISSOCK(mode) && write_node(w, child->node, e) < 0) ||
            (S_ISDIR(mode) && write_children(w, child->node, e) < 0))
            return err_code(e);
        buf_truncate(&w->path, length);
    }
    return 0;
}

int rootfs_write_tar(struct rootfs *fs, int fd, const struct watcher *watcher, struct err *e)
{
    AUTO(tar_writer_end)
    struct tar_writer w = {archive_write_new(), archive_entry_linkresolver_new(),
                           .watcher = watcher};
    if (!w.archive || !w.links)
        return err_no_memory(e);
    archive_entry_linkresolver_set_strategy(w.links, ARCHIVE_FORMAT_TAR);
    buf_add_text(&w.path, ".");
    if (archive_write_set_format_pax_restricted(w.archive) != ARCHIVE_OK ||
        archive_write_add_filter_zstd(w.archive) != ARCHIVE_OK ||
        archive_write_set_options(w.archive, "hdrcharset=BINARY,compression-level=1") !=
            ARCHIVE_OK ||
        archive_write_open_fd(w.archive, fd) != ARCHIVE_OK)
        return archive_failure(w.archive, e);
    if (write_children(&w, fs->root, e) < 0)
        return err_code(e);
    return archive_write_close(w.archive) == ARCHIVE_OK ? 0 : archive_failure(w.archive, e);
}
