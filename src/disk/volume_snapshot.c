/*
 * A block is stored once for each overlay that changed it, as it reads through that overlay. The
 * overlay's map remembers where it went, so a snapshot stores only what was not stored ahead of
 * it, and a second try only what the first one lost.
 */
#include "disk/volume_state.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/parallel.h"
#include "base/text.h"

/* Fewer blocks than this take a snapshot a few milliseconds, and are mostly the journal anyway. */
#define WORTH_STORING_AHEAD 64
/* Storing at leisure stops, until the next snapshot, once this many blocks were stored in vain. */
#define WASTE_LIMIT 2048
#define FULL_BLOCK_QUIET_MS 100
#define SHUT_DOWN_TIMEOUT_MS 100

struct store_job {
    struct volume *volume;
    struct overlay *overlay;
    bool ahead;
    const struct block_version *blocks;
    size_t count, batch;
};

static void announce_packs(struct volume *volume)
{
    volume->spec.gauge->open_packs_stamp = pack_writer_committed_bytes(volume->pack_writer);
}

static bool may_store_ahead(const struct volume *volume)
{
    const struct disk_budget *budget = volume->spec.budget;
    return !volume->is_cut && allowance_left(&budget->store) > budget->kept_for_snapshots;
}

static int read_batch(const struct store_job *job, const struct block_version *blocks, size_t count,
                      uint8_t *out, struct err *e)
{
    STACK_SHARED(job->volume);
    size_t i = 0;
    do {
        if (volume_read_from(job->volume, job->overlay, (uint64_t)blocks[i].block * BLOCK_BYTES,
                             out + i * BLOCK_BYTES, BLOCK_BYTES, NO_READ_AHEAD, e) < 0)
            return err_code(e);
    } while (++i < count);
    return 0;
}

/* Returns 1 if the parent has the same block in that place, and gives its ref. */
static int find_in_parent(struct volume *volume, uint64_t block, const uint8_t *plain,
                          struct ref *out, struct err *e)
{
    uint8_t hash[HASH_BYTES];
    if (entry_hash(plain, hash, e) < 0 || tree_find(volume->tree, block, out, e) < 0)
        return err_code(e);
    return memcmp(hash, out->hash, sizeof hash) == 0;
}

/*
 * A VM's pages count as written from its start, so most are as its last snapshot has them. Only the
 * others are stored, and those still go into the pack together.
 */
static int store_changed(struct volume *volume, const struct block_version *blocks, size_t count,
                         uint8_t *plain, struct ref *refs, struct err *e)
{
    size_t places[PACK_WRITER_BATCH], changed = 0;
    struct ref stored[PACK_WRITER_BATCH];
    for (size_t i = 0; i < count; i++) {
        const uint8_t *bytes = plain + i * BLOCK_BYTES;
        int is_same = volume->spec.is_memory
                          ? find_in_parent(volume, blocks[i].block, bytes, &refs[i], e)
                          : 0;
        if (is_same < 0)
            return is_same;
        if (!is_same && changed < i)
            memcpy(plain + changed * BLOCK_BYTES, bytes, BLOCK_BYTES);
        if (!is_same)
            places[changed++] = i;
    }
    if (changed && pack_writer_add(volume->pack_writer, ENTRY_BLOCK, plain, changed, stored, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < changed; i++)
        refs[places[i]] = stored[i];
    return 0;
}

static int store_batch(void *context, size_t index, struct err *e)
{
    const struct store_job *job = context;
    if (job->ahead && !may_store_ahead(job->volume))
        return 0;
    const struct block_version *blocks = job->blocks + index * job->batch;
    size_t count = MIN(job->batch, job->count - index * job->batch);
    struct ref refs[PACK_WRITER_BATCH];
    AUTO_FREE uint8_t *plain = malloc(job->batch * BLOCK_BYTES);
    if (!plain)
        return err_no_memory(e);
    if (read_batch(job, blocks, count, plain, e) < 0 ||
        store_changed(job->volume, blocks, count, plain, refs, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < count; i++)
        block_map_set_stored(job->overlay->map, blocks[i], &refs[i]);
    return 0;
}

/* `list` is of struct block_version. */
static int run_job(struct store_job job, const struct buf *list, unsigned threads, struct err *e)
{
    job.blocks = (const void *)list->bytes;
    job.count = list->length / sizeof *job.blocks;
    /* A few blocks go one by one, so that they too are spread over the cores. */
    job.batch = job.count < WORTH_STORING_AHEAD ? 1 : PACK_WRITER_BATCH;
    int result = parallel_run(howmany(job.count, job.batch), threads, store_batch, &job, e);
    announce_packs(job.volume);
    return result;
}

static void forget_lost_packs(struct volume *volume)
{
    STACK_SHARED(volume);
    pack_writer_abandon(volume->pack_writer);
    for (struct overlay *overlay = volume->top; overlay; overlay = overlay->older)
        block_map_forget_lost(overlay->map, volume->pack_writer);
    announce_packs(volume);
    volume->spec.gauge->open_bytes = pack_writer_committed_bytes(volume->pack_writer);
}

static int fail_storing(struct volume *volume, struct err *e)
{
    forget_lost_packs(volume);
    return err_code(e);
}

/* The overlay stays open while `storing` is held, though a cut may put another above it. */
static struct overlay *current_top(struct volume *volume)
{
    STACK_SHARED(volume);
    return volume->top;
}

int volume_store_ahead(struct volume *volume, enum urgency urgency, struct err *e)
{
    if (!may_store_ahead(volume))
        return 0;
    LOCKED(&volume->storing);
    struct store_job job = {volume, current_top(volume), .ahead = true};
    bool leisurely = urgency == AT_LEISURE;
    if (leisurely && block_map_wasted(job.overlay->map) >= WASTE_LIMIT)
        return 0;
    /* A flush writes each block once, so one that it has filled will stay as it is. */
    AUTO_BUF struct buf list = {0};
    uint32_t quiet_if_full = leisurely ? FULL_BLOCK_QUIET_MS : 0;
    if (block_map_list_unstored(job.overlay->map, VOLUME_QUIET_MS, quiet_if_full, &list, e) < 0)
        return err_code(e);
    if (list.length < WORTH_STORING_AHEAD * sizeof(struct block_version))
        return 0;
    if (run_job(job, &list, leisurely ? 1 : pack_writer_threads(), e) < 0)
        return fail_storing(volume, e);
    return 1;
}

int volume_commit_ahead(struct volume *volume, struct err *e)
{
    if (volume->is_cut)
        return 0;
    LOCKED(&volume->storing);
    if (pack_writer_commit(volume->pack_writer, e) < 0)
        return fail_storing(volume, e);
    announce_packs(volume);
    return 0;
}

int volume_cut(struct volume *volume, struct err *e)
{
    STACK_ALONE(volume);
    uint64_t end = tree_blocks(volume->tree);
    if (block_map_next(volume->top->map, 0, end) < end) {
        if (volume_push_overlay(volume, e) < 0)
            return err_code(e);
        volume->has_stored_root = false;
    }
    volume->is_cut = true;
    return 0;
}

/* Returns the newest overlay, from `newest` down, that changed the block. */
static struct overlay *last_to_change(struct overlay *newest, uint64_t block)
{
    while (newest && block_map_next(newest->map, block, block + 1) != block)
        newest = newest->older;
    return newest;
}

static int store_overlay(struct volume *volume, struct overlay *newest, struct overlay *overlay,
                         struct err *e)
{
    AUTO_BUF struct buf list = {0};
    if (block_map_list_unstored(overlay->map, 0, 0, &list, e) < 0)
        return err_code(e);
    struct block_version *blocks = (void *)list.bytes;
    size_t kept = 0;
    for (size_t i = 0; i < list.length / sizeof *blocks; i++)
        if (last_to_change(newest, blocks[i].block) == overlay)
            blocks[kept++] = blocks[i];
    buf_truncate(&list, kept * sizeof *blocks);
    return run_job((struct store_job){.volume = volume, .overlay = overlay}, &list,
                   pack_writer_threads(), e);
}

static int store_changes(struct volume *volume, struct overlay *newest, struct overlay *overlay,
                         struct buf *changes, struct err *e)
{
    if (store_overlay(volume, newest, overlay, e) < 0)
        return err_code(e);
    uint64_t end = tree_blocks(volume->tree);
    struct block_ref change = {0};
    for (; (change.block = block_map_next(overlay->map, change.block, end)) < end; change.block++) {
        if (last_to_change(newest, change.block) != overlay)
            continue;
        if (!block_map_stored(overlay->map, change.block, &change.ref))
            return err_set(e, -EIO, "a block changed after the cut");
        buf_add(changes, &change, sizeof change);
    }
    return buf_check(changes, e);
}

static int compare_blocks(const void *left, const void *right)
{
    const struct block_ref *a = left, *b = right;
    return (a->block > b->block) - (a->block < b->block);
}

static int store_closed_overlays(struct volume *volume, struct err *e)
{
    AUTO_BUF struct buf changes = {0};
    struct overlay *newest = current_top(volume)->older;
    for (struct overlay *overlay = newest; overlay; overlay = overlay->older)
        if (store_changes(volume, newest, overlay, &changes, e) < 0)
            return err_code(e);
    size_t count = changes.length / sizeof(struct block_ref);
    if (count > 0 && newest->older)
        qsort(changes.bytes, count, sizeof(struct block_ref), compare_blocks);
    if (tree_derive(volume->tree, (const void *)changes.bytes, count, volume->pack_writer,
                    &volume->stored_root, e) < 0)
        return err_wrap(e, "extending %s", volume->parent.name);
    return pack_writer_commit(volume->pack_writer, e);
}

int volume_store(struct volume *volume, struct disk_stored *out, struct err *e)
{
    LOCKED(&volume->storing);
    if (!volume->is_cut)
        return err_set(e, -EINVAL, "nothing has been cut");
    if (volume_tidy(volume, e) < 0)
        return err_code(e);
    if (!volume->has_stored_root && store_closed_overlays(volume, e) < 0)
        return fail_storing(volume, e);
    volume->has_stored_root = true;
    announce_packs(volume);
    *out = (struct disk_stored){volume->stored_root, volume->spec.writer,
                                pack_writer_committed_bytes(volume->pack_writer)};
    return 0;
}

int volume_forget_packs(struct volume *volume, struct err *e)
{
    LOCKED(&volume->storing);
    if (volume_begin_packs(volume, volume->spec.tag, e) < 0)
        return err_code(e);
    forget_lost_packs(volume);
    return 0;
}

int volume_settle(struct volume *volume, const char *snapshot, struct pack_tag next_tag,
                  struct err *e)
{
    LOCKED(&volume->storing);
    if (!volume->has_stored_root)
        return err_set(e, -EINVAL, "the last cut has not been stored");
    if (volume_begin_packs(volume, next_tag, e) < 0)
        return err_code(e);

    STACK_ALONE(volume);
    LOCKED(&volume->syncing);
    tree_advance(volume->tree, &volume->stored_root);
    TEXT_COPY(volume->parent.name, snapshot);
    volume->retired = TAKE(volume->top->older); /* the store has tidied the last ones away */
    volume->is_cut = false;
    volume_update_gauge(volume);
    return 0;
}

int volume_shut_down(struct volume *volume, struct err *e)
{
    bool was_cut = atomic_exchange(&volume->is_cut, true);
    /* Storing ahead now ends within a batch. Anything longer leaves a draft to the daemon. */
    for (int waited = 0; waited < SHUT_DOWN_TIMEOUT_MS; waited++) {
        if (pthread_mutex_trylock(&volume->storing) == 0) {
            pack_writer_abandon(volume->pack_writer);
            break;
        }
        clock_sleep_ms(1);
    }
    return was_cut ? volume_flush(volume, e) : volume_tidy(volume, e);
}
