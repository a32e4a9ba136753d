#include "snapshot/pack_writer.h"

#include <string.h>

#include "base/parallel.h"
#include "base/units.h"
#include "snapshot/layout.h"

#define PACK_FULL_BYTES (32 * MIB)

struct pack_draft {
    struct store_writer *object;
    struct pack_keys keys;
    struct pack_index index;
    uint32_t length;
    struct pack_slot slots[PACK_MAX_ENTRIES];
};

struct pack_writer {
    struct store *store;
    const struct owner *owner;
    struct pack_tag tag;
    pack_meter *meter;
    void *meter_context;
    pthread_mutex_t lock; /* guards all that follows */
    struct pack_draft *draft;
    struct buf committed; /* of struct pack_id */
    uint64_t committed_bytes;
};

/* Entries that are encoded end to end, and wait for their place in a pack. */
struct entry_batch {
    enum entry_type type;
    uint8_t *bytes;
    size_t length, count;
    struct ref *refs[PACK_WRITER_BATCH];
    uint32_t lengths[PACK_WRITER_BATCH];
};

int pack_writer_open(struct store *store, const struct owner *owner, struct pack_tag tag,
                     struct pack_writer **out, struct err *e)
{
    struct pack_writer *writer = malloc(sizeof *writer);
    if (!writer)
        return err_no_memory(e);
    *writer = (struct pack_writer){store, owner, tag, .lock = PTHREAD_MUTEX_INITIALIZER};
    *out = writer;
    return 0;
}

void pack_writer_set_meter(struct pack_writer *writer, pack_meter *meter, void *context)
{
    writer->meter = meter;
    writer->meter_context = context;
}

static void draft_free(struct pack_draft *draft)
{
    store_writer_close_drop(&draft->object);
    pack_keys_wipe(&draft->keys);
    free(draft);
}
DEFINE_DROP(struct pack_draft *, draft_free)

static int draft_begin(struct pack_writer *writer, struct err *e)
{
    char key[STORE_KEY_SIZE];
    struct pack_id id = {.tag = writer->tag};
    random_fill(id.random, sizeof id.random);
    AUTO(draft_free_drop) struct pack_draft *draft = calloc(1, sizeof *draft);
    if (!draft)
        return err_no_memory(e);
    const struct owner *owner = writer->owner;
    draft->index = (struct pack_index){.key_version = owner->keys.count, .slots = draft->slots};
    if (pack_keys_derive(owner, owner->keys.count, &id, &draft->keys, e) < 0 ||
        store_create(writer->store, layout_pack_key(key, owner->id, &id), &draft->object, e) < 0)
        return err_code(e);
    writer->draft = TAKE(draft);
    return 0;
}

static int draft_append(struct pack_draft *draft, enum origin origin, struct entry_batch *batch,
                        struct err *e)
{
    uint8_t *entry = batch->bytes;
    for (size_t i = 0; i < batch->count; i++) {
        uint32_t number = draft->index.count++, length = batch->lengths[i];
        draft->slots[number] = (struct pack_slot){number, draft->length, length};
        draft->length += length;
        batch->refs[i]->locator = (struct locator){origin, draft->keys.pack, number};
        if (entry_seal(&draft->keys, batch->type, batch->refs[i], entry, length, e) < 0)
            return err_code(e);
        entry += length;
    }
    return store_write(draft->object, batch->bytes, batch->length, e);
}

static int draft_commit(struct pack_writer *writer, struct pack_draft *draft, struct err *e)
{
    if (pack_index_commit(&draft->index, &draft->keys, draft->object, e) < 0)
        return err_code(e);
    LOCKED(&writer->lock);
    writer->committed_bytes += draft->length + PACK_INDEX_BYTES(draft->index.count);
    buf_add(&writer->committed, &draft->keys.pack, sizeof draft->keys.pack);
    return buf_check(&writer->committed, e);
}

/* A pack that this fills becomes the caller's to commit, so that other adds need not wait. */
static int append(struct pack_writer *writer, struct entry_batch *batch, struct pack_draft **full,
                  struct err *e)
{
    LOCKED(&writer->lock);
    enum origin origin = id_is_valid(writer->owner->id, ID_IMAGE) ? ORIGIN_BASE : ORIGIN_OWN;
    /* A new pack also costs its footer, and up to a page of rounding. */
    uint64_t cost = batch->length + PACK_INDEX_BYTES(batch->count) - PACK_FOOTER_BYTES +
                    (writer->draft ? 0 : PACK_FOOTER_BYTES + OBJECT_PAGE_BYTES);
    if ((writer->meter && writer->meter(writer->meter_context, cost, e) < 0) ||
        (!writer->draft && draft_begin(writer, e) < 0))
        return err_code(e);
    if (draft_append(writer->draft, origin, batch, e) < 0) {
        pack_writer_abandon(writer);
        return err_code(e);
    }
    if (writer->draft->length >= PACK_FULL_BYTES ||
        writer->draft->index.count > PACK_MAX_ENTRIES - PACK_WRITER_BATCH)
        *full = TAKE(writer->draft);
    return 0;
}

static int batch_encode(struct entry_batch *batch, const uint8_t *plain, struct ref *ref,
                        struct err *e)
{
    *ref = (struct ref){0};
    if (batch->type == ENTRY_BLOCK && block_is_zero(plain))
        return 0;
    size_t length = entry_encode(batch->type, plain, batch->bytes + batch->length);
    batch->refs[batch->count] = ref;
    batch->lengths[batch->count++] = (uint32_t)length;
    batch->length += length;
    return entry_hash(plain, ref->hash, e);
}

int pack_writer_add(struct pack_writer *writer, enum entry_type type, const uint8_t *plain,
                    size_t count, struct ref *out, struct err *e)
{
    AUTO(draft_free_drop) struct pack_draft *full = NULL;
    AUTO_FREE uint8_t *room = malloc(count * (entry_plain_bytes(type) + ENTRY_OVERHEAD));
    struct entry_batch batch = {.type = type, .bytes = room};
    if (!room)
        return err_no_memory(e);
    for (size_t i = 0; i < count; i++)
        if (batch_encode(&batch, plain + i * entry_plain_bytes(type), &out[i], e) < 0)
            return err_code(e);
    if (batch.count > 0 && append(writer, &batch, &full, e) < 0)
        return err_code(e);
    return full ? draft_commit(writer, full, e) : 0;
}

int pack_writer_commit(struct pack_writer *writer, struct err *e)
{
    AUTO(draft_free_drop) struct pack_draft *draft = TAKE(writer->draft);
    return draft ? draft_commit(writer, draft, e) : 0;
}

void pack_writer_abandon(struct pack_writer *writer)
{
    draft_free_drop(&writer->draft);
    writer->draft = NULL;
}

bool pack_writer_has_committed(const struct pack_writer *writer, const struct pack_id *pack)
{
    for (size_t at = 0; at < writer->committed.length; at += sizeof *pack)
        if (memcmp(writer->committed.bytes + at, pack, sizeof *pack) == 0)
            return true;
    return false;
}

uint64_t pack_writer_committed_bytes(const struct pack_writer *writer)
{
    return writer->committed_bytes;
}

unsigned pack_writer_threads(void)
{
    return parallel_cores() + 2;
}

void pack_writer_close(struct pack_writer *writer)
{
    pack_writer_abandon(writer);
    buf_free(&writer->committed);
    free(writer);
}
