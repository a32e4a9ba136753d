/*
 * Each block has one slot that it may occupy, and whoever fills or copies from a slot holds its
 * lock. A slot is known by its hash, so it stays good when the tree advances.
 */
#include "snapshot/block_cache.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/parallel.h"

#define MAX_THREADS 16
#define MAX_RUN 64

/* With the guest's own reads, these must fit the channels that a relayed store allows. */
#define PREFETCH_THREADS 12
/* A list is fetched in parts, so that the blocks which are needed first also come first. */
#define PREFETCH_PART 256
/* Entries of a pack that are further apart than this are fetched by different threads. */
#define PREFETCH_GAP 8

/* Sizes are in blocks. The slot count is prime, as filesystems put metadata at powers of two. */
struct tuning {
    size_t slots;
    size_t window;  /* the furthest that it reads ahead */
    size_t run;     /* what one thread fetches at once: a power of two */
    size_t warm_up; /* how many are used, after a rest, before it reads ahead at all */
};

/*
 * A local store is read ahead to decode on other cores, a remote one to hide its round trips. A
 * start reads a hundred scattered blocks, where guessing would only double what is decoded.
 */
static const struct tuning local_tuning = {.slots = 1021, .window = 16, .run = 4, .warm_up = 256};
static const struct tuning remote_tuning = {.slots = 2039, .window = 1024, .run = MAX_RUN};

struct block_slot {
    pthread_mutex_t lock;
    bool filled, is_listed;
    uint8_t hash[HASH_BYTES];
    /* Hints for reading ahead: the last block that was used or asked for here, plus one. */
    _Atomic uint64_t used, asked, in_used_list;
};

struct block_run {
    struct block_run *next;
    size_t count;
    struct block_ref blocks[MAX_RUN];
};

struct block_cache {
    struct tree *tree;
    struct pack_reader *packs;
    struct tuning tuning;
    struct block_slot *slots;
    uint8_t *memory;
    struct block_sharing sharing; /* or zeros */
    struct block_list *used_list; /* or NULL */
    _Atomic uint64_t uses;        /* of new blocks, since the last rest */

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t queued;
    struct block_run *queue, **queue_end;
    size_t queue_length;
    pthread_t threads[MAX_THREADS];
    size_t thread_count, thread_limit, idle_threads;
    bool resting;
};

int block_cache_open(struct tree *tree, struct pack_reader *packs, struct block_cache **out,
                     struct err *e)
{
    bool remote = pack_reader_is_remote(packs);
    struct tuning tuning = remote ? remote_tuning : local_tuning;
    AUTO_FREE struct block_cache *cache = malloc(sizeof *cache);
    AUTO_FREE struct block_slot *slots = calloc(tuning.slots, sizeof *slots);
    if (!cache || !slots)
        return err_no_memory(e);
    void *memory = mmap(NULL, tuning.slots * BLOCK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return err_sys(e, "making room for a block cache");
    for (size_t i = 0; i < tuning.slots; i++)
        pthread_mutex_init(&slots[i].lock, NULL);
    *cache = (struct block_cache){
        tree,
        packs,
        tuning,
        TAKE(slots),
        memory,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .queued = PTHREAD_COND_INITIALIZER,
        .queue_end = &cache->queue,
        .thread_limit = remote ? MAX_THREADS : MIN(parallel_cores(), MAX_THREADS / 2),
    };
    *out = TAKE(cache);
    return 0;
}

void block_cache_share(struct block_cache *cache, const struct block_sharing *sharing)
{
    cache->sharing = *sharing;
}

static const struct shared_blocks *shared_for(const struct block_cache *cache,
                                              const struct ref *ref)
{
    return ref->locator.origin == ORIGIN_BASE ? cache->sharing.image : cache->sharing.project;
}

static bool needs_fetching(const struct block_cache *cache, const struct ref *ref)
{
    const struct shared_blocks *shared = shared_for(cache, ref);
    return ref->locator.origin != ORIGIN_ZERO && !(shared && shared_blocks_has(shared, ref->hash));
}

static void list_as_missed(struct block_cache *cache, struct block_slot *slot,
                           const struct ref *ref)
{
    struct missed_blocks *missed = cache->sharing.missed;
    if (!missed || slot->is_listed)
        return;
    slot->is_listed = true;
    LOCKED(&cache->lock);
    if (missed->count < MAX_MISSED_BLOCKS)
        missed->refs[missed->count] = *ref;
    missed->count += missed->count < UINT32_MAX;
}

static struct block_slot *slot_of(const struct block_cache *cache, uint64_t block)
{
    return &cache->slots[block % cache->tuning.slots];
}

static uint8_t *bytes_of(const struct block_cache *cache, const struct block_slot *slot)
{
    return cache->memory + (size_t)(slot - cache->slots) * BLOCK_BYTES;
}

/* One call maps the pages, instead of a fault for each. If it fails, the faults do the job. */
static void make_room(const struct block_cache *cache, const struct block_slot *slot)
{
    if (!slot->filled)
        madvise(bytes_of(cache, slot), BLOCK_BYTES, MADV_POPULATE_WRITE);
}

static bool slot_holds(const struct block_slot *slot, const struct ref *ref)
{
    return slot->filled && memcmp(slot->hash, ref->hash, HASH_BYTES) == 0;
}

static void slot_record(struct block_slot *slot, const struct ref *ref, bool filled)
{
    slot->filled = filled;
    slot->is_listed = false;
    memcpy(slot->hash, ref->hash, HASH_BYTES);
}

static int by_place_in_store(const void *first, const void *second)
{
    return locator_compare(&((const struct block_ref *)first)->ref.locator,
                           &((const struct block_ref *)second)->ref.locator);
}

/* A failure is dropped: it is reported if and when someone really reads the block. */
static void fetch_run(struct block_cache *cache, struct block_run *run)
{
    struct wanted wanted[MAX_RUN];
    struct block_slot *held[MAX_RUN];
    size_t count = 0;
    qsort(run->blocks, run->count, sizeof *run->blocks, by_place_in_store);
    for (const struct block_ref *block = run->blocks; block < run->blocks + run->count; block++) {
        struct block_slot *slot = slot_of(cache, block->block);
        if (slot->asked != block->block + 1 || pthread_mutex_trylock(&slot->lock) != 0)
            continue;
        if (slot_holds(slot, &block->ref)) {
            pthread_mutex_unlock(&slot->lock);
            continue;
        }
        make_room(cache, slot);
        wanted[count] = (struct wanted){block->ref, bytes_of(cache, slot)};
        held[count++] = slot;
    }
    struct err ignored;
    bool filled =
        count > 0 && pack_reader_read(cache->packs, ENTRY_BLOCK, wanted, count, &ignored) == 0;
    for (size_t i = 0; i < count; i++) {
        slot_record(held[i], &wanted[i].ref, filled);
        pthread_mutex_unlock(&held[i]->lock);
    }
}

static struct block_run *dequeue(struct block_cache *cache)
{
    struct block_run *run = cache->queue;
    cache->queue = run->next;
    if (--cache->queue_length == 0)
        cache->queue_end = &cache->queue;
    return run;
}

/* Returns NULL when the thread should end. */
static struct block_run *await_run(struct block_cache *cache)
{
    LOCKED(&cache->lock);
    cache->idle_threads++;
    while (!cache->queue && !cache->resting)
        pthread_cond_wait(&cache->queued, &cache->lock);
    cache->idle_threads--;
    return cache->resting ? NULL : dequeue(cache);
}

static void *fetch_runs(void *context)
{
    for (struct block_run *run; (run = await_run(context)); free(run))
        fetch_run(context, run);
    return NULL;
}

static void enqueue(struct block_cache *cache, const struct block_run *run)
{
    LOCKED(&cache->lock);
    struct block_run *copy = cache->resting ? NULL : malloc(sizeof *copy);
    if (!copy)
        return;
    /* A reader that outruns the threads has already fetched what is oldest. */
    if (cache->queue_length >= cache->tuning.slots / cache->tuning.run)
        free(dequeue(cache));
    *copy = *run;
    *cache->queue_end = copy;
    cache->queue_end = &copy->next;
    if (++cache->queue_length > cache->idle_threads && cache->thread_count < cache->thread_limit &&
        pthread_create(&cache->threads[cache->thread_count], NULL, fetch_runs, cache) == 0)
        cache->thread_count++;
    pthread_cond_signal(&cache->queued);
}

/* Has the threads fetch those of these blocks that nobody has asked for yet. */
static void ask_for(struct block_cache *cache, uint64_t first, uint64_t end)
{
    struct block_run run = {0};
    struct err ignored;
    for (uint64_t block = first; block < MIN(end, tree_blocks(cache->tree)); block++) {
        struct block_ref *next = &run.blocks[run.count];
        if (atomic_exchange(&slot_of(cache, block)->asked, block + 1) == block + 1)
            continue;
        if (tree_find(cache->tree, block, &next->ref, &ignored) < 0)
            break;
        next->block = block;
        run.count += needs_fetching(cache, &next->ref);
        if (run.count == cache->tuning.run) {
            enqueue(cache, &run);
            run.count = 0;
        }
    }
    if (run.count > 0)
        enqueue(cache, &run);
}

static bool is_shared(struct block_cache *cache, uint64_t block)
{
    struct ref ref;
    struct err ignored;
    return tree_find(cache->tree, block, &ref, &ignored) == 0 &&
           ref.locator.origin != ORIGIN_ZERO && !needs_fetching(cache, &ref);
}

/* Notes that blocks `first` to `last` are about to be used, and asks for what may come next. */
static void look_ahead(struct block_cache *cache, uint64_t first, uint64_t last)
{
    if (slot_of(cache, last)->used == last + 1)
        return;
    for (uint64_t block = first; block <= last; block++)
        slot_of(cache, block)->used = block + 1;
    /* Where another guest has been, the blocks that are not shared are those that it passed by. */
    if (is_shared(cache, last) ||
        atomic_fetch_add(&cache->uses, last - first + 1) < cache->tuning.warm_up)
        return;
    uint64_t recent = 0, run = cache->tuning.run;
    for (uint64_t block = last - MIN(last, cache->tuning.window); block < last; block++)
        recent += slot_of(cache, block)->used == block + 1;

    /* The far end moves in whole runs, or a sequential reader would ask for one block at a time. */
    uint64_t end = last + 1 + recent;
    ask_for(cache, first + 1, recent >= run ? end & ~(run - 1) : end);
}

struct prefetch {
    struct block_cache *cache;
    struct block_ref blocks[PREFETCH_PART];
    size_t count;
    size_t starts[PREFETCH_PART + 1]; /* each task takes the blocks up to the next one's */
};

static int preload_node(void *context, size_t index, struct err *e)
{
    const struct prefetch *prefetch = context;
    return tree_preload(prefetch->cache->tree, prefetch->blocks[prefetch->starts[index]].block, e);
}

static int prefetch_run(void *context, size_t index, struct err *e)
{
    const struct prefetch *prefetch = context;
    struct block_run run = {.count = prefetch->starts[index + 1] - prefetch->starts[index]};
    memcpy(run.blocks, prefetch->blocks + prefetch->starts[index], run.count * sizeof *run.blocks);
    fetch_run(prefetch->cache, &run);
    return 0;
}

static int by_number(const void *first, const void *second)
{
    const struct block_ref *a = first, *b = second;
    return (a->block > b->block) - (a->block < b->block);
}

static int preload_nodes(struct prefetch *prefetch, struct err *e)
{
    const struct block_ref *blocks = prefetch->blocks;
    size_t tasks = 0;
    qsort(prefetch->blocks, prefetch->count, sizeof *blocks, by_number);
    for (size_t i = 0; i < prefetch->count; i++) {
        if (i == 0 || blocks[i].block / NODE_FANOUT != blocks[i - 1].block / NODE_FANOUT)
            prefetch->starts[tasks++] = i;
    }
    return parallel_run(tasks, PREFETCH_THREADS, preload_node, prefetch, e);
}

static int prefetch_blocks(struct prefetch *prefetch, struct err *e)
{
    struct block_cache *cache = prefetch->cache;
    struct block_ref *blocks = prefetch->blocks;
    size_t count = 0, tasks = 0;
    for (size_t i = 0; i < prefetch->count; i++) {
        uint64_t block = blocks[count].block = blocks[i].block;
        if (tree_find(cache->tree, block, &blocks[count].ref, e) < 0)
            return err_code(e);
        slot_of(cache, block)->asked = block + 1;
        count += needs_fetching(cache, &blocks[count].ref);
    }
    qsort(blocks, count, sizeof *blocks, by_place_in_store);
    for (size_t i = 0; i < count; i++) {
        const struct locator *place = &blocks[i].ref.locator, *last = &blocks[i - !!i].ref.locator;
        if (i == 0 || i - prefetch->starts[tasks - 1] == MAX_RUN ||
            memcmp(&place->pack, &last->pack, sizeof place->pack) != 0 ||
            place->entry - last->entry > PREFETCH_GAP)
            prefetch->starts[tasks++] = i;
    }
    prefetch->starts[tasks] = count;
    return parallel_run(tasks, PREFETCH_THREADS, prefetch_run, prefetch, e);
}

void block_cache_prefetch(struct block_cache *cache, const struct block_list *list)
{
    struct err ignored;
    for (uint32_t next = 0; next < list->count;) {
        struct prefetch prefetch = {.cache = cache};
        for (; next < list->count && prefetch.count < PREFETCH_PART; next++) {
            prefetch.blocks[prefetch.count].block = list->blocks[next];
            prefetch.count += list->blocks[next] < tree_blocks(cache->tree);
        }
        if (preload_nodes(&prefetch, &ignored) < 0 || prefetch_blocks(&prefetch, &ignored) < 0)
            return;
    }
}

void block_cache_list_uses(struct block_cache *cache, struct block_list *used)
{
    cache->used_list = used;
}

static void list_as_used(struct block_cache *cache, uint64_t block)
{
    struct block_list *list = cache->used_list;
    if (!list || list->count >= MAX_FIRST_BLOCKS ||
        atomic_exchange(&slot_of(cache, block)->in_used_list, block + 1) == block + 1)
        return;
    LOCKED(&cache->lock);
    if (list->count < MAX_FIRST_BLOCKS) {
        list->blocks[list->count] = (uint32_t)block;
        list->count++;
    }
}

static int read_in_block(struct block_cache *cache, uint64_t offset, void *out, size_t length,
                         struct err *e)
{
    struct block_slot *slot = slot_of(cache, offset / BLOCK_BYTES);
    struct wanted wanted = {.plain = bytes_of(cache, slot)};
    if (tree_find(cache->tree, offset / BLOCK_BYTES, &wanted.ref, e) < 0)
        return err_code(e);
    if (wanted.ref.locator.origin == ORIGIN_ZERO) {
        memset(out, 0, length);
        return 0;
    }
    list_as_used(cache, offset / BLOCK_BYTES);
    const struct shared_blocks *shared = shared_for(cache, &wanted.ref);
    if (shared && shared_blocks_read(shared, wanted.ref.hash, offset % BLOCK_BYTES, out, length))
        return 0;
    LOCKED(&slot->lock);
    if (!slot_holds(slot, &wanted.ref)) {
        make_room(cache, slot);
        int result = pack_reader_read(cache->packs, ENTRY_BLOCK, &wanted, 1, e);
        slot_record(slot, &wanted.ref, result == 0);
        if (result < 0)
            return result;
    }
    list_as_missed(cache, slot, &wanted.ref);
    memcpy(out, wanted.plain + offset % BLOCK_BYTES, length);
    return 0;
}

int block_cache_read(struct block_cache *cache, uint64_t offset, void *out, size_t length,
                     enum read_ahead ahead, struct err *e)
{
    if (ahead == READ_AHEAD && length > 0)
        look_ahead(cache, offset / BLOCK_BYTES, (offset + length - 1) / BLOCK_BYTES);
    for (size_t done = 0, part; done < length; done += part) {
        part = MIN(length - done, BLOCK_BYTES - (offset + done) % BLOCK_BYTES);
        if (read_in_block(cache, offset + done, (uint8_t *)out + done, part, e) < 0)
            return err_code(e);
    }
    return 0;
}

static void set_resting(struct block_cache *cache, bool resting)
{
    LOCKED(&cache->lock);
    cache->resting = resting;
    while (cache->queue)
        free(dequeue(cache));
    pthread_cond_broadcast(&cache->queued);
}

void block_cache_rest(struct block_cache *cache)
{
    set_resting(cache, true);
    while (cache->thread_count > 0)
        pthread_join(cache->threads[--cache->thread_count], NULL);
    for (struct block_slot *slot = cache->slots; slot < cache->slots + cache->tuning.slots;
         slot++) {
        LOCKED(&slot->lock);
        if (slot->filled)
            madvise(bytes_of(cache, slot), BLOCK_BYTES, MADV_DONTNEED);
        slot->filled = false;
        slot->used = slot->asked = 0;
    }
    if (cache->sharing.image) {
        shared_blocks_rest(cache->sharing.image);
        shared_blocks_rest(cache->sharing.project);
    }
    cache->uses = 0;
    set_resting(cache, false);
}

void block_cache_close(struct block_cache *cache)
{
    block_cache_rest(cache);
    munmap(cache->memory, cache->tuning.slots * BLOCK_BYTES);
    free(cache->slots);
    free(cache);
}
