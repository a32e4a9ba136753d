/*
 * The file is an index of slots, and then a block for each. A slot's stamp is 0 while it is empty
 * or being filled, and no other stamp is used twice. So a reader that finds the same stamp before
 * and after its copy has the right bytes.
 */
#include "snapshot/shared_blocks.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

/* A block may lie in any slot of one set. */
enum { SET_SLOTS = 16 };

struct slot {
    _Atomic uint64_t stamp;
    uint8_t hash[HASH_BYTES];
};

struct shared_blocks {
    int reading_fd, writing_fd;
    size_t sets;
    struct slot *index;
    uint64_t last_stamp;
    _Atomic uint64_t filled;
};

#define SET_INDEX_BYTES (SET_SLOTS * sizeof(struct slot))
#define SET_BYTES ((uint64_t)SET_SLOTS * BLOCK_BYTES)

static size_t index_bytes(size_t sets)
{
    return roundup(sets * SET_INDEX_BYTES, BLOCK_BYTES);
}

/* The index has 1/1,638 of the blocks' size, so only one count of sets gives a file's size. */
static size_t sets_in(uint64_t file_size)
{
    size_t sets = file_size / (SET_BYTES + SET_INDEX_BYTES);
    return sets * SET_BYTES + index_bytes(sets) == file_size ? sets : 0;
}

static int map_index(struct shared_blocks *blocks, int fd, int protection, struct err *e)
{
    void *index = mmap(NULL, index_bytes(blocks->sets), protection, MAP_SHARED, fd, 0);
    if (index == MAP_FAILED)
        return err_sys(e, "mapping a cache of blocks");
    blocks->index = index;
    return 0;
}

int shared_blocks_make(uint64_t bytes, struct shared_blocks **out, struct err *e)
{
    char path[32];
    AUTO(shared_blocks_close_drop) struct shared_blocks *blocks = malloc(sizeof *blocks);
    if (!blocks)
        return err_no_memory(e);
    int fd = memfd_create("blocks", MFD_CLOEXEC);
    size_t sets = MAX(1, bytes / SET_BYTES);
    *blocks = (struct shared_blocks){.reading_fd = -1, .writing_fd = fd, .sets = sets};
    TEXT_FORMAT(path, "/proc/self/fd/%d", fd);
    if (fd < 0 || ftruncate(fd, (off_t)(index_bytes(sets) + sets * SET_BYTES)) < 0 ||
        (blocks->reading_fd = open(path, O_RDONLY | O_CLOEXEC)) < 0 || fchmod(fd, 0) < 0)
        return err_sys(e, "making a cache of blocks");
    if (map_index(blocks, fd, PROT_READ | PROT_WRITE, e) < 0)
        return err_code(e);
    *out = TAKE(blocks);
    return 0;
}

int shared_blocks_open(int reading_fd, struct shared_blocks **out, struct err *e)
{
    struct stat status;
    AUTO_FD int fd = reading_fd;
    if (fstat(fd, &status) < 0)
        return err_sys(e, "opening a cache of blocks");
    AUTO(shared_blocks_close_drop) struct shared_blocks *blocks = malloc(sizeof *blocks);
    if (!blocks)
        return err_no_memory(e);
    *blocks = (struct shared_blocks){
        .reading_fd = fd_take(&fd), .writing_fd = -1, .sets = sets_in((uint64_t)status.st_size)};
    if (map_index(blocks, blocks->reading_fd, PROT_READ, e) < 0)
        return err_code(e);
    *out = TAKE(blocks);
    return 0;
}

void shared_blocks_close(struct shared_blocks *blocks)
{
    if (blocks->index)
        munmap(blocks->index, index_bytes(blocks->sets));
    fd_drop(&blocks->reading_fd);
    fd_drop(&blocks->writing_fd);
    free(blocks);
}

int shared_blocks_reading_fd(const struct shared_blocks *blocks)
{
    return blocks->reading_fd;
}

int shared_blocks_writing_fd(const struct shared_blocks *blocks)
{
    return blocks->writing_fd;
}

uint64_t shared_blocks_bytes(const struct shared_blocks *blocks)
{
    return blocks->filled * BLOCK_BYTES;
}

static struct slot *set_of(const struct shared_blocks *blocks, const uint8_t *hash)
{
    uint64_t number;
    memcpy(&number, hash, sizeof number);
    return blocks->index + number % blocks->sets * SET_SLOTS;
}

static uint64_t place_of(const struct shared_blocks *blocks, const struct slot *slot)
{
    return index_bytes(blocks->sets) + (uint64_t)(slot - blocks->index) * BLOCK_BYTES;
}

static const struct slot *find(const struct shared_blocks *blocks, const uint8_t *hash,
                               uint64_t *stamp)
{
    const struct slot *set = set_of(blocks, hash);
    for (const struct slot *slot = set; slot < set + SET_SLOTS; slot++) {
        if ((*stamp = slot->stamp) && memcmp(slot->hash, hash, HASH_BYTES) == 0)
            return slot;
    }
    return NULL;
}

bool shared_blocks_has(const struct shared_blocks *blocks, const uint8_t hash[static HASH_BYTES])
{
    uint64_t stamp;
    return find(blocks, hash, &stamp) != NULL;
}

/* The blocks are not mapped, so that they take no page tables and are no reader's own memory. */
bool shared_blocks_read(const struct shared_blocks *blocks, const uint8_t hash[static HASH_BYTES],
                        size_t offset, void *out, size_t length)
{
    uint64_t stamp;
    const struct slot *slot = find(blocks, hash, &stamp);
    if (!slot || io_read_at(blocks->reading_fd, out, length, place_of(blocks, slot) + offset) < 0)
        return false;
    atomic_thread_fence(memory_order_acquire);
    return slot->stamp == stamp;
}

int shared_blocks_add(struct shared_blocks *blocks, const uint8_t hash[static HASH_BYTES],
                      const uint8_t plain[static BLOCK_BYTES], struct err *e)
{
    struct slot *set = set_of(blocks, hash), *oldest = set;
    if (shared_blocks_has(blocks, hash))
        return 0;
    for (struct slot *slot = set; slot < set + SET_SLOTS; slot++)
        oldest = slot->stamp < oldest->stamp ? slot : oldest;
    blocks->filled -= atomic_exchange(&oldest->stamp, 0) != 0;
    atomic_thread_fence(memory_order_release);
    if (io_write_at(blocks->writing_fd, plain, BLOCK_BYTES, place_of(blocks, oldest)) < 0)
        return err_sys(e, "filling a cache of blocks");
    memcpy(oldest->hash, hash, HASH_BYTES);
    oldest->stamp = ++blocks->last_stamp;
    blocks->filled++;
    return 0;
}

/* The index goes first, so that a reader who has copied from a hole finds its stamp gone. */
void shared_blocks_empty_by_fd(int writing_fd)
{
    const int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    struct stat status;
    if (fstat(writing_fd, &status) == 0 &&
        fallocate(writing_fd, mode, 0, (off_t)index_bytes(sets_in((uint64_t)status.st_size))) == 0)
        fallocate(writing_fd, mode, 0, status.st_size);
}

void shared_blocks_empty(struct shared_blocks *blocks)
{
    shared_blocks_empty_by_fd(blocks->writing_fd);
    blocks->filled = 0;
}

void shared_blocks_rest(const struct shared_blocks *blocks)
{
    madvise(blocks->index, index_bytes(blocks->sets), MADV_DONTNEED);
}
