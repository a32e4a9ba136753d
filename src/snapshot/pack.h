/*
 * pack.h: one pack object: sealed entries, then an authenticated index of where each lies.
 *
 * Threads: an open pack may be shared.
 * Errors:  -EBADMSG names a pack that is missing, truncated, altered or someone else's. -ESTALE
 *          says that it was rewritten since it was opened: open it again.
 */
#pragma once

#include "snapshot/entry.h"
#include "store/store.h"

#define PACK_MAX_ENTRIES 4096
#define PACK_FOOTER_BYTES 52
#define PACK_INDEX_BYTES(count) ((size_t)(count)*8 + PACK_FOOTER_BYTES)

struct pack_slot {
    uint32_t entry; /* as in a locator */
    uint32_t offset, length;
};

struct pack_index {
    uint32_t key_version;
    uint32_t count;
    struct pack_slot *slots; /* by rising entry number, which is also their order in the pack */
};

/* Reads the structure from the last `length` bytes of a pack. It does not authenticate them. */
int pack_index_parse(const void *tail, size_t length, uint64_t pack_size, struct pack_index *out,
                     struct err *e);
/* Returns NULL if the pack does not hold that entry. */
const struct pack_slot *pack_index_find(const struct pack_index *index, uint32_t entry);
void pack_index_free(struct pack_index *index);
/* Ends a pack whose entries `writer` already has, and makes it durable. */
int pack_index_commit(const struct pack_index *index, const struct pack_keys *keys,
                      struct store_writer *writer, struct err *e);

struct pack;

/* Reads and authenticates the index. */
int pack_open(struct store *store, const struct owner *owner, const struct pack_id *id,
              struct pack **out, struct err *e);
void pack_close(struct pack *pack);
DEFINE_DROP(struct pack *, pack_close)
const struct pack_index *pack_index(const struct pack *pack);

/* An entry to read, and where its plain bytes go. */
struct wanted {
    struct ref ref;
    uint8_t *plain;
};

/* Reads and checks entries of this pack. Those that lie together cost one read of the store. */
int pack_read(struct pack *pack, enum entry_type type, const struct wanted *wanted, size_t count,
              struct err *e);

/*
 * Replaces the pack atomically by one with only the entries for which live[i] is set, where i
 * counts the index's slots. They are copied as they are, so no locator changes.
 */
int pack_rewrite(struct pack *pack, const bool *live, uint64_t *new_size, struct err *e);
