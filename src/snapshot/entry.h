/*
 * entry.h: one block or tree node, as it lies in a pack: compressed, then sealed.
 *
 * The seal binds it to its owner, its pack, its number there, its type and its hash, so an entry
 * that was moved anywhere else does not open. docs/storage-format.md has the bytes.
 *
 * Trust:  stored bytes are untrusted until entry_open has accepted them.
 * Errors: -EBADMSG for an entry that is not exactly the one asked for.
 */
#pragma once

#include <stdbool.h>

#include "base/err.h"
#include "snapshot/format.h"

#define PACK_FORMAT_VERSION 1

/* A node is an fs-verity block of hashes, followed by a locator for each. */
#define NODE_FANOUT (BLOCK_BYTES / HASH_BYTES)
#define LOCATOR_BYTES 29
#define NODE_BYTES (BLOCK_BYTES + NODE_FANOUT * LOCATOR_BYTES)

#define ENTRY_TAG_BYTES 16
#define ENTRY_OVERHEAD (1 + ENTRY_TAG_BYTES)
#define ENTRY_MAX_BYTES (NODE_BYTES + ENTRY_OVERHEAD)

enum entry_type { ENTRY_BLOCK, ENTRY_NODE };

/* What a tree knows about a block or a node: what it must hash to, and where it is. */
struct ref {
    uint8_t hash[HASH_BYTES];
    struct locator locator;
};

/* These keys are valid for one pack only. */
struct pack_keys {
    char owner[ID_SIZE];
    struct pack_id pack;
    uint8_t entries[KEY_BYTES], index[KEY_BYTES];
};

int pack_keys_derive(const struct owner *owner, uint32_t key_version, const struct pack_id *pack,
                     struct pack_keys *out, struct err *e);
void pack_keys_wipe(struct pack_keys *keys);

static inline size_t entry_plain_bytes(enum entry_type type)
{
    return type == ENTRY_NODE ? NODE_BYTES : BLOCK_BYTES;
}

/* Computes the SHA-256 of the first BLOCK_BYTES: a whole block, or a node's hashes. */
int entry_hash(const uint8_t *plain, uint8_t out[static HASH_BYTES], struct err *e);
bool block_is_zero(const uint8_t block[static BLOCK_BYTES]);

/*
 * Sealing has two steps, because the slow one does not need the entry's place. `out` has room for
 * the plain bytes and ENTRY_OVERHEAD. Returns the length that the entry has once it is sealed.
 */
size_t entry_encode(enum entry_type type, const uint8_t *plain, uint8_t *out);
/* Seals in place. Never call it twice for one locator, whose entry number is the nonce. */
int entry_seal(const struct pack_keys *keys, enum entry_type type, const struct ref *ref,
               uint8_t *entry, size_t length, struct err *e);

/* Unseals `entry` in place, decodes it into `plain`, and checks the hash. */
int entry_open(const struct pack_keys *keys, enum entry_type type, const struct ref *ref,
               uint8_t *entry, size_t length, uint8_t *plain, struct err *e);
