/* A ring of batches. Each has a thread of its own until the user reaches it. */
#include "snapshot/block_stream.h"

#include <string.h>
#include <sys/param.h>

#include "base/parallel.h"

enum { MAX_BATCHES = 16, LOCAL_BATCH_BLOCKS = 16, REMOTE_BATCH_BLOCKS = 128 };

struct block_batch {
    struct pack_reader *packs;
    size_t count, given;
    uint64_t blocks[REMOTE_BATCH_BLOCKS];
    uint8_t *bytes;

    pthread_t thread;
    bool in_flight; /* while set, its thread owns the other fields and `bytes` */
    struct wanted wanted[REMOTE_BATCH_BLOCKS];
    int result;
    struct err failure;
};

struct block_stream {
    struct tree *tree;
    size_t ring_size, batch_blocks;
    uint64_t next_block; /* the first that no batch has taken */
    size_t started, finished;
    struct block_batch ring[MAX_BATCHES];
};

int block_stream_open(struct tree *tree, struct pack_reader *packs, struct block_stream **out,
                      struct err *e)
{
    struct block_stream *stream = *out = calloc(1, sizeof *stream);
    if (!stream)
        return err_no_memory(e);
    bool remote = pack_reader_is_remote(packs);
    stream->tree = tree;
    stream->ring_size = remote ? MAX_BATCHES : MIN(parallel_cores() + 2, MAX_BATCHES);
    stream->batch_blocks = remote ? REMOTE_BATCH_BLOCKS : LOCAL_BATCH_BLOCKS;
    for (size_t i = 0; i < stream->ring_size; i++)
        stream->ring[i].packs = packs;
    return 0;
}

static void *fetch(void *context)
{
    struct block_batch *batch = context;
    wanted_sort(batch->wanted, batch->count);
    batch->result =
        pack_reader_read(batch->packs, ENTRY_BLOCK, batch->wanted, batch->count, &batch->failure);
    return NULL;
}

static int start_batch(struct block_stream *stream, struct block_batch *batch, struct err *e)
{
    if (!batch->bytes && !(batch->bytes = malloc(stream->batch_blocks * BLOCK_BYTES)))
        return err_no_memory(e);
    uint64_t end = tree_blocks(stream->tree);
    for (batch->count = batch->given = 0; batch->count < stream->batch_blocks; batch->count++) {
        struct wanted *wanted = &batch->wanted[batch->count];
        if (tree_next(stream->tree, &stream->next_block, end, e) < 0)
            return err_code(e);
        if (stream->next_block == end)
            break;
        if (tree_find(stream->tree, stream->next_block, &wanted->ref, e) < 0)
            return err_code(e);
        wanted->plain = batch->bytes + batch->count * BLOCK_BYTES;
        batch->blocks[batch->count] = stream->next_block++;
    }
    batch->in_flight = pthread_create(&batch->thread, NULL, fetch, batch) == 0;
    if (!batch->in_flight)
        fetch(batch);
    return 0;
}

static int fill_ring(struct block_stream *stream, struct err *e)
{
    while (stream->started - stream->finished < stream->ring_size &&
           stream->next_block < tree_blocks(stream->tree)) {
        if (start_batch(stream, &stream->ring[stream->started++ % stream->ring_size], e) < 0)
            return err_code(e);
    }
    return 0;
}

static void await_batch(struct block_batch *batch)
{
    if (batch->in_flight)
        pthread_join(batch->thread, NULL);
    batch->in_flight = false;
}

int block_stream_next(struct block_stream *stream, uint64_t *block, uint8_t out[static BLOCK_BYTES],
                      struct err *e)
{
    for (;; stream->finished++) {
        if (fill_ring(stream, e) < 0)
            return err_code(e);
        if (stream->finished == stream->started)
            return 0;
        struct block_batch *batch = &stream->ring[stream->finished % stream->ring_size];
        await_batch(batch);
        if (batch->result < 0) {
            *e = batch->failure;
            return err_code(e);
        }
        if (batch->given < batch->count) {
            memcpy(out, batch->bytes + batch->given * BLOCK_BYTES, BLOCK_BYTES);
            *block = batch->blocks[batch->given++];
            return 1;
        }
    }
}

void block_stream_close(struct block_stream *stream)
{
    for (size_t i = 0; i < stream->ring_size; i++) {
        await_batch(&stream->ring[i]);
        free(stream->ring[i].bytes);
    }
    free(stream);
}
