/*
 * layout.h: where each object lies in the store.
 *
 *   projects/<project>/snapshots/<snapshot>    images/<image>/record
 *   projects/<project>/packs/<pack id in hex>  images/<image>/packs/<pack id in hex>
 */
#pragma once

#include "snapshot/format.h"
#include "store/store.h"

/* Each returns `out`. Prefixes end in '/'. */
const char *layout_owner_prefix(char out[static STORE_KEY_SIZE], const char *owner);
const char *layout_packs_prefix(char out[static STORE_KEY_SIZE], const char *owner);
const char *layout_pack_key(char out[static STORE_KEY_SIZE], const char *owner,
                            const struct pack_id *pack);
const char *layout_record_key(char out[static STORE_KEY_SIZE], const char *owner, const char *id);

/* False unless `key` is one of the owner's packs. */
bool layout_parse_pack_key(const char *key, const char *owner, struct pack_id *out);
