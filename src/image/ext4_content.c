#include "image/ext4_content.h"

#include <sys/param.h>

#include "base/io.h"
#include "base/sparse_stream.h"
#include "image/ext4_format.h"

struct growing_file {
    struct ext4_writer *writer;
    ext2_extent_handle_t extents;
    struct ext2fs_extent last; /* not in the tree yet, since the next blocks may lengthen it */
    blk64_t block_count;
};

DEFINE_DROP(ext2_extent_handle_t, ext2fs_extent_free)

int ext4_check(errcode_t result, struct err *e)
{
    switch (result) {
    case 0:
        return 0;
    case EXT2_ET_BLOCK_ALLOC_FAIL:
        return err_set(e, -ENOSPC, "the disk is full; raise --disk-size");
    case EXT2_ET_INODE_ALLOC_FAIL:
        return err_set(e, -ENOSPC, "the disk has no inodes left; raise --disk-size");
    case EXT2_ET_EA_NO_SPACE:
        return err_set(e, -E2BIG, "its extended attributes do not fit in %d bytes",
                       EXT4_BLOCK_BYTES);
    default:
        initialize_ext2_error_table();
        return err_set(e, -EIO, "%s", error_message(result));
    }
}

static errcode_t insert_last_extent(struct growing_file *file)
{
    if (file->last.e_len == 0)
        return 0;
    errcode_t result = ext2fs_extent_insert(file->extents, EXT2_EXTENT_INSERT_AFTER, &file->last);
    return result ? result : ext2fs_extent_fix_parents(file->extents);
}

static errcode_t add_extent(struct growing_file *file, blk64_t logical, blk64_t physical,
                            uint32_t count)
{
    struct ext2fs_extent *last = &file->last;
    file->block_count += count;
    if (last->e_len > 0 && last->e_lblk + last->e_len == logical &&
        last->e_pblk + last->e_len == physical && last->e_len + count <= EXT_INIT_MAX_LEN) {
        last->e_len += count;
        return 0;
    }
    errcode_t result = insert_last_extent(file);
    *last = (struct ext2fs_extent){.e_lblk = logical, .e_pblk = physical, .e_len = count};
    return result;
}

static int write_blocks(struct growing_file *file, blk64_t logical, const uint8_t *bytes,
                        blk64_t count, struct err *e)
{
    struct ext4_writer *w = file->writer;
    while (count > 0) {
        blk64_t physical, got;
        if (ext4_check(ext2fs_new_range(w->fs, 0, w->next_block, count, NULL, &physical, &got), e))
            return err_code(e);
        ext2fs_block_alloc_stats_range(w->fs, physical, (blk_t)got, +1);
        w->next_block = physical + got;
        if (io_write_at(w->fd, bytes, got * EXT4_BLOCK_BYTES, physical * EXT4_BLOCK_BYTES) < 0)
            return err_sys(e, "writing a temporary file in %s", temporary_directory());
        if (ext4_check(add_extent(file, logical, physical, (uint32_t)got), e) < 0)
            return err_code(e);
        logical += got;
        bytes += got * EXT4_BLOCK_BYTES;
        count -= got;
    }
    return 0;
}

/* Writes the first `length` bytes of the writer's chunk, which belong at the aligned `at`. */
static int write_chunk(struct growing_file *file, uint64_t at, size_t length, struct err *e)
{
    uint8_t *chunk = file->writer->chunk;
    size_t count = howmany(length, EXT4_BLOCK_BYTES);
    memset(chunk + length, 0, count * EXT4_BLOCK_BYTES - length);
    for (size_t first = 0, end = 0; first < count; first = ++end) {
        while (end < count && !bytes_are_zero(chunk + end * EXT4_BLOCK_BYTES, EXT4_BLOCK_BYTES))
            end++;
        if (write_blocks(file, at / EXT4_BLOCK_BYTES + first, chunk + first * EXT4_BLOCK_BYTES,
                         end - first, e) < 0)
            return err_code(e);
    }
    return 0;
}

int ext4_write_content(struct ext4_writer *writer, ext2_ino_t number, struct ext2_inode *inode,
                       struct span content, struct err *e)
{
    if (content.length > (uint64_t)UINT32_MAX * EXT4_BLOCK_BYTES)
        return err_set(e, -EFBIG, "ext4 holds no file of 16 TiB or more");
    AUTO(ext2fs_extent_free_drop) ext2_extent_handle_t extents = NULL;
    if (ext4_check(ext2fs_extent_open2(writer->fs, number, inode, &extents), e) < 0)
        return err_code(e);
    struct growing_file file = {.writer = writer, .extents = extents};

    for (uint64_t at = 0; at < content.length;) {
        size_t length = MIN(content.length - at, sizeof(writer->chunk));
        if (io_read_at(content.fd, writer->chunk, length, content.offset + at) < 0)
            return err_sys(e, "reading a temporary file");
        if (write_chunk(&file, at, length, e) < 0 ||
            watcher_advance(writer->watcher, length, e) < 0)
            return err_code(e);
        at += length;
        if (at < content.length)
            at = span_skip_hole(content, at) / EXT4_BLOCK_BYTES * EXT4_BLOCK_BYTES;
    }
    if (ext4_check(insert_last_extent(&file), e) < 0 ||
        ext4_check(ext2fs_iblk_add_blocks(writer->fs, inode, file.block_count), e) < 0)
        return err_code(e);
    return ext4_check(ext2fs_inode_size_set(writer->fs, inode, (ext2_off64_t)content.length), e);
}
