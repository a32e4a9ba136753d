/*
 * store.h: immutable objects under keys, in a directory or an S3 bucket.
 *
 * Trust:      none. Whatever is read from a store is authenticated by its reader.
 * Keys:       parts of [A-Za-z0-9_.-] joined by '/', none starting with '.'; others are -EINVAL.
 * Durability: once a commit or a delete returns 0 it survives power loss. A commit replaces an
 *             object atomically; a crash before it leaves at most a draft, which no listing shows.
 * Threads:    a store and an open object may be shared; a writer has one user at a time. Close
 *             objects and writers before their store.
 * Errors:     -ENOENT no such object, -ENOSPC full, -EAGAIN an outage that may pass.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

#define STORE_KEY_SIZE 192

struct store;

/* Takes the descriptor. */
int store_open_directory(int dir_fd, struct store **out, struct err *e);
/* `url` is s3://bucket/prefix. Keeps at most `cache_bytes` in the cache directory, and takes it. */
int store_open_s3(const char *url, int cache_dir_fd, uint64_t cache_bytes, struct store **out,
                  struct err *e);
void store_close(struct store *store);
DEFINE_DROP(struct store *, store_close)

/* Whether reads cross a network, so that reading ahead widely and in parallel pays. */
bool store_is_remote(const struct store *store);

/*
 * Gives a directory, or a socket that this process serves, through which a confined process reaches
 * the keys under `prefix` (which ends in '/') and no others. It holds no credential. For a socket,
 * `served_fd` gets a copy of this process's end, unless it is NULL.
 */
int store_share(struct store *store, const char *prefix, bool writable, int *out_fd, int *served_fd,
                struct err *e);
/* Serves the `served_fd` of a process that has died. The descriptor stays the caller's. */
int store_serve(struct store *store, const char *prefix, bool writable, int served_fd,
                struct err *e);
/* Opens a share, to create and open objects by their full keys. Takes the descriptor. */
int store_adopt(int shared_fd, const char *prefix, struct store **out, struct err *e);

struct store_writer;
int store_create(struct store *store, const char *key, struct store_writer **out, struct err *e);
int store_write(struct store_writer *writer, const void *bytes, size_t length, struct err *e);
int store_commit(struct store_writer *writer, struct err *e);
/* Frees the writer; unless it was committed, the object does not appear. */
void store_writer_close(struct store_writer *writer);
DEFINE_DROP(struct store_writer *, store_writer_close)

/* One version of an object. If it is replaced, reads give the old bytes or -ESTALE, never a mix. */
struct store_object;
int store_object_open(struct store *store, const char *key, struct store_object **out,
                      struct err *e);
uint64_t store_object_size(const struct store_object *object);
/* Reads exactly `length` bytes, or fails. */
int store_object_read(struct store_object *object, uint64_t offset, void *out, size_t length,
                      struct err *e);
/* Says that what was read failed authentication, so that no cached copy is served again. */
void store_object_distrust(struct store_object *object);
void store_object_close(struct store_object *object);
DEFINE_DROP(struct store_object *, store_object_close)

int store_put(struct store *store, const char *key, const void *bytes, size_t length,
              struct err *e);
/* Appends the whole object, never from a cache; -EFBIG if it is longer than `limit`. */
int store_get(struct store *store, const char *key, size_t limit, struct buf *out, struct err *e);
/* A missing object is no failure. */
int store_delete(struct store *store, const char *key, struct err *e);

/* Visits every object under `prefix` once, in any order, until a visit fails. */
typedef int store_visitor(void *context, const char *key, uint64_t size, struct err *e);
int store_list(struct store *store, const char *prefix, store_visitor *visit, void *context,
               struct err *e);
/* Does as the function above, for keys that begin with `start`, which is itself a valid key. */
int store_list_starting(struct store *store, const char *start, store_visitor *visit, void *context,
                        struct err *e);
/* Removes the drafts under `prefix` whose writers have died. */
int store_clear_drafts(struct store *store, const char *prefix, struct err *e);
