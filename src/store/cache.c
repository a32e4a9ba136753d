/* The file is an array of slots. A hash table finds them, and a clock hand picks one to reuse. */
#include "store/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "base/id.h"
#include "base/io.h"
#include "base/text.h"

enum { EPOCHS = 4096, MAX_SLOTS = 1 << 26 };

struct chunk_name {
    uint64_t object[2]; /* a hash of its key, version and size */
    uint32_t epoch, number;
};

struct chunk_slot {
    struct chunk_name name;
    struct chunk_slot *next; /* in its bucket */
    uint32_t users;          /* while there are any, the slot is not reused */
    bool filed, recently_used;
};

struct cache {
    int fd;
    size_t capacity;
    /* Forgetting an object changes its chunks' names, and those of the few that share its epoch. */
    _Atomic uint32_t epochs[EPOCHS];

    pthread_mutex_t lock;
    struct chunk_slot *slots, **buckets;
    size_t hand;
};

int cache_open(int dir_fd, uint64_t bytes, struct cache **out, struct err *e)
{
    struct cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return err_no_memory(e);
    pthread_mutex_init(&cache->lock, NULL);
    cache->capacity = MIN(bytes / CACHE_CHUNK_BYTES, MAX_SLOTS);
    cache->slots = calloc(cache->capacity + 1, sizeof *cache->slots);
    cache->buckets = calloc(cache->capacity + 1, sizeof *cache->buckets);
    unlinkat(dir_fd, CACHE_FILE, 0);
    cache->fd = openat(dir_fd, CACHE_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (cache->fd < 0 || !cache->slots || !cache->buckets) {
        int result = err_sys(e, "making its cache");
        cache_close(cache);
        return result;
    }
    *out = cache;
    return 0;
}

void cache_close(struct cache *cache)
{
    if (!cache)
        return;
    fd_drop(&cache->fd);
    free(cache->slots);
    free(cache->buckets);
    free(cache);
}

static bool name_object(struct cache *cache, const struct store_object *object,
                        struct chunk_name *out)
{
    char text[STORE_KEY_SIZE + STORE_VERSION_SIZE + 32];
    uint8_t digest[SHA256_DIGEST_LENGTH];
    TEXT_FORMAT(text, "%s %" PRIu64 " %s", object->key, object->size, object->version);
    if (!SHA256((const uint8_t *)text, strlen(text), digest))
        return false;
    memcpy(out->object, digest, sizeof out->object);
    out->epoch = cache->epochs[out->object[1] % EPOCHS];
    return true;
}

void cache_forget(struct cache *cache, const struct store_object *object)
{
    struct chunk_name name;
    if (name_object(cache, object, &name))
        cache->epochs[name.object[1] % EPOCHS]++;
}

/* Returns the link that points to the name's slot, or the empty one at the end of its bucket. */
static struct chunk_slot **find_link(struct cache *cache, const struct chunk_name *name)
{
    uint64_t hash = name->object[0] + name->number + name->epoch * UINT64_C(0x9e3779b97f4a7c15);
    struct chunk_slot **link = &cache->buckets[hash % (cache->capacity + 1)];
    while (*link && memcmp(&(*link)->name, name, sizeof *name) != 0)
        link = &(*link)->next;
    return link;
}

static uint64_t offset_of(const struct cache *cache, const struct chunk_slot *slot)
{
    return (uint64_t)(slot - cache->slots) * CACHE_CHUNK_BYTES;
}

static struct chunk_slot *hold_filed(struct cache *cache, const struct chunk_name *name)
{
    LOCKED(&cache->lock);
    struct chunk_slot *slot = *find_link(cache, name);
    if (slot) {
        slot->users++;
        slot->recently_used = true;
    }
    return slot;
}

static struct chunk_slot *hold_vacant(struct cache *cache)
{
    LOCKED(&cache->lock);
    for (size_t steps = 0; steps < 2 * cache->capacity; steps++) {
        struct chunk_slot *slot = &cache->slots[cache->hand++ % cache->capacity];
        if (slot->users > 0 || slot->recently_used) {
            slot->recently_used = false;
            continue;
        }
        if (slot->filed)
            *find_link(cache, &slot->name) = slot->next;
        *slot = (struct chunk_slot){.users = 1};
        return slot;
    }
    return NULL;
}

/* Files the slot under `name`, if one is given and no other slot has it yet. */
static void release(struct cache *cache, struct chunk_slot *slot, const struct chunk_name *name)
{
    LOCKED(&cache->lock);
    slot->users--;
    struct chunk_slot **link = name ? find_link(cache, name) : NULL;
    if (link && !*link) {
        slot->name = *name;
        slot->filed = true;
        *link = slot;
    }
}

/* The chunks that one read covers. */
struct chunk_span {
    struct cache *cache;
    struct chunk_name first;
    uint8_t *bytes;
    size_t length;
};

static struct chunk_name name_at(const struct chunk_span *span, size_t at)
{
    struct chunk_name name = span->first;
    name.number += (uint32_t)(at / CACHE_CHUNK_BYTES);
    return name;
}

static size_t length_at(const struct chunk_span *span, size_t at)
{
    return MIN(span->length - at, CACHE_CHUNK_BYTES);
}

static bool load_chunk(const struct chunk_span *span, size_t at)
{
    struct cache *cache = span->cache;
    struct chunk_name name = name_at(span, at);
    struct chunk_slot *slot = hold_filed(cache, &name);
    if (!slot)
        return false;
    int result =
        io_read_at(cache->fd, span->bytes + at, length_at(span, at), offset_of(cache, slot));
    release(cache, slot, NULL);
    return result == 0;
}

static void keep_chunk(const struct chunk_span *span, size_t at)
{
    struct cache *cache = span->cache;
    struct chunk_name name = name_at(span, at);
    struct chunk_slot *slot = hold_vacant(cache);
    if (!slot)
        return;
    int result =
        io_write_at(cache->fd, span->bytes + at, length_at(span, at), offset_of(cache, slot));
    release(cache, slot, result == 0 ? &name : NULL);
}

int cache_read(struct cache *cache, struct store_object *object, uint64_t offset, size_t length,
               uint8_t **chunks, struct err *e)
{
    if (object->size > (uint64_t)UINT32_MAX * CACHE_CHUNK_BYTES || length == 0 ||
        offset > object->size || length > object->size - offset)
        return err_set(e, -ENODATA, "that range is not within object %s", object->key);
    uint64_t start = offset - offset % CACHE_CHUNK_BYTES;
    struct chunk_span span = {
        .cache = cache,
        .first.number = (uint32_t)(start / CACHE_CHUNK_BYTES),
        .length = MIN(roundup(offset + length, CACHE_CHUNK_BYTES), object->size) - start};
    AUTO_FREE uint8_t *bytes = span.bytes = malloc(span.length);
    if (!bytes || !name_object(cache, object, &span.first))
        return err_no_memory(e);

    /* Cached chunks between missing ones are fetched again, as a round trip costs more. */
    size_t from = 0, to = roundup(span.length, CACHE_CHUNK_BYTES);
    while (from < to && load_chunk(&span, from))
        from += CACHE_CHUNK_BYTES;
    while (from < to && load_chunk(&span, to - CACHE_CHUNK_BYTES))
        to -= CACHE_CHUNK_BYTES;
    if (from < to &&
        store_object_read(object, start + from, bytes + from, MIN(to, span.length) - from, e) < 0)
        return err_code(e);
    for (size_t at = from; at < to; at += CACHE_CHUNK_BYTES)
        keep_chunk(&span, at);
    *chunks = TAKE(bytes);
    return 0;
}

void cache_draft_start(struct cache_draft *draft)
{
    random_fill(draft->name, sizeof draft->name);
    draft->length = 0;
}

static struct chunk_name name_in_draft(const struct cache_draft *draft, uint64_t offset)
{
    return (struct chunk_name){.object = {draft->name[0], draft->name[1]},
                               .number = (uint32_t)(offset / CACHE_CHUNK_BYTES)};
}

static void keep_last_chunk(struct cache *cache, struct cache_draft *draft)
{
    uint64_t last = draft->length - 1;
    struct chunk_span span = {.cache = cache,
                              .first = name_in_draft(draft, last),
                              .bytes = draft->chunk,
                              .length = last % CACHE_CHUNK_BYTES + 1};
    keep_chunk(&span, 0);
}

void cache_draft_add(struct cache *cache, struct cache_draft *draft, const void *bytes,
                     size_t length)
{
    for (size_t done = 0, step; done < length; done += step) {
        size_t filled = draft->length % CACHE_CHUNK_BYTES;
        step = MIN(length - done, CACHE_CHUNK_BYTES - filled);
        memcpy(draft->chunk + filled, (const uint8_t *)bytes + done, step);
        draft->length += step;
        if (filled + step == CACHE_CHUNK_BYTES)
            keep_last_chunk(cache, draft);
    }
}

static struct chunk_slot *hold_and_unfile(struct cache *cache, const struct chunk_name *name)
{
    LOCKED(&cache->lock);
    struct chunk_slot **link = find_link(cache, name), *slot = *link;
    if (slot) {
        *link = slot->next;
        *slot = (struct chunk_slot){.users = 1};
    }
    return slot;
}

void cache_draft_commit(struct cache *cache, struct cache_draft *draft,
                        const struct store_writer *writer)
{
    struct store_object object = {.size = draft->length};
    struct chunk_name name;
    TEXT_COPY(object.key, writer->key);
    TEXT_COPY(object.version, writer->version);
    if (!name_object(cache, &object, &name))
        return;
    if (draft->length % CACHE_CHUNK_BYTES != 0)
        keep_last_chunk(cache, draft);
    for (uint64_t offset = 0; offset < draft->length; offset += CACHE_CHUNK_BYTES) {
        struct chunk_name provisional = name_in_draft(draft, offset);
        struct chunk_slot *slot = hold_and_unfile(cache, &provisional);
        name.number = provisional.number;
        if (slot)
            release(cache, slot, &name);
    }
}
