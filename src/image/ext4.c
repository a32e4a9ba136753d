#include "image/ext4.h"

#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "image/ext4_content.h"
#include "image/ext4_format.h"

/* An inode's times have 34 bits, and start in 1901. */
#define EARLIEST_TIME ((int64_t)INT32_MIN)
#define LATEST_TIME (EARLIEST_TIME + (INT64_C(1) << 34) - 1)

/* "." and "..", with which the first block of a directory starts. */
#define DOT_ENTRY_BYTES 12
#define DOT_ENTRIES_BYTES (2 * DOT_ENTRY_BYTES)

static void xattrs_drop(struct ext2_xattr_handle **handle)
{
    if (*handle)
        ext2fs_xattrs_close(handle);
}

static errcode_t write_xattrs(ext2_filsys fs, const struct node *node)
{
    if (!node->attributes.xattrs)
        return 0;
    AUTO(xattrs_drop) struct ext2_xattr_handle *handle = NULL;
    errcode_t result = ext2fs_xattrs_open(fs, node->inode_number, &handle);
    if (!result)
        result = ext2fs_xattrs_read(handle);
    for (const struct xattr *x = node->attributes.xattrs; x && !result; x = x->next)
        result = ext2fs_xattr_set(handle, x->name, x->value, x->length);
    return result;
}

static void set_times(struct ext2_inode_large *inode, struct timespec time)
{
    int64_t seconds = MAX(EARLIEST_TIME, MIN(time.tv_sec, LATEST_TIME));
    uint32_t epoch = (uint32_t)((seconds - EARLIEST_TIME) >> 32);
    uint32_t extra = (uint32_t)time.tv_nsec << EXT4_EPOCH_BITS | epoch;
    inode->i_mtime = inode->i_atime = inode->i_ctime = inode->i_crtime = (uint32_t)seconds;
    inode->i_mtime_extra = inode->i_atime_extra = extra;
    inode->i_ctime_extra = inode->i_crtime_extra = extra;
}

static uint16_t count_links(const struct node *node)
{
    if (!S_ISDIR(node->attributes.mode))
        return (uint16_t)node->link_count;
    size_t count = 2;
    const struct rootfs_entry *child;
    TAILQ_FOREACH(child, &node->children, siblings)
    count += S_ISDIR(child->node->attributes.mode);
    return count > EXT2_LINK_MAX ? 1 : (uint16_t)count; /* 1 stands for "too many to count" */
}

static errcode_t write_attributes(ext2_filsys fs, const struct node *node)
{
    const struct attributes *attributes = &node->attributes;
    struct ext2_inode_large inode;
    errcode_t result =
        ext2fs_read_inode_full(fs, node->inode_number, EXT2_INODE(&inode), sizeof(inode));
    if (result)
        return result;
    inode.i_mode = (uint16_t)attributes->mode;
    inode.i_links_count = count_links(node);
    inode.i_uid = (uint16_t)attributes->uid;
    inode.i_gid = (uint16_t)attributes->gid;
    ext2fs_set_i_uid_high(inode, attributes->uid >> 16);
    ext2fs_set_i_gid_high(inode, attributes->gid >> 16);
    set_times(&inode, attributes->modified);
    result = ext2fs_write_inode_full(fs, node->inode_number, EXT2_INODE(&inode), sizeof(inode));
    return result ? result : write_xattrs(fs, node);
}

static void set_device(struct ext2_inode *inode, dev_t device)
{
    uint32_t high = major(device), low = minor(device);
    if (high < 256 && low < 256)
        inode->i_block[0] = high << 8 | low;
    else
        inode->i_block[1] = (low & 0xff) | (high & 0xfff) << 8 | (low & ~0xffu) << 12;
}

/* Writes anything but a directory or a symbolic link. */
static int write_file(struct ext4_writer *w, const struct node *node, struct err *e)
{
    ext2_ino_t number = node->inode_number;
    struct ext2_inode inode = {.i_mode = (uint16_t)node->attributes.mode, .i_links_count = 1};
    set_device(&inode, node->device);
    ext2fs_inode_alloc_stats2(w->fs, number, +1, 0);
    if (ext4_check(ext2fs_write_new_inode(w->fs, number, &inode), e) < 0)
        return err_code(e);
    if (!S_ISREG(node->attributes.mode))
        return 0;
    if (ext4_write_content(w, number, &inode, node->content, e) < 0)
        return err_code(e);
    return ext4_check(ext2fs_write_inode(w->fs, number, &inode), e);
}

static bool fits_in_one_block(const struct node *directory)
{
    size_t bytes = DOT_ENTRIES_BYTES + sizeof(struct ext2_dir_entry_tail);
    const struct rootfs_entry *child;
    TAILQ_FOREACH(child, &directory->children, siblings)
    bytes += EXT2_DIR_REC_LEN(strlen(child->name));
    return bytes <= EXT4_BLOCK_BYTES;
}

/* Turns the block of "." and ".." into the root of a hash tree whose one leaf is block 1. */
static void make_index_root(ext2_filsys fs, uint8_t block[static EXT4_BLOCK_BYTES])
{
    struct {
        struct ext2_dx_root_info info;
        struct ext2_dx_countlimit entries;
        uint32_t first_leaf;
    } root = {
        .info = {.hash_version = fs->super->s_def_hash_version, .info_length = sizeof(root.info)}};
    size_t room =
        EXT4_BLOCK_BYTES - DOT_ENTRIES_BYTES - sizeof(root.info) - sizeof(struct ext2_dx_tail);
    root.entries.limit = ext2fs_cpu_to_le16(room / sizeof(struct ext2_dx_entry));
    root.entries.count = ext2fs_cpu_to_le16(1);
    root.first_leaf = ext2fs_cpu_to_le32(1);

    ext2fs_set_rec_len(fs, EXT4_BLOCK_BYTES - DOT_ENTRY_BYTES, (void *)(block + DOT_ENTRY_BYTES));
    memset(block + DOT_ENTRIES_BYTES, 0, EXT4_BLOCK_BYTES - DOT_ENTRIES_BYTES);
    memcpy(block + DOT_ENTRIES_BYTES, &root, sizeof(root));
}

/*
 * libext2fs keeps up a directory's hash tree but never starts one, and nor does the kernel once
 * there is a second block. Without one, every insertion and every lookup reads all the names.
 */
static errcode_t index_empty_directory(ext2_filsys fs, ext2_ino_t number)
{
    _Alignas(uint32_t) uint8_t block[EXT4_BLOCK_BYTES];
    struct ext2_inode inode;
    blk64_t first = 0;
    errcode_t result;
    if ((result = ext2fs_expand_dir(fs, number)) ||
        (result = ext2fs_read_inode(fs, number, &inode)) ||
        (result = ext2fs_bmap2(fs, number, &inode, NULL, 0, 0, NULL, &first)) ||
        (result = ext2fs_read_dir_block4(fs, first, block, 0, number)))
        return result;
    make_index_root(fs, block);
    inode.i_flags |= EXT2_INDEX_FL;
    result = ext2fs_write_inode(fs, number, &inode);
    return result ? result : ext2fs_write_dir_block4(fs, first, block, 0, number);
}

static int entry_type(mode_t mode)
{
    static const uint8_t types[] = {
        [S_IFREG >> 12] = EXT2_FT_REG_FILE, [S_IFDIR >> 12] = EXT2_FT_DIR,
        [S_IFCHR >> 12] = EXT2_FT_CHRDEV,   [S_IFBLK >> 12] = EXT2_FT_BLKDEV,
        [S_IFIFO >> 12] = EXT2_FT_FIFO,     [S_IFSOCK >> 12] = EXT2_FT_SOCK,
        [S_IFLNK >> 12] = EXT2_FT_SYMLINK,
    };
    return types[(mode & S_IFMT) >> 12];
}

/* Makes the inode, with its content; a directory stays empty. */
static int write_inode(struct ext4_writer *w, ext2_ino_t parent, struct node *node, struct err *e)
{
    mode_t mode = node->attributes.mode;
    ext2_ino_t *number = &node->inode_number;
    if (!*number && ext4_check(ext2fs_new_inode(w->fs, parent, (int)mode, NULL, number), e) < 0)
        return err_code(e);
    if (S_ISLNK(mode))
        return ext4_check(ext2fs_symlink(w->fs, parent, *number, NULL, node->target), e);
    if (!S_ISDIR(mode))
        return write_file(w, node, e);
    if (ext4_check(ext2fs_mkdir(w->fs, parent, *number, NULL), e) < 0)
        return err_code(e);
    return fits_in_one_block(node) ? 0 : ext4_check(index_empty_directory(w->fs, *number), e);
}

/* On a failure, `path` is left naming the file. */
static int write_tree(struct ext4_writer *w, ext2_ino_t parent, struct node *node, struct buf *path,
                      struct err *e)
{
    if (write_inode(w, parent, node, e) < 0)
        return err_code(e);
    size_t path_length = path->length;
    struct rootfs_entry *child;
    TAILQ_FOREACH(child, &node->children, siblings)
    {
        struct node *next = child->node;
        buf_format(path, "/%s", child->name);
        if (!next->inode_number && write_tree(w, node->inode_number, next, path, e) < 0)
            return err_code(e);
        errcode_t linked = ext2fs_link(w->fs, node->inode_number, child->name, next->inode_number,
                                       entry_type(next->attributes.mode));
        if (ext4_check(linked, e) < 0)
            return err_code(e);
        buf_truncate(path, path_length);
    }
    return ext4_check(write_attributes(w->fs, node), e);
}

static errcode_t free_directory(ext2_filsys fs, ext2_ino_t number)
{
    errcode_t result = ext2fs_punch(fs, number, NULL, NULL, 0, ~0ULL);
    ext2fs_inode_alloc_stats2(fs, number, -1, 1);
    return result ? result : ext2fs_write_inode(fs, number, &(struct ext2_inode){0});
}

/* Opens the disk and takes away the two directories of mke2fs, so that none is a special case. */
static errcode_t open_bare(struct ext4_writer *w)
{
    char path[32];
    TEXT_FORMAT(path, "/proc/self/fd/%d", w->fd);
    errcode_t result =
        ext2fs_open2(path, NULL, EXT2_FLAG_RW | EXT2_FLAG_64BITS, 0, 0, unix_io_manager, &w->fs);
    if (result)
        return result;
    w->fs->default_bitmap_type = EXT2FS_BMAP64_RBTREE;
    if ((result = ext2fs_read_bitmaps(w->fs)) ||
        (result = free_directory(w->fs, EXT2_FIRST_INO(w->fs->super))))
        return result;
    return free_directory(w->fs, EXT2_ROOT_INO);
}

static void writer_free(struct ext4_writer *w)
{
    if (w->fs)
        ext2fs_free(w->fs);
    free(w);
}
DEFINE_DROP(struct ext4_writer *, writer_free)

int ext4_write(struct rootfs *rootfs, int fd, uint64_t size, const struct watcher *watcher,
               struct err *e)
{
    AUTO(writer_free_drop) struct ext4_writer *w = calloc(1, sizeof(*w));
    if (!w)
        return err_no_memory(e);
    w->fd = fd;
    w->watcher = watcher;
    if (ext4_format(fd, size, e) < 0 || ext4_check(open_bare(w), e) < 0)
        return err_wrap(e, "formatting the disk");

    AUTO_BUF struct buf path = {0};
    char shown[200];
    rootfs->root->inode_number = EXT2_ROOT_INO;
    if (write_tree(w, EXT2_ROOT_INO, rootfs->root, &path, e) < 0)
        return err_wrap(e, "writing \"%s\"",
                        text_escape(shown, sizeof(shown), buf_text(&path), path.length));

    /* The file is temporary: syncing it would only make the caller wait. */
    if (ext4_check(ext2fs_close2(w->fs, EXT2_FLAG_FLUSH_NO_SYNC), e) < 0)
        return err_wrap(e, "closing the disk");
    w->fs = NULL;
    return 0;
}
