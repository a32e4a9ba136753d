#include "snapshot/pack_reader.h"

#include <string.h>

#define OPEN_PACKS 128
#define STALE_RETRIES 4

struct handle {
    struct locator place; /* its entry number does not count */
    unsigned holders;     /* the table, if it is still there, and each read in progress */
    uint64_t last_use;
    pthread_mutex_t opening;
    struct pack *pack;
};

struct pack_reader {
    struct store *project_store, *image_store;
    const struct content_source *source;
    pthread_mutex_t lock; /* the table, and every handle's counts */
    struct handle *table[OPEN_PACKS];
    uint64_t uses;
};

int pack_reader_open(struct store *project_store, struct store *image_store,
                     const struct content_source *source, struct pack_reader **out, struct err *e)
{
    struct pack_reader *reader = malloc(sizeof *reader);
    if (!reader)
        return err_no_memory(e);
    *reader =
        (struct pack_reader){project_store, image_store, source, .lock = PTHREAD_MUTEX_INITIALIZER};
    *out = reader;
    return 0;
}

int locator_compare(const struct locator *a, const struct locator *b)
{
    int order = memcmp(&a->pack, &b->pack, sizeof a->pack);
    return order ? order : (a->entry > b->entry) - (a->entry < b->entry);
}

static int by_place_in_store(const void *a, const void *b)
{
    return locator_compare(&((const struct wanted *)a)->ref.locator,
                           &((const struct wanted *)b)->ref.locator);
}

void wanted_sort(struct wanted *wanted, size_t count)
{
    qsort(wanted, count, sizeof *wanted, by_place_in_store);
}

static bool same_pack(const struct locator *a, const struct locator *b)
{
    return a->origin == b->origin && memcmp(&a->pack, &b->pack, sizeof a->pack) == 0;
}

static void let_go(struct handle **place)
{
    struct handle *handle = TAKE(*place);
    if (!handle || --handle->holders > 0)
        return;
    pack_close_drop(&handle->pack);
    free(handle);
}

/* Returns the pack's place in the table, or else the place that was used longest ago. */
static struct handle **place_for(struct pack_reader *reader, const struct locator *locator)
{
    struct handle **oldest = reader->table;
    for (struct handle **place = reader->table; place < reader->table + OPEN_PACKS; place++) {
        if (*place && same_pack(&(*place)->place, locator))
            return place;
        if (*oldest && (!*place || (*place)->last_use < (*oldest)->last_use))
            oldest = place;
    }
    return oldest;
}

static struct handle *hold(struct pack_reader *reader, const struct locator *locator)
{
    LOCKED(&reader->lock);
    struct handle **place = place_for(reader, locator);
    if (!*place || !same_pack(&(*place)->place, locator)) {
        let_go(place);
        if (!(*place = malloc(sizeof **place)))
            return NULL;
        **place = (struct handle){*locator, .holders = 1, .opening = PTHREAD_MUTEX_INITIALIZER};
    }
    (*place)->holders++;
    (*place)->last_use = ++reader->uses;
    return *place;
}

/* After a failure the next read opens the pack afresh, and so sees a rewrite or a repair. */
static void release(struct pack_reader *reader, struct handle *handle, bool failed)
{
    LOCKED(&reader->lock);
    struct handle **place = failed ? place_for(reader, &handle->place) : NULL;
    if (place && *place == handle)
        let_go(place);
    let_go(&handle);
}

static int ensure_open(struct pack_reader *reader, struct handle *handle, struct err *e)
{
    LOCKED(&handle->opening);
    const struct pack_id *id = &handle->place.pack;
    if (handle->pack)
        return 0;
    if (handle->place.origin == ORIGIN_BASE)
        return pack_open(reader->image_store, &reader->source->image, id, &handle->pack, e);
    return pack_open(reader->project_store, &reader->source->project, id, &handle->pack, e);
}

static int read_once(struct pack_reader *reader, enum entry_type type, const struct wanted *wanted,
                     size_t count, struct err *e)
{
    struct handle *handle = hold(reader, &wanted->ref.locator);
    if (!handle)
        return err_no_memory(e);
    int result = ensure_open(reader, handle, e);
    if (result == 0)
        result = pack_read(handle->pack, type, wanted, count, e);
    release(reader, handle, result < 0);
    return result;
}

static int read_from_one_pack(struct pack_reader *reader, enum entry_type type,
                              const struct wanted *wanted, size_t count, struct err *e)
{
    int result = read_once(reader, type, wanted, count, e);
    /* The damage may have been in a cached copy, which the store has now dropped. */
    if (result == -EBADMSG && pack_reader_is_remote(reader))
        result = read_once(reader, type, wanted, count, e);
    for (int tries = 0; result == -ESTALE && tries < STALE_RETRIES; tries++)
        result = read_once(reader, type, wanted, count, e);
    return result;
}

int pack_reader_read(struct pack_reader *reader, enum entry_type type, const struct wanted *wanted,
                     size_t count, struct err *e)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && same_pack(&wanted[first].ref.locator, &wanted[end].ref.locator))
            end++;
        if (read_from_one_pack(reader, type, wanted + first, end - first, e) < 0)
            return err_code(e);
    }
    return 0;
}

bool pack_reader_is_remote(const struct pack_reader *reader)
{
    return store_is_remote(reader->image_store);
}

void pack_reader_rest(struct pack_reader *reader)
{
    LOCKED(&reader->lock);
    for (size_t i = 0; i < OPEN_PACKS; i++)
        let_go(&reader->table[i]);
}

void pack_reader_close(struct pack_reader *reader)
{
    pack_reader_rest(reader);
    free(reader);
}
