#include "store/store.h"

#include <inttypes.h>
#include <string.h>

#include "base/message.h"
#include "base/text.h"
#include "store/backend.h"

#define KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"

/* Skips every valid part that is followed by a '/'. */
static const char *skip_folders(const char *text)
{
    for (;;) {
        size_t length = strspn(text, KEY_CHARACTERS);
        if (length == 0 || text[0] == '.' || text[length] != '/')
            return text;
        text += length + 1;
    }
}

bool store_key_is_valid(const char *key)
{
    const char *name = skip_folders(key);
    return strlen(key) < STORE_KEY_SIZE && name[0] && name[0] != '.' &&
           !name[strspn(name, KEY_CHARACTERS)];
}

bool store_prefix_is_valid(const char *prefix)
{
    return strlen(prefix) < STORE_KEY_SIZE && !*skip_folders(prefix);
}

static int check_name(const struct store *store, const char *name, bool valid, struct err *e)
{
    char shown[STORE_KEY_SIZE];
    if (!valid)
        return err_set(e, -EINVAL, "\"%s\" is not a valid name in the store",
                       text_escape(shown, sizeof shown, name, strlen(name)));
    if (!text_after(name, store->scope))
        return err_set(e, -EACCES, "%s lies outside %s", name, store->scope);
    return 0;
}

static int check_key(const struct store *store, const char *key, struct err *e)
{
    return check_name(store, key, store_key_is_valid(key), e);
}

static int check_prefix(const struct store *store, const char *prefix, struct err *e)
{
    return check_name(store, prefix, store_prefix_is_valid(prefix), e);
}

static int not_offered(struct err *e)
{
    return err_set(e, -ENOTSUP, "a shared store only reads and writes objects");
}

void store_close(struct store *store)
{
    if (store)
        store->backend->close(store);
}

bool store_is_remote(const struct store *store)
{
    return store->backend->remote;
}

int store_share(struct store *store, const char *prefix, bool writable, int *out_fd, int *served_fd,
                struct err *e)
{
    int ends[2];
    if (check_prefix(store, prefix, e) < 0)
        return err_code(e);
    if (store->backend->share)
        return store->backend->share(store, prefix, out_fd, e);
    if (message_pair(ends, e) < 0)
        return err_code(e);
    AUTO_FD int ours = ends[0], theirs = ends[1];
    if (store_serve(store, prefix, writable, ours, e) < 0)
        return err_code(e);
    *out_fd = fd_take(&theirs);
    if (served_fd)
        *served_fd = fd_take(&ours);
    return 0;
}

int store_serve(struct store *store, const char *prefix, bool writable, int served_fd,
                struct err *e)
{
    if (check_prefix(store, prefix, e) < 0)
        return err_code(e);
    if (!store->backend->serve)
        return not_offered(e);
    return store->backend->serve(store, prefix, writable, served_fd, e);
}

int store_create(struct store *store, const char *key, struct store_writer **out, struct err *e)
{
    if (check_key(store, key, e) < 0)
        return err_code(e);
    if (store->backend->create(store, key, out, e) < 0)
        return err_wrap(e, "creating object %s", key);
    (*out)->backend = store->backend;
    TEXT_COPY((*out)->key, key);
    return 0;
}

int store_write(struct store_writer *writer, const void *bytes, size_t length, struct err *e)
{
    if (writer->finished)
        return err_set(e, -EINVAL, "object %s can no longer be written", writer->key);
    if (length > 0 && writer->backend->write(writer, bytes, length, e) < 0) {
        writer->finished = true;
        return err_wrap(e, "writing object %s", writer->key);
    }
    return 0;
}

int store_commit(struct store_writer *writer, struct err *e)
{
    if (writer->finished)
        return err_set(e, -EINVAL, "object %s can no longer be committed", writer->key);
    writer->finished = true;
    if (writer->backend->commit(writer, e) < 0)
        return err_wrap(e, "committing object %s", writer->key);
    return 0;
}

void store_writer_close(struct store_writer *writer)
{
    if (writer)
        writer->backend->close_writer(writer);
}

int store_object_open(struct store *store, const char *key, struct store_object **out,
                      struct err *e)
{
    if (check_key(store, key, e) < 0)
        return err_code(e);
    if (store->backend->open(store, key, out, e) < 0)
        return err_wrap(e, "opening object %s", key);
    (*out)->store = store;
    TEXT_COPY((*out)->key, key);
    return 0;
}

int store_object_by_version(uint64_t size, const char *version, struct store_object **out,
                            struct err *e)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return err_no_memory(e);
    (*out)->size = size;
    TEXT_COPY((*out)->version, version);
    return 0;
}

uint64_t store_object_size(const struct store_object *object)
{
    return object->size;
}

int store_object_read(struct store_object *object, uint64_t offset, void *out, size_t length,
                      struct err *e)
{
    if (offset > object->size || length > object->size - offset)
        return err_set(e, -ENODATA, "object %s has only %" PRIu64 " bytes", object->key,
                       object->size);
    if (length > 0 && object->store->backend->read(object, offset, out, length, e) < 0)
        return err_wrap(e, "reading object %s", object->key);
    return 0;
}

void store_object_distrust(struct store_object *object)
{
    if (object->store->backend->distrust)
        object->store->backend->distrust(object);
}

void store_object_close(struct store_object *object)
{
    if (object && object->store->backend->close_object)
        object->store->backend->close_object(object);
    free(object);
}

int store_put(struct store *store, const char *key, const void *bytes, size_t length, struct err *e)
{
    AUTO(store_writer_close_drop) struct store_writer *writer = NULL;
    if (store_create(store, key, &writer, e) < 0 || store_write(writer, bytes, length, e) < 0)
        return err_code(e);
    return store_commit(writer, e);
}

int store_get(struct store *store, const char *key, size_t limit, struct buf *out, struct err *e)
{
    size_t before = out->length;
    if (check_key(store, key, e) < 0)
        return err_code(e);
    if (!store->backend->get)
        return not_offered(e);
    int result = store->backend->get(store, key, limit, out, e);
    if (result < 0)
        buf_truncate(out, before);
    return result;
}

int store_get_by_reading(struct store *store, const char *key, size_t limit, struct buf *out,
                         struct err *e)
{
    AUTO(store_object_close_drop) struct store_object *object = NULL;
    if (store_object_open(store, key, &object, e) < 0)
        return err_code(e);
    if (object->size > limit)
        return err_set(e, -EFBIG, "object %s is longer than the limit of %zu bytes", key, limit);
    void *bytes = buf_extend(out, object->size);
    if (buf_check(out, e) < 0)
        return err_code(e);
    return store_object_read(object, 0, bytes, object->size, e);
}

int store_delete(struct store *store, const char *key, struct err *e)
{
    if (check_key(store, key, e) < 0)
        return err_code(e);
    if (!store->backend->remove)
        return not_offered(e);
    return store->backend->remove(store, key, e) < 0 ? err_wrap(e, "deleting object %s", key) : 0;
}

int store_list(struct store *store, const char *prefix, store_visitor *visit, void *context,
               struct err *e)
{
    if (check_prefix(store, prefix, e) < 0)
        return err_code(e);
    if (!store->backend->list)
        return not_offered(e);
    return store->backend->list(store, prefix, visit, context, e);
}

int store_list_starting(struct store *store, const char *start, store_visitor *visit, void *context,
                        struct err *e)
{
    if (check_key(store, start, e) < 0)
        return err_code(e);
    if (!store->backend->list)
        return not_offered(e);
    return store->backend->list(store, start, visit, context, e);
}

int store_clear_drafts(struct store *store, const char *prefix, struct err *e)
{
    if (check_prefix(store, prefix, e) < 0)
        return err_code(e);
    if (!store->backend->clear_drafts)
        return not_offered(e);
    return store->backend->clear_drafts(store, prefix, e);
}
