#include "snapshot/content.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/parallel.h"
#include "snapshot/block_stream.h"

void content_source_wipe(struct content_source *source)
{
    explicit_bzero(source, sizeof *source);
}

struct content_import {
    int disk_fd;
    struct pack_writer *writer;
    struct block_ref *blocks;
    size_t count;
};

/* Appends a struct block_ref for each block that is not wholly in a hole. */
static int list_blocks(int disk_fd, struct buf *out, struct err *e)
{
    for (uint64_t block = 0;;) {
        off_t data = lseek(disk_fd, (off_t)(block * BLOCK_BYTES), SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            return buf_check(out, e);
        off_t hole = data < 0 ? -1 : lseek(disk_fd, data, SEEK_HOLE);
        if (hole < 0)
            return err_sys(e, "looking for the disk's data");
        for (block = (uint64_t)data / BLOCK_BYTES; block * BLOCK_BYTES < (uint64_t)hole; block++)
            buf_add(out, &(struct block_ref){.block = block}, sizeof(struct block_ref));
    }
}

static int import_batch(void *context, size_t index, struct err *e)
{
    const struct content_import *import = context;
    struct block_ref *blocks = import->blocks + index * PACK_WRITER_BATCH;
    size_t count = MIN(PACK_WRITER_BATCH, import->count - index * PACK_WRITER_BATCH);
    struct ref refs[PACK_WRITER_BATCH];
    AUTO_FREE uint8_t *plain = calloc(count, BLOCK_BYTES);
    if (!plain)
        return err_no_memory(e);
    for (size_t i = 0; i < count; i++)
        if (io_read_at(import->disk_fd, plain + i * BLOCK_BYTES, BLOCK_BYTES,
                       blocks[i].block * BLOCK_BYTES) < 0)
            return err_sys(e, "reading the disk");
    if (pack_writer_add(import->writer, ENTRY_BLOCK, plain, count, refs, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < count; i++)
        blocks[i].ref = refs[i];
    return 0;
}

int content_store_image(struct store *store, const struct owner *image, struct pack_tag tag,
                        int disk_fd, struct tree_root *out, struct err *e)
{
    AUTO(tree_close_drop) struct tree *empty = NULL;
    AUTO(pack_writer_close_drop) struct pack_writer *writer = NULL;
    AUTO_BUF struct buf list = {0};
    struct stat status;
    if (fstat(disk_fd, &status) < 0)
        return err_sys(e, "examining the disk");
    if (tree_open(NULL, &(struct tree_root){.disk_size = (uint64_t)status.st_size}, &empty, e) <
            0 ||
        list_blocks(disk_fd, &list, e) < 0 || pack_writer_open(store, image, tag, &writer, e) < 0)
        return err_code(e);

    struct content_import import = {disk_fd, writer, (void *)list.bytes,
                                    list.length / sizeof *import.blocks};
    size_t batches = howmany(import.count, PACK_WRITER_BATCH);
    if (parallel_run(batches, pack_writer_threads(), import_batch, &import, e) < 0 ||
        tree_derive(empty, import.blocks, import.count, writer, out, e) < 0)
        return err_code(e);
    return pack_writer_commit(writer, e);
}

struct content_reader {
    struct content_source source;
    struct pack_reader *packs;
    struct tree *tree;
    struct block_stream *stream;
};

int content_open(struct store *store, const struct content_source *source,
                 struct content_reader **out, struct err *e)
{
    AUTO(content_close_drop) struct content_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return err_no_memory(e);
    reader->source = *source;
    if (pack_reader_open(store, store, &reader->source, &reader->packs, e) < 0 ||
        tree_open(reader->packs, &source->root, &reader->tree, e) < 0 ||
        block_stream_open(reader->tree, reader->packs, &reader->stream, e) < 0)
        return err_wrap(e, "reading %s", source->name);
    *out = TAKE(reader);
    return 0;
}

int content_next(struct content_reader *reader, uint64_t *offset, uint8_t block[static BLOCK_BYTES],
                 struct err *e)
{
    uint64_t number = 0;
    int more = block_stream_next(reader->stream, &number, block, e);
    if (more > 0)
        *offset = number * BLOCK_BYTES;
    return more < 0 ? err_wrap(e, "reading %s", reader->source.name) : more;
}

void content_close(struct content_reader *reader)
{
    block_stream_close_drop(&reader->stream);
    tree_close_drop(&reader->tree);
    pack_reader_close_drop(&reader->packs);
    content_source_wipe(&reader->source);
    free(reader);
}
