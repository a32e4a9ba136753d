#include "gc/inventory.h"

#include <string.h>

#include "base/hex.h"
#include "base/text.h"
#include "snapshot/layout.h"

_Static_assert(offsetof(struct listed_pack, id) == 0, "a pack's id serves as the search key");

static int by_id(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct pack_id));
}

struct listing {
    struct inventory *inventory;
    struct buf packs;
};

static int note_object(void *context, const char *key, uint64_t size, struct err *e)
{
    struct listing *listing = context;
    struct inventory *inventory = listing->inventory;
    struct listed_pack pack = {.size = size};
    char record_key[STORE_KEY_SIZE];
    if (layout_parse_pack_key(key, inventory->owner, &pack.id)) {
        buf_add(&listing->packs, &pack, sizeof pack);
        return buf_check(&listing->packs, e);
    }
    const char *name = strrchr(key, '/') + 1;
    const char *id = id_is_valid(name, ID_SNAPSHOT) ? name : inventory->owner;
    int added = text_equal(key, layout_record_key(record_key, inventory->owner, id))
                    ? json_object_set_new(inventory->records, id, json_true())
                    : json_array_append_new(inventory->strays, json_string_lossy(key, strlen(key)));
    return added < 0 ? err_no_memory(e) : 0;
}

int inventory_take(struct store *store, const char *owner, struct inventory *out, struct err *e)
{
    char prefix[STORE_KEY_SIZE];
    struct listing listing = {.inventory = out};
    *out = (struct inventory){.records = json_object(), .strays = json_array()};
    TEXT_COPY(out->owner, owner);
    int result = store_list(store, layout_owner_prefix(prefix, owner), note_object, &listing, e);
    out->packs = (struct listed_pack *)listing.packs.bytes;
    out->pack_count = listing.packs.length / sizeof *out->packs;
    if (out->pack_count > 0)
        qsort(out->packs, out->pack_count, sizeof *out->packs, by_id);
    return result < 0 ? err_wrap(e, "listing %s", prefix) : 0;
}

void inventory_free(struct inventory *inventory)
{
    free(inventory->packs);
    json_decref(inventory->records);
    json_decref(inventory->strays);
    *inventory = (struct inventory){0};
}

void inventory_note_open_tag(struct inventory *inventory, const char *tag)
{
    struct pack_tag open;
    if (!hex_decode(&open, sizeof open, tag))
        return;
    struct pack_tag of_memory = pack_tag_of_memory(open);
    for (size_t i = 0; i < inventory->pack_count; i++) {
        const struct pack_tag *own = &inventory->packs[i].id.tag;
        inventory->packs[i].open |=
            memcmp(own, &open, sizeof open) == 0 || memcmp(own, &of_memory, sizeof open) == 0;
    }
}

static struct listed_pack *pack_of(const struct inventory *inventory, const struct locator *locator)
{
    if (inventory->pack_count == 0 || locator->entry >= PACK_MAX_ENTRIES)
        return NULL;
    return bsearch(&locator->pack, inventory->packs, inventory->pack_count,
                   sizeof *inventory->packs, by_id);
}

void inventory_mark(struct inventory *inventory, const struct locator *locator)
{
    struct listed_pack *pack = pack_of(inventory, locator);
    if (!pack)
        return;
    pack->needed = true;
    pack->marks[locator->entry / 8] |= (uint8_t)(1u << locator->entry % 8);
}

bool pack_entry_is_marked(const struct listed_pack *pack, uint32_t entry)
{
    return entry < PACK_MAX_ENTRIES && pack->marks[entry / 8] & 1u << entry % 8;
}

bool inventory_is_marked(const struct inventory *inventory, const struct locator *locator)
{
    const struct listed_pack *pack = pack_of(inventory, locator);
    return pack && pack_entry_is_marked(pack, locator->entry);
}
