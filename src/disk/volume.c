#include "disk/volume_state.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

/* This is more than a guest writes to mount a disk and remove some files. */
#define FIRST_WRITES MIB
/* An overlay's header and the first page of its map. */
#define EMPTY_OVERLAY_BYTES (2 * PAGE_BYTES)

int volume_push_overlay(struct volume *volume, struct err *e)
{
    struct overlay_header header = {.writer = volume->spec.writer,
                                    .disk_size = volume_size(volume)};
    TEXT_COPY(header.project, volume->parent.project.id);
    TEXT_COPY(header.parent, volume->parent.name);
    struct overlay *overlay;
    uint64_t number = volume->top ? volume->top->number + 1 : 1;
    if (overlay_create(volume->spec.overlay_dir_fd, number, &header, &overlay, e) < 0)
        return err_code(e);
    overlay->older = volume->top;
    volume->top = overlay;
    return 0;
}

void volume_update_gauge(struct volume *volume)
{
    uint64_t bytes = 0;
    for (struct overlay *overlay = volume->top; overlay; overlay = overlay->older)
        bytes += block_map_bytes(overlay->map);
    volume->spec.gauge->bytes = bytes;
}

static int spend_on_packs(void *context, uint64_t bytes, struct err *e)
{
    const struct volume_spec *spec = &((struct volume *)context)->spec;
    /* The gauge rises first, so that a review which sees the spending also sees these bytes. */
    spec->gauge->open_bytes += bytes;
    if (allowance_spend(&spec->budget->store, bytes, 0))
        return 0;
    spec->gauge->open_bytes -= bytes;
    return err_set(e, OVER_QUOTA, "the project has filled its stored quota");
}

int volume_begin_packs(struct volume *volume, struct pack_tag tag, struct err *e)
{
    struct pack_writer *next;
    if (pack_writer_open(volume->spec.project_store, &volume->parent.project, tag, &next, e) < 0)
        return err_code(e);
    pack_writer_set_meter(next, spend_on_packs, volume);
    pack_writer_close_drop(&volume->pack_writer);
    volume->pack_writer = next;
    uint64_t shown;
    memcpy(&shown, &tag, sizeof shown);
    volume->spec.tag = tag;
    volume->spec.gauge->tag = shown;
    volume->has_stored_root = false;
    volume->spec.gauge->open_bytes = volume->spec.gauge->open_packs_stamp = 0;
    return 0;
}

static int recover_overlays(struct volume *volume, struct err *e)
{
    if (overlay_recover(volume->spec.overlay_dir_fd, &volume->top, e) < 0)
        return err_code(e);
    bool guest_written = false;
    for (const struct overlay *overlay = volume->top; overlay; overlay = overlay->older) {
        if (!text_equal(overlay->header.project, volume->parent.project.id))
            return err_set(e, -EBADMSG, "overlay-%" PRIu64 " belongs to another project",
                           overlay->number);
        if (overlay->header.disk_size != volume_size(volume))
            return err_set(e, -EBADMSG, "overlay-%" PRIu64 " belongs to a disk of another size",
                           overlay->number);
        guest_written |= overlay->header.writer == WRITER_GUEST_KERNEL;
    }
    if (guest_written && volume->spec.writer != WRITER_GUEST_KERNEL)
        return err_set(e, -EMEDIUMTYPE, "an overlay was written by a guest's kernel");
    return 0;
}

static int open_parent(struct volume *volume, struct err *e)
{
    const struct volume_spec *spec = &volume->spec;
    struct ref first;
    /* The look-up reads the root, so a missing snapshot fails now and not in the guest. */
    if (pack_reader_open(spec->project_store, spec->image_store, &volume->parent, &volume->packs,
                         e) < 0 ||
        tree_open(volume->packs, &volume->parent.root, &volume->tree, e) < 0 ||
        block_cache_open(volume->tree, volume->packs, &volume->cache, e) < 0 ||
        tree_find(volume->tree, 0, &first, e) < 0)
        return err_wrap(e, "reading %s", volume->parent.name);
    return 0;
}

int volume_open(const struct volume_spec *spec, struct volume **out, struct err *e)
{
    AUTO(volume_close_drop) struct volume *volume = malloc(sizeof *volume);
    if (!volume)
        return err_no_memory(e);
    *volume = (struct volume){
        .spec = *spec,
        .parent = *spec->parent,
        .storing = PTHREAD_MUTEX_INITIALIZER,
        /* A guest that never stops reading must not be able to put off a cut. */
        .stack = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .changing = PTHREAD_MUTEX_INITIALIZER,
        .syncing = PTHREAD_MUTEX_INITIALIZER,
    };
    volume->spec.parent = &volume->parent;
    if (open_parent(volume, e) < 0 || recover_overlays(volume, e) < 0 ||
        volume_push_overlay(volume, e) < 0 || volume_begin_packs(volume, spec->tag, e) < 0)
        return err_code(e);
    volume_update_gauge(volume);
    *out = TAKE(volume);
    return 0;
}

void volume_close(struct volume *volume)
{
    overlay_close(volume->retired);
    overlay_close(volume->top);
    pack_writer_close_drop(&volume->pack_writer);
    block_cache_close_drop(&volume->cache);
    tree_close_drop(&volume->tree);
    pack_reader_close_drop(&volume->packs);
    content_source_wipe(&volume->parent);
    free(volume);
}

struct block_cache *volume_cache(struct volume *volume)
{
    return volume->cache;
}

uint64_t volume_size(const struct volume *volume)
{
    return volume->parent.root.disk_size;
}

void volume_rest(struct volume *volume)
{
    block_cache_rest(volume->cache);
    tree_rest(volume->tree);
    pack_reader_rest(volume->packs);
}

static int check_range(const struct volume *volume, uint64_t offset, uint64_t length, struct err *e)
{
    if (offset > volume_size(volume) || length > volume_size(volume) - offset)
        return err_set(e, -EINVAL, "%" PRIu64 " bytes at %" PRIu64 " do not lie within the disk",
                       length, offset);
    return 0;
}

int volume_read_from(struct volume *volume, struct overlay *overlay, uint64_t offset, void *out,
                     size_t length, enum read_ahead ahead, struct err *e)
{
    for (size_t done = 0, run; done < length; done += run) {
        /* Each overlay on the way down shortens the run to pages that are all mapped or all not. */
        struct overlay *source = overlay;
        uint8_t *into = (uint8_t *)out + done;
        bool mapped = false;
        for (run = length - done; source; source = source->older) {
            run = block_map_run(source->map, offset + done, run, &mapped);
            if (mapped)
                break;
        }
        if (source && overlay_read(source, offset + done, into, run, e) < 0)
            return err_code(e);
        if (!source && block_cache_read(volume->cache, offset + done, into, run, ahead, e) < 0)
            return err_wrap(e, "reading %s", volume->parent.name);
    }
    return 0;
}

int volume_read(struct volume *volume, uint64_t offset, void *out, size_t length, struct err *e)
{
    if (check_range(volume, offset, length, e) < 0)
        return err_code(e);
    STACK_SHARED(volume);
    /* A guest's pages are wanted in no order, and the kernel reads around each by itself. */
    return volume_read_from(volume, volume->top, offset, out, length,
                            volume->spec.is_memory ? NO_READ_AHEAD : READ_AHEAD, e);
}

/* If a write begins or ends inside a page, the rest of that page is copied up from beneath. */
static int complete_page(struct volume *volume, uint64_t edge, struct err *e)
{
    uint8_t page[PAGE_BYTES];
    uint64_t start = edge - edge % PAGE_BYTES;
    bool mapped = true;
    if (start != edge)
        block_map_run(volume->top->map, start, PAGE_BYTES, &mapped);
    if (mapped)
        return 0;
    if (volume_read_from(volume, volume->top, start, page, sizeof page, NO_READ_AHEAD, e) < 0)
        return err_code(e);
    return overlay_write(volume->top, start, page, sizeof page, e);
}

static int spend(struct volume *volume, uint64_t growth, struct err *e)
{
    const struct volume_spec *spec = &volume->spec;
    /* The disk now lacks a write, so any later one could only make it inconsistent. */
    if (spec->gauge->out_of_space)
        return err_set(e, -ENOSPC, "the data directory was full for too long");
    if (growth == 0)
        return 0;
    if (spec->gauge->bytes + growth > spec->gauge->limit)
        return err_set(e, -EFBIG, "the disk's overlays have reached their limit");
    int64_t overdraft = volume->grown + growth <= FIRST_WRITES ? spec->overdraft : 0;
    if (!allowance_spend(&spec->budget->overlays, growth, overdraft))
        return err_set(e, OVER_QUOTA, "project %s has filled its overlay quota",
                       volume->parent.project.id);
    volume->grown += growth;
    return 0;
}

static int write_top(struct volume *volume, uint64_t offset, const void *bytes, size_t length,
                     struct err *e)
{
    if (length == 0)
        return 0;
    uint64_t growth = block_map_growth(volume->top->map, offset, length);
    if (spend(volume, growth, e) < 0)
        return err_code(e);
    bool failed = complete_page(volume, offset, e) < 0 ||
                  complete_page(volume, offset + length, e) < 0 ||
                  overlay_write(volume->top, offset, bytes, length, e) < 0;
    volume_update_gauge(volume);
    if (!failed)
        return 0;
    allowance_refund(&volume->spec.budget->overlays, growth);
    return err_code(e);
}

int volume_write(struct volume *volume, uint64_t offset, const void *bytes, size_t length,
                 struct err *e)
{
    if (check_range(volume, offset, length, e) < 0)
        return err_code(e);
    STACK_SHARED(volume);
    LOCKED(&volume->changing);
    return write_top(volume, offset, bytes, length, e);
}

/* Moves `block` on to the first one before `end` that may hold something other than zeroes. */
static int next_occupied(struct volume *volume, uint64_t *block, uint64_t end, struct err *e)
{
    /* The search goes in steps, so that no layer's runs far past a block that another has found. */
    while (*block < end) {
        uint64_t stop = MIN(end, *block + NODE_FANOUT), found = stop;
        for (struct overlay *overlay = volume->top; overlay; overlay = overlay->older)
            found = block_map_next(overlay->map, *block, found);
        if (tree_next(volume->tree, block, found, e) < 0)
            return err_wrap(e, "reading %s", volume->parent.name);
        if (*block < stop)
            break;
    }
    return 0;
}

/* Zeroing is free, unless discards and failed snapshots would pile up overlays for nothing. */
static uint64_t cost_of_zeroing(struct volume *volume)
{
    uint64_t end = tree_blocks(volume->tree);
    bool begins_another = volume->top->older && block_map_next(volume->top->map, 0, end) == end;
    return begins_another ? EMPTY_OVERLAY_BYTES : 0;
}

/* A guest trims all its free space at once, so blocks that are zero already are passed over. */
static int zero_pages(struct volume *volume, uint64_t start, uint64_t end, struct err *e)
{
    uint64_t block = start / BLOCK_BYTES, end_block = howmany(end, BLOCK_BYTES);
    if (next_occupied(volume, &block, end_block, e) < 0)
        return err_code(e);
    while (block < end_block) {
        uint64_t first = block, after = block;
        while (block == after && block < end_block) {
            block = ++after;
            if (next_occupied(volume, &block, end_block, e) < 0)
                return err_code(e);
        }
        uint64_t from = MAX(start, first * BLOCK_BYTES), to = MIN(end, after * BLOCK_BYTES);
        if (spend(volume, cost_of_zeroing(volume), e) < 0 ||
            overlay_zero(volume->top, from, to - from, e) < 0)
            return err_code(e);
    }
    return 0;
}

int volume_zero(struct volume *volume, uint64_t offset, uint64_t length, struct err *e)
{
    static const uint8_t zeroes[PAGE_BYTES];
    if (check_range(volume, offset, length, e) < 0)
        return err_code(e);
    uint64_t end = offset + length;
    uint64_t pages_start = MIN(end, howmany(offset, PAGE_BYTES) * PAGE_BYTES);
    uint64_t pages_end = MAX(pages_start, end - end % PAGE_BYTES);

    STACK_SHARED(volume);
    LOCKED(&volume->changing);
    int result = pages_start < pages_end ? zero_pages(volume, pages_start, pages_end, e) : 0;
    volume_update_gauge(volume);
    if (result < 0 || write_top(volume, offset, zeroes, pages_start - offset, e) < 0)
        return err_code(e);
    return write_top(volume, pages_end, zeroes, end - pages_end, e);
}

void volume_write_back(struct volume *volume)
{
    STACK_SHARED(volume);
    overlay_write_back(volume->top);
}

/* The oldest goes first, since after a crash it would undo the writes of a removed newer one. */
static int unlink_retired(struct volume *volume, struct overlay **unlinked, struct err *e)
{
    while (volume->retired) {
        struct overlay **oldest = &volume->retired;
        while ((*oldest)->older)
            oldest = &(*oldest)->older;
        if (overlay_unlink(*oldest, e) < 0)
            return err_code(e);
        (*oldest)->older = *unlinked;
        *unlinked = TAKE(*oldest);
    }
    return 0;
}

int volume_tidy(struct volume *volume, struct err *e)
{
    /* The files are closed after the lock is released, since freeing their space takes a while. */
    AUTO(overlay_close_drop) struct overlay *unlinked = NULL;
    LOCKED(&volume->syncing);
    return unlink_retired(volume, &unlinked, e);
}

static int sync_oldest_first(struct overlay *overlay, struct err *e)
{
    if (overlay->older && sync_oldest_first(overlay->older, e) < 0)
        return err_code(e);
    return overlay_sync(overlay, e);
}

int volume_flush(struct volume *volume, struct err *e)
{
    /* A retired overlay may lack writes that this flush covers, so it must not come back. */
    AUTO(overlay_close_drop) struct overlay *unlinked = NULL;
    STACK_SHARED(volume);
    LOCKED(&volume->syncing);
    if (unlink_retired(volume, &unlinked, e) < 0)
        return err_code(e);
    return sync_oldest_first(volume->top, e);
}
