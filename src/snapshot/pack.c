#include "snapshot/pack.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <sys/param.h>

#include "base/reader.h"
#include "base/units.h"
#include "snapshot/layout.h"

/* Reading over a gap this small is cheaper than asking the store twice. */
#define GAP_WORTH_READING (64 * KIB)
#define COPY_STEP (8 * MIB)

static const char magic[8] = "FHPACK\r\n";

struct pack {
    struct store *store;
    char key[STORE_KEY_SIZE];
    struct store_object *object;
    struct pack_keys keys;
    struct pack_index index;
};

static bool parse_slots(struct reader *r, uint64_t entries_size, struct pack_index *index)
{
    uint32_t offset = 0;
    for (uint32_t i = 0; i < index->count; i++) {
        struct pack_slot *slot = &index->slots[i];
        slot->entry = rd_u32(r);
        slot->length = rd_u32(r);
        slot->offset = offset;
        if (slot->entry >= PACK_MAX_ENTRIES || (i > 0 && slot->entry <= slot[-1].entry) ||
            slot->length <= ENTRY_OVERHEAD || slot->length > ENTRY_MAX_BYTES)
            return false;
        offset += slot->length;
    }
    return rd_finish(r) == 0 && offset == entries_size;
}

int pack_index_parse(const void *tail, size_t length, uint64_t pack_size, struct pack_index *out,
                     struct err *e)
{
    if (length < PACK_FOOTER_BYTES || length > pack_size)
        return err_set(e, -EBADMSG, "it is too short to be a pack");
    const uint8_t *end = (const uint8_t *)tail + length;
    struct reader footer = rd_over(end - PACK_FOOTER_BYTES, PACK_FOOTER_BYTES);
    AUTO(pack_index_free) struct pack_index index = {.count = rd_u32(&footer)};
    index.key_version = rd_u32(&footer);
    uint32_t version = rd_u32(&footer);
    char found[sizeof magic];
    rd_copy(&footer, found, sizeof found);
    if (memcmp(found, magic, sizeof magic) != 0)
        return err_set(e, -EBADMSG, "it does not end as a pack does");
    if (version != PACK_FORMAT_VERSION)
        return err_set(e, -EBADMSG, "it has the unknown format version %u", version);
    if (index.count > PACK_MAX_ENTRIES || PACK_INDEX_BYTES(index.count) > length)
        return err_set(e, -EBADMSG, "its index is longer than it can be");

    size_t index_bytes = PACK_INDEX_BYTES(index.count);
    struct reader slots = rd_over(end - index_bytes, index_bytes - PACK_FOOTER_BYTES);
    index.slots = calloc(index.count + 1, sizeof *index.slots);
    if (!index.slots)
        return err_no_memory(e);
    if (!parse_slots(&slots, pack_size - index_bytes, &index))
        return err_set(e, -EBADMSG, "its index does not describe it");
    *out = index;
    index.slots = NULL;
    return 0;
}

static int compare_entry(const void *entry, const void *slot)
{
    uint32_t a = *(const uint32_t *)entry, b = ((const struct pack_slot *)slot)->entry;
    return (a > b) - (a < b);
}

const struct pack_slot *pack_index_find(const struct pack_index *index, uint32_t entry)
{
    return bsearch(&entry, index->slots, index->count, sizeof *index->slots, compare_entry);
}

void pack_index_free(struct pack_index *index)
{
    free(index->slots);
    *index = (struct pack_index){0};
}

static int index_mac(const struct pack_keys *keys, const void *bytes, size_t length,
                     uint8_t out[static HASH_BYTES], struct err *e)
{
    if (!HMAC(EVP_sha256(), keys->index, KEY_BYTES, bytes, length, out, NULL))
        return err_set(e, -EIO, "OpenSSL could not authenticate an index");
    return 0;
}

int pack_index_commit(const struct pack_index *index, const struct pack_keys *keys,
                      struct store_writer *writer, struct err *e)
{
    AUTO_BUF struct buf tail = {0};
    uint8_t mac[HASH_BYTES];
    for (uint32_t i = 0; i < index->count; i++) {
        buf_add_u32(&tail, index->slots[i].entry);
        buf_add_u32(&tail, index->slots[i].length);
    }
    buf_add_u32(&tail, index->count);
    buf_add_u32(&tail, index->key_version);
    buf_add_u32(&tail, PACK_FORMAT_VERSION);
    buf_add(&tail, magic, sizeof magic);
    if (buf_check(&tail, e) < 0 || index_mac(keys, tail.bytes, tail.length, mac, e) < 0)
        return err_code(e);
    buf_add(&tail, mac, sizeof mac);
    if (buf_check(&tail, e) < 0 || store_write(writer, tail.bytes, tail.length, e) < 0)
        return err_code(e);
    return store_commit(writer, e);
}

/* Names the pack in a failure to read it. One that is missing or truncated counts as damaged. */
static int blame(struct pack *pack, struct err *e)
{
    if (e->code == -ENOENT)
        return err_set(e, -EBADMSG, "object %s is missing", pack->key);
    if (e->code != -EBADMSG && e->code != -ENODATA)
        return err_code(e);
    if (pack->object)
        store_object_distrust(pack->object);
    e->code = -EBADMSG;
    return err_wrap(e, "object %s is damaged", pack->key);
}

static int load_index(struct pack *pack, const struct owner *owner, const struct pack_id *id,
                      struct err *e)
{
    uint8_t tail[PACK_INDEX_BYTES(PACK_MAX_ENTRIES)], mac[HASH_BYTES];
    uint64_t size = store_object_size(pack->object);
    size_t length = (size_t)MIN(size, sizeof tail);
    if ((length > 0 && store_object_read(pack->object, size - length, tail, length, e) < 0) ||
        pack_index_parse(tail, length, size, &pack->index, e) < 0 ||
        pack_keys_derive(owner, pack->index.key_version, id, &pack->keys, e) < 0)
        return err_code(e);

    size_t index_bytes = PACK_INDEX_BYTES(pack->index.count);
    if (index_mac(&pack->keys, tail + length - index_bytes, index_bytes - HASH_BYTES, mac, e) < 0)
        return err_code(e);
    if (CRYPTO_memcmp(mac, tail + length - HASH_BYTES, HASH_BYTES) != 0)
        return err_set(e, -EBADMSG, "its index has been altered, or belongs to another pack");
    return 0;
}

int pack_open(struct store *store, const struct owner *owner, const struct pack_id *id,
              struct pack **out, struct err *e)
{
    AUTO(pack_close_drop) struct pack *pack = calloc(1, sizeof *pack);
    if (!pack)
        return err_no_memory(e);
    pack->store = store;
    layout_pack_key(pack->key, owner->id, id);
    if (store_object_open(store, pack->key, &pack->object, e) < 0 ||
        load_index(pack, owner, id, e) < 0)
        return blame(pack, e);
    *out = TAKE(pack);
    return 0;
}

void pack_close(struct pack *pack)
{
    store_object_close_drop(&pack->object);
    pack_keys_wipe(&pack->keys);
    pack_index_free(&pack->index);
    free(pack);
}

const struct pack_index *pack_index(const struct pack *pack)
{
    return &pack->index;
}

/* Counts the leading entries of `wanted` that lie in order and close together; gives their end. */
static size_t count_neighbours(const struct pack *pack, const struct wanted *wanted, size_t count,
                               uint32_t *end)
{
    size_t taken = 0;
    for (; taken < count; taken++) {
        const struct pack_slot *slot =
            pack_index_find(&pack->index, wanted[taken].ref.locator.entry);
        if (!slot || slot->offset < *end || slot->offset - *end > GAP_WORTH_READING)
            break;
        *end = slot->offset + slot->length;
    }
    return taken;
}

/* Returns how many it has read: at least one. */
static ssize_t read_neighbours(struct pack *pack, enum entry_type type, const struct wanted *wanted,
                               size_t count, struct err *e)
{
    const struct pack_slot *first = pack_index_find(&pack->index, wanted->ref.locator.entry);
    if (!first)
        return err_set(e, -EBADMSG, "entry %u is missing", wanted->ref.locator.entry);
    uint32_t end = first->offset + first->length;
    size_t taken = 1 + count_neighbours(pack, wanted + 1, count - 1, &end);
    AUTO_FREE uint8_t *span = malloc(end - first->offset);
    if (!span)
        return err_no_memory(e);
    if (store_object_read(pack->object, first->offset, span, end - first->offset, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < taken; i++) {
        const struct pack_slot *slot = pack_index_find(&pack->index, wanted[i].ref.locator.entry);
        if (entry_open(&pack->keys, type, &wanted[i].ref, span + (slot->offset - first->offset),
                       slot->length, wanted[i].plain, e) < 0)
            return err_code(e);
    }
    return (ssize_t)taken;
}

int pack_read(struct pack *pack, enum entry_type type, const struct wanted *wanted, size_t count,
              struct err *e)
{
    for (size_t done = 0; done < count;) {
        ssize_t taken = read_neighbours(pack, type, wanted + done, count - done, e);
        if (taken < 0)
            return blame(pack, e);
        done += (size_t)taken;
    }
    return 0;
}

/* Copies the live entries among slots `first` to `last`, with one read of the store. */
static int copy_live(struct pack *pack, const bool *live, uint32_t first, uint32_t last,
                     struct store_writer *writer, struct err *e)
{
    const struct pack_slot *slots = pack->index.slots;
    uint32_t start = slots[first].offset, length = slots[last].offset + slots[last].length - start;
    AUTO_FREE uint8_t *span = malloc(length);
    if (!span)
        return err_no_memory(e);
    if (store_object_read(pack->object, start, span, length, e) < 0)
        return blame(pack, e);
    size_t kept = 0;
    for (uint32_t i = first; i <= last; i++) {
        if (live[i]) {
            memmove(span + kept, span + (slots[i].offset - start), slots[i].length);
            kept += slots[i].length;
        }
    }
    return store_write(writer, span, kept, e);
}

static int copy_all_live(struct pack *pack, const bool *live, struct store_writer *writer,
                         struct err *e)
{
    const struct pack_slot *slots = pack->index.slots;
    for (uint32_t first = 0, count = pack->index.count; first < count; first++) {
        if (!live[first])
            continue;
        uint32_t last = first;
        for (uint32_t i = first; i < count && slots[i].offset - slots[first].offset < COPY_STEP;
             i++)
            last = live[i] ? i : last;
        if (copy_live(pack, live, first, last, writer, e) < 0)
            return err_code(e);
        first = last;
    }
    return 0;
}

int pack_rewrite(struct pack *pack, const bool *live, uint64_t *new_size, struct err *e)
{
    AUTO(pack_index_free) struct pack_index kept = {.key_version = pack->index.key_version};
    AUTO(store_writer_close_drop) struct store_writer *writer = NULL;
    kept.slots = calloc(pack->index.count + 1, sizeof *kept.slots);
    if (!kept.slots)
        return err_no_memory(e);
    uint64_t size = 0;
    for (uint32_t i = 0; i < pack->index.count; i++) {
        if (live[i]) {
            kept.slots[kept.count++] = pack->index.slots[i];
            size += pack->index.slots[i].length;
        }
    }
    if (store_create(pack->store, pack->key, &writer, e) < 0 ||
        copy_all_live(pack, live, writer, e) < 0 ||
        pack_index_commit(&kept, &pack->keys, writer, e) < 0)
        return err_code(e);
    *new_size = size + PACK_INDEX_BYTES(kept.count);
    return 0;
}
