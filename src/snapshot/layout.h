/*
 * layout.h: where each object lies in the store.
 *
 *   projects/<project>/snapshots/<snapshot>    images/<image>/record
 *   projects/<project>/packs/<pack id in hex>  images/<image>/packs/<pack id in hex>
 */
#pragma once

#include "snapshot/format.h"
#include "store/store.h"

/* An object counts in a quota as whole pages, as in a filesystem. A record counts as one page. */
#define OBJECT_PAGE_BYTES 4096
#define RECORD_COST OBJECT_PAGE_BYTES
int64_t layout_object_cost(uint64_t size);

/* Each returns `out`. Prefixes end in '/'. */
const char *layout_owner_prefix(char out[static STORE_KEY_SIZE], const char *owner);
const char *layout_packs_prefix(char out[static STORE_KEY_SIZE], const char *owner);
const char *layout_pack_key(char out[static STORE_KEY_SIZE], const char *owner,
                            const struct pack_id *pack);
/* What the keys of all packs with that tag begin with. */
const char *layout_tag_key(char out[static STORE_KEY_SIZE], const char *owner, struct pack_tag tag);
const char *layout_record_key(char out[static STORE_KEY_SIZE], const char *owner, const char *id);

/* Returns false unless `key` is one of the owner's packs. */
bool layout_parse_pack_key(const char *key, const char *owner, struct pack_id *out);
