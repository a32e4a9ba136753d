/*
 * content.h: a whole disk into the store, and out of it again.
 *
 * Trust:  the bytes are a tenant's and are never interpreted. Each block that is read has been
 *         checked against the root, which the caller took from a signed record.
 * Errors: -EBADMSG names the object that is missing, truncated or altered.
 */
#pragma once

#include "snapshot/format.h"
#include "store/store.h"

/* All that it takes to read one snapshot. For an image alone, `project.id` may be empty. */
struct content_source {
    char name[ID_SIZE]; /* the snapshot or image, for error texts */
    struct tree_root root;
    struct owner project, image;
};

void content_source_wipe(struct content_source *source);

/* Stores a raw disk file as an image's content, durably. Its size is a multiple of BLOCK_BYTES. */
int content_store_image(struct store *store, const struct owner *image, struct pack_tag tag,
                        int disk_fd, struct tree_root *out, struct err *e);

struct content_reader;
int content_open(struct store *store, const struct content_source *source,
                 struct content_reader **out, struct err *e);
/* Reads the next block that is not all zeroes, in order. Returns 1, or 0 after the last. */
int content_next(struct content_reader *reader, uint64_t *offset, uint8_t block[static BLOCK_BYTES],
                 struct err *e);
void content_close(struct content_reader *reader);
DEFINE_DROP(struct content_reader *, content_close)
