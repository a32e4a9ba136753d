#include "catalog/memory_state.h"

#include <endian.h>
#include <sys/mman.h>

#include "base/io.h"
#include "snapshot/block_cache.h"

void memory_state_free(struct memory_state *state)
{
    buf_free(&state->devices);
    buf_free(&state->commands);
}

static int write_part(int fd, const struct buf *part)
{
    const uint32_t length = htole32((uint32_t)part->length);
    return io_write(fd, &length, sizeof length) < 0 ? -1 : io_write(fd, part->bytes, part->length);
}

int memory_state_write(const struct memory_state *state, struct err *e)
{
    AUTO_FD int fd = memfd_create("memory-state", MFD_CLOEXEC);
    if (fd < 0 || write_part(fd, &state->devices) < 0 || write_part(fd, &state->commands) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return err_sys(e, "writing down a VM's state");
    return fd_take(&fd);
}

/* Moves `at` past the part, which has to end before `end`. */
static int read_part(struct block_cache *cache, uint64_t *at, uint64_t end, struct buf *out,
                     struct err *e)
{
    uint32_t length;
    if (block_cache_read(cache, *at, &length, sizeof length, NO_READ_AHEAD, e) < 0)
        return err_code(e);
    length = le32toh(length);
    uint64_t start = *at + sizeof length;
    *at = start + length;
    if (length == 0 || *at + sizeof length > end)
        return err_set(e, -EBADMSG, "the state that follows its memory is malformed");
    void *room = buf_extend(out, length);
    return room ? block_cache_read(cache, start, room, length, NO_READ_AHEAD, e) : err_no_memory(e);
}

int memory_state_read(struct service *service, const struct source *snapshot,
                      struct memory_state *out, struct err *e)
{
    AUTO(pack_reader_close_drop) struct pack_reader *packs = NULL;
    AUTO(tree_close_drop) struct tree *tree = NULL;
    AUTO(block_cache_close_drop) struct block_cache *cache = NULL;
    const struct tree_root *root = &snapshot->record.memory.root;
    uint64_t at = root->disk_size - MEMORY_STATE_BYTES;
    if (pack_reader_open(service->store, service->store, &snapshot->content, &packs, e) < 0 ||
        tree_open(packs, root, &tree, e) < 0 || block_cache_open(tree, packs, &cache, e) < 0 ||
        read_part(cache, &at, root->disk_size, &out->devices, e) < 0)
        return err_code(e);
    return read_part(cache, &at, root->disk_size, &out->commands, e);
}
