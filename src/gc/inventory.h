/*
 * inventory.h: what the store holds for one owner, with a mark for each entry of each pack.
 *
 * A listing may be short or stale. So an inventory only says what may be looked at or removed; what
 * is needed is always found from the signed records.
 */
#pragma once

#include "base/json.h"
#include "snapshot/tree.h"

struct listed_pack {
    struct pack_id id;
    uint64_t size;
    bool open; /* its writer may still commit it */
    bool needed;
    uint8_t marks[PACK_MAX_ENTRIES / 8];
};

struct inventory {
    char owner[ID_SIZE];
    struct listed_pack *packs; /* sorted by id */
    size_t pack_count;
    json_t *records; /* the snapshots' ids, as the keys of an object */
    json_t *strays;  /* a list of the keys that fit nothing in our layout */
};

int inventory_take(struct store *store, const char *owner, struct inventory *out, struct err *e);
void inventory_free(struct inventory *inventory);

/* Sets `open` on the packs that carry the tag, which is in hex. */
void inventory_note_open_tag(struct inventory *inventory, const char *tag);

/* An entry of a pack that was not listed cannot be marked, and is never found to be. */
void inventory_mark(struct inventory *inventory, const struct locator *locator);
bool inventory_is_marked(const struct inventory *inventory, const struct locator *locator);
bool pack_entry_is_marked(const struct listed_pack *pack, uint32_t entry);
