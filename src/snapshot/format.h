/*
 * format.h: the values that name a snapshot's content.
 *
 * An owner is a project or a base image, known by its id. Each has data keys of its own, and its
 * objects lie under projects/<id>/ or images/<id>/.
 */
#pragma once

#include <stdint.h>

#include "base/id.h"

#define BLOCK_BYTES 65536
#define HASH_BYTES 32
#define KEY_BYTES 32

/*
 * Marks the packs that one writer makes for one snapshot. While the records list a tag as open,
 * collection leaves its packs alone; a snapshot commits only while its tag is still open.
 */
struct pack_tag {
    uint8_t bytes[8];
};

/* A disk's memory is stored under a second tag, which is open for as long as the disk's own is. */
static inline struct pack_tag pack_tag_of_memory(struct pack_tag tag)
{
    tag.bytes[0] ^= 0xff;
    return tag;
}

struct pack_id {
    struct pack_tag tag;
    uint8_t random[16];
};

enum origin { ORIGIN_ZERO, ORIGIN_OWN, ORIGIN_BASE };

/* Where a block or a node is stored. All of an image's own locators are ORIGIN_BASE. */
struct locator {
    enum origin origin;
    struct pack_id pack;
    uint32_t entry;
};

struct tree_root {
    uint64_t disk_size;
    uint64_t own_bytes;       /* BLOCK_BYTES for each non-zero block that is ORIGIN_OWN */
    uint8_t hash[HASH_BYTES]; /* fs-verity's root hash */
    struct locator locator;
};

#define DATA_KEY_VERSIONS_MAX 64

/* Version n is key[n - 1]. New packs are sealed under the last. Wipe it after use. */
struct data_keys {
    uint32_t count;
    uint8_t key[DATA_KEY_VERSIONS_MAX][KEY_BYTES];
};

struct owner {
    char id[ID_SIZE];
    struct data_keys keys;
};

/* Whose kernel wrote the filesystem. The host's never mounts what a guest's has written. */
enum writer { WRITER_HOST_KERNEL, WRITER_GUEST_KERNEL };
