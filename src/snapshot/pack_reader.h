/*
 * pack_reader.h: follows the locators of one project and its base image.
 *
 * It keeps recent packs open, and opens one again if collection has rewritten it.
 *
 * Threads: safe to share.
 */
#pragma once

#include "snapshot/content.h"
#include "snapshot/pack.h"

struct pack_reader;

/* The stores, which may be one and the same, and the source's two owners must outlive it. */
int pack_reader_open(struct store *project_store, struct store *image_store,
                     const struct content_source *source, struct pack_reader **out, struct err *e);
void pack_reader_close(struct pack_reader *reader);
DEFINE_DROP(struct pack_reader *, pack_reader_close)

/*
 * Orders entries as they lie in the store, which is the cheapest order to read them in. Several
 * threads write a pack, so neighbours on a disk are shuffled a little there.
 */
int locator_compare(const struct locator *a, const struct locator *b);
void wanted_sort(struct wanted *wanted, size_t count);

/* Reads and checks entries, from any packs. None is ORIGIN_ZERO. */
int pack_reader_read(struct pack_reader *reader, enum entry_type type, const struct wanted *wanted,
                     size_t count, struct err *e);

bool pack_reader_is_remote(const struct pack_reader *reader);
/* Closes the packs that no read is using. */
void pack_reader_rest(struct pack_reader *reader);
