/*
 * pack_writer.h: hashes, compresses and seals new entries into packs that carry one tag.
 *
 * Durability: a full pack commits by itself; the rest is durable after pack_writer_commit.
 * Threads:    adds may overlap one another; nothing else may overlap anything.
 * Errors:     a failure can lose a pack that earlier adds went into. After one, call
 *             pack_writer_abandon, and keep only the refs that pack_writer_has_committed.
 */
#pragma once

#include "snapshot/pack.h"

/* The most entries in one add. They stay together, so a reader can fetch them at once. */
#define PACK_WRITER_BATCH 8

struct pack_writer;

/* The store and the owner must outlive it. */
int pack_writer_open(struct store *store, const struct owner *owner, struct pack_tag tag,
                     struct pack_writer **out, struct err *e);
void pack_writer_close(struct pack_writer *writer);
DEFINE_DROP(struct pack_writer *, pack_writer_close)

/* A meter is called before each write to the store. Its failure fails the add. */
typedef int pack_meter(void *context, uint64_t bytes, struct err *e);
void pack_writer_set_meter(struct pack_writer *writer, pack_meter *meter, void *context);

/* `plain` holds `count` entries end to end. A block of zeroes is not stored, and its ref is 0. */
int pack_writer_add(struct pack_writer *writer, enum entry_type type, const uint8_t *plain,
                    size_t count, struct ref *out, struct err *e);
int pack_writer_commit(struct pack_writer *writer, struct err *e);

/* Drops what is not committed. */
void pack_writer_abandon(struct pack_writer *writer);
bool pack_writer_has_committed(const struct pack_writer *writer, const struct pack_id *pack);
uint64_t pack_writer_committed_bytes(const struct pack_writer *writer);

/* How many threads keep every core busy while some of them wait for commits. */
unsigned pack_writer_threads(void);
