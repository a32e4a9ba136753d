#include "store/mirror.h"

#include <sys/param.h>

#include "base/units.h"

enum { COPIERS = 8 };
#define COPY_STEP MIB

static int note_size(void *sizes, const char *key, uint64_t size, struct err *e)
{
    return json_object_set_new(sizes, key, json_integer((json_int_t)size)) < 0 ? err_no_memory(e)
                                                                               : 0;
}

int store_inventory(struct store *store, const char *prefix, json_t *sizes, struct err *e)
{
    return store_list(store, prefix, note_size, sizes, e);
}

static int copy_object(const struct mirror *mirror, const char *key, struct err *e)
{
    AUTO(store_object_close_drop) struct store_object *object = NULL;
    AUTO(store_writer_close_drop) struct store_writer *writer = NULL;
    AUTO_FREE char *bytes = malloc(COPY_STEP);
    if (!bytes)
        return err_no_memory(e);
    if (store_object_open(mirror->from, key, &object, e) < 0 ||
        store_create(mirror->to, key, &writer, e) < 0)
        return err_code(e);
    for (uint64_t at = 0, size = store_object_size(object), step; at < size; at += step) {
        step = MIN(size - at, COPY_STEP);
        if (store_object_read(object, at, bytes, step, e) < 0 ||
            store_write(writer, bytes, step, e) < 0)
            return err_code(e);
        mirror->advance(mirror->context, step);
    }
    return store_commit(writer, e);
}

struct copying {
    const struct mirror *mirror;
    pthread_mutex_t lock;
    void *next;  /* in `wanted` */
    int outcome; /* the count so far, or the first failure */
    struct err failure;
};

static const char *take_missing_key(struct copying *copying)
{
    const struct mirror *mirror = copying->mirror;
    LOCKED(&copying->lock);
    while (copying->next && copying->outcome >= 0) {
        const char *key = json_object_iter_key(copying->next);
        const json_t *size = json_object_iter_value(copying->next);
        copying->next = json_object_iter_next(mirror->wanted, copying->next);
        if (!json_equal(size, json_object_get(mirror->present, key))) {
            copying->outcome++;
            return key;
        }
        mirror->advance(mirror->context, (uint64_t)json_integer_value(size));
    }
    return NULL;
}

static void *copy_missing(void *context)
{
    struct copying *copying = context;
    struct err e;
    for (const char *key; (key = take_missing_key(copying));) {
        if (copy_object(copying->mirror, key, &e) == 0)
            continue;
        LOCKED(&copying->lock);
        copying->outcome = err_code(&e);
        copying->failure = e;
    }
    return NULL;
}

int store_mirror(const struct mirror *mirror, struct err *e)
{
    struct copying copying = {.mirror = mirror,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .next = json_object_iter(mirror->wanted)};
    pthread_t helpers[COPIERS - 1];
    size_t started = 0;
    while (started < COUNT_OF(helpers) &&
           pthread_create(&helpers[started], NULL, copy_missing, &copying) == 0)
        started++;
    copy_missing(&copying);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    if (copying.outcome < 0) {
        *e = copying.failure;
        return err_code(e);
    }

    const char *key;
    const json_t *size;
    json_object_foreach (mirror->present, key, size) {
        if (!json_object_get(mirror->wanted, key) && store_delete(mirror->to, key, e) < 0)
            return err_code(e);
    }
    return copying.outcome;
}
