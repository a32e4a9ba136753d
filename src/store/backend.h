/*
 * backend.h: what each kind of store provides. Private to src/store.
 *
 * store.c checks every key, prefix and range before a backend sees it. A backend embeds these
 * structs as the first member of its own, and is named only by the function that opens it, so a
 * program links just the backends that it opens.
 */
#pragma once

#include "store/store.h"

#define STORE_VERSION_SIZE 128

struct store {
    const struct store_backend *backend;
    char scope[STORE_KEY_SIZE]; /* every key starts with this */
};

struct store_writer {
    const struct store_backend *backend;
    char key[STORE_KEY_SIZE];
    char version[STORE_VERSION_SIZE]; /* for remote stores, once committed */
    bool finished;                    /* committed, or spoilt by a failure */
};

struct store_object {
    struct store *store;
    char key[STORE_KEY_SIZE];
    uint64_t size;
    char version[STORE_VERSION_SIZE]; /* for remote stores */
};

/*
 * A NULL operation is refused with -ENOTSUP; `distrust` and `close_object` may be NULL.
 * `close_writer` frees its writer, but `close_object` leaves the object for store.c to free.
 */
struct store_backend {
    bool remote;
    void (*close)(struct store *store);
    /* A store that can be shared has one of these: it gives a directory, or serves a socket. */
    int (*share)(struct store *store, const char *prefix, int *out_fd, struct err *e);
    int (*serve)(struct store *store, const char *prefix, bool writable, int socket, struct err *e);

    int (*create)(struct store *store, const char *key, struct store_writer **out, struct err *e);
    int (*write)(struct store_writer *writer, const void *bytes, size_t length, struct err *e);
    int (*commit)(struct store_writer *writer, struct err *e);
    void (*close_writer)(struct store_writer *writer);

    int (*open)(struct store *store, const char *key, struct store_object **out, struct err *e);
    int (*read)(struct store_object *object, uint64_t offset, void *out, size_t length,
                struct err *e);
    void (*distrust)(struct store_object *object);
    void (*close_object)(struct store_object *object);

    int (*get)(struct store *store, const char *key, size_t limit, struct buf *out, struct err *e);
    int (*remove)(struct store *store, const char *key, struct err *e);
    int (*list)(struct store *store, const char *prefix, store_visitor *visit, void *context,
                struct err *e);
    int (*clear_drafts)(struct store *store, const char *prefix, struct err *e);
};

bool store_key_is_valid(const char *key);
/* A valid prefix is empty, or a key followed by a '/'. */
bool store_prefix_is_valid(const char *prefix);

/* Makes the result of a remote `open`, which holds nothing that would need closing. */
int store_object_by_version(uint64_t size, const char *version, struct store_object **out,
                            struct err *e);

/* A `get` for backends that keep no cache. */
int store_get_by_reading(struct store *store, const char *key, size_t limit, struct buf *out,
                         struct err *e);
