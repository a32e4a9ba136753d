#include "flaky_store.h"

struct flaky_writer {
    struct store_writer base;
    struct flaky_store *flaky;
    struct store_writer *real;
};

struct flaky_object {
    struct store_object base;
    struct flaky_store *flaky;
    struct store_object *real;
};

static int spend_write(struct flaky_store *flaky, struct err *e)
{
    int left = flaky->writes_left;
    while (left > 0 && !atomic_compare_exchange_weak(&flaky->writes_left, &left, left - 1))
        continue;
    return left == 0 ? err_set(e, -ENOSPC, "the test has filled the store") : 0;
}

static int flaky_create(struct store *store, const char *key, struct store_writer **out,
                        struct err *e)
{
    struct flaky_store *flaky = (struct flaky_store *)store;
    AUTO_FREE struct flaky_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return err_no_memory(e);
    writer->flaky = flaky;
    if (spend_write(flaky, e) < 0 || store_create(flaky->real, key, &writer->real, e) < 0)
        return err_code(e);
    *out = &TAKE(writer)->base;
    return 0;
}

static int flaky_write(struct store_writer *base, const void *bytes, size_t length, struct err *e)
{
    struct flaky_writer *writer = (struct flaky_writer *)base;
    return spend_write(writer->flaky, e) < 0 ? err_code(e)
                                             : store_write(writer->real, bytes, length, e);
}

static int flaky_commit(struct store_writer *base, struct err *e)
{
    struct flaky_writer *writer = (struct flaky_writer *)base;
    return spend_write(writer->flaky, e) < 0 ? err_code(e) : store_commit(writer->real, e);
}

static void flaky_close_writer(struct store_writer *base)
{
    store_writer_close(((struct flaky_writer *)base)->real);
    free(base);
}

static int flaky_open(struct store *store, const char *key, struct store_object **out,
                      struct err *e)
{
    AUTO_FREE struct flaky_object *object = calloc(1, sizeof *object);
    if (!object)
        return err_no_memory(e);
    object->flaky = (struct flaky_store *)store;
    if (store_object_open(object->flaky->real, key, &object->real, e) < 0)
        return err_code(e);
    object->base.size = store_object_size(object->real);
    *out = &TAKE(object)->base;
    return 0;
}

static int flaky_read(struct store_object *base, uint64_t offset, void *out, size_t length,
                      struct err *e)
{
    struct flaky_object *object = (struct flaky_object *)base;
    int failure = atomic_exchange(&object->flaky->read_failure, 0);
    object->flaky->reads++;
    if (failure)
        return err_set(e, failure, "the test has failed a read");
    return store_object_read(object->real, offset, out, length, e);
}

static void flaky_distrust(struct store_object *base)
{
    ((struct flaky_object *)base)->flaky->distrusted++;
}

static void flaky_close_object(struct store_object *base)
{
    store_object_close(((struct flaky_object *)base)->real);
}

#define OPERATIONS                                                                                 \
    .create = flaky_create, .write = flaky_write, .commit = flaky_commit,                          \
    .close_writer = flaky_close_writer, .open = flaky_open, .read = flaky_read,                    \
    .distrust = flaky_distrust, .close_object = flaky_close_object

void flaky_store_init(struct flaky_store *flaky, struct store *real, bool remote)
{
    static const struct store_backend near = {OPERATIONS}, far = {OPERATIONS, .remote = true};
    *flaky = (struct flaky_store){
        .store.backend = remote ? &far : &near, .real = real, .writes_left = -1};
}
