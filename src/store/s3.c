/*
 * The S3 store.
 *
 * Only reads through a share use the local cache. The daemon's own reads check and collect, so
 * they must see what the bucket holds, and must not push sandboxes' blocks out.
 */
#include "store/s3.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/log.h"
#include "base/text.h"
#include "store/cache.h"
#include "store/relay.h"

#define CHECK_FOLDER "checks/"
#define CHECK_TIMEOUT_MS (5 * SECOND_MS)

static void s3_close(struct store *store)
{
    struct s3_store *s3 = s3_of(store);
    if (s3->relay) {
        s3_client_cancel(s3->client);
        relay_close(s3->relay);
    }
    if (s3->client)
        s3_client_close(s3->client);
    cache_close(s3->cache);
    fd_drop(&s3->spool_fd);
    s3_config_free(&s3->config);
    free(s3);
}

static int s3_serve(struct store *store, const char *prefix, bool writable, int socket,
                    struct err *e)
{
    return relay_serve(s3_of(store)->relay, prefix, writable, socket, e);
}

static int s3_open(struct store *store, const char *key, struct store_object **out, struct err *e)
{
    AUTO_RESPONSE struct s3_response response = {0};
    struct s3_request request = {.method = "HEAD", .key = key};
    if (s3_send(s3_of(store)->client, &request, &response, e) < 0)
        return err_code(e);
    if (response.content_length < 0 || !response.version[0])
        return err_set(e, -EPROTO, "S3 gave no length or no ETag");
    return store_object_by_version((uint64_t)response.content_length, response.version, out, e);
}

static int s3_read(struct store_object *object, uint64_t offset, void *out, size_t length,
                   struct err *e)
{
    AUTO_RESPONSE struct s3_response response = {0};
    char range[64], expected[sizeof response.content_range];
    uint64_t last = offset + length - 1;
    if (!s3_version_is_valid(object->version))
        return err_set(e, -EINVAL, "its version is not an ETag");
    TEXT_FORMAT(range, "bytes=%" PRIu64 "-%" PRIu64, offset, last);
    TEXT_FORMAT(expected, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, offset, last, object->size);
    struct s3_request request = {.method = "GET",
                                 .key = object->key,
                                 .if_match = object->version,
                                 .range = range,
                                 .into = out,
                                 .limit = length};
    int result = s3_send(s3_of(object->store)->client, &request, &response, e);
    /* The ETag is compared as well, since not every server honours If-Match. */
    if (result == -ENOENT ||
        (response.status / 100 == 2 && !text_equal(response.version, object->version)))
        return err_set(e, -ESTALE, "it was replaced or deleted since it was opened");
    if (result < 0)
        return result;
    bool whole = response.status == 200 && length == object->size;
    if (!whole && !text_equal(response.content_range, expected))
        return err_set(e, -EPROTO, "S3 sent another range than %s", range);
    return 0;
}

static int s3_get(struct store *store, const char *key, size_t limit, struct buf *out,
                  struct err *e)
{
    AUTO_RESPONSE struct s3_response response = {0};
    struct s3_request request = {.method = "GET", .key = key, .limit = limit};
    if (s3_send(s3_of(store)->client, &request, &response, e) < 0)
        return err_wrap(e, "reading object %s", key);
    buf_add(out, response.body.bytes, response.body.length);
    return buf_check(out, e);
}

static int s3_remove(struct store *store, const char *key, struct err *e)
{
    AUTO_RESPONSE struct s3_response response = {0};
    struct s3_request request = {.method = "DELETE", .key = key};
    int result = s3_send(s3_of(store)->client, &request, &response, e);
    return result == -ENOENT ? 0 : result;
}

static const struct store_backend s3_backend = {
    .remote = true,
    .close = s3_close,
    .serve = s3_serve,
    .create = s3_create,
    .write = s3_write,
    .commit = s3_commit,
    .close_writer = s3_close_writer,
    .open = s3_open,
    .read = s3_read,
    .get = s3_get,
    .remove = s3_remove,
    .list = s3_list,
    .clear_drafts = s3_clear_drafts,
};

struct sought {
    const char *key;
    bool seen;
};

static int look_for(void *context, const char *key, uint64_t size, struct err *e)
{
    struct sought *sought = context;
    sought->seen |= text_equal(key, sought->key);
    return 0;
}

static int check_written(struct store *store, const char *key, struct err *e)
{
    AUTO(store_object_close_drop) struct store_object *object = NULL;
    char tail[STORE_KEY_SIZE] = "";
    struct sought sought = {.key = key};
    if (store_object_open(store, key, &object, e) < 0 ||
        store_object_read(object, 1, tail, strlen(key) - 1, e) < 0 ||
        store_list(store, CHECK_FOLDER, look_for, &sought, e) < 0)
        return err_code(e);
    if (!text_equal(tail, key + 1))
        return err_set(e, -EPROTO, "an object came back changed");
    return sought.seen ? 0 : err_set(e, -EPROTO, "a new object is missing from the listing");
}

/* A wrong addressing style can pass any one of these steps, but not all. */
static int check_bucket(struct store *store, struct err *e)
{
    char name[ID_SIZE], key[STORE_KEY_SIZE];
    struct err ignored;
    id_mint(name, "check");
    TEXT_FORMAT(key, CHECK_FOLDER "%s", name);
    int result = store_put(store, key, key, strlen(key), e);
    if (result == -ENOSPC) {
        /* A full store must not stop the daemon, since restoring and deleting still work. */
        log_warning("the store is full: %s", e->text);
        return store_list(store, CHECK_FOLDER, look_for, &(struct sought){0}, e);
    }
    if (result < 0)
        return result;
    result = check_written(store, key, e);
    int deleted = store_delete(store, key, result < 0 ? &ignored : e);
    return result < 0 ? result : deleted;
}

int store_open_s3(const char *url, int cache_dir_fd, uint64_t cache_bytes, struct store **out,
                  struct err *e)
{
    AUTO_FD int dir_fd = cache_dir_fd;
    struct s3_store *s3 = calloc(1, sizeof *s3);
    if (!s3)
        return err_no_memory(e);
    s3->base.backend = &s3_backend;
    s3->spool_fd = fd_take(&dir_fd);
    AUTO(store_close_drop) struct store *store = &s3->base;
    struct s3_config *config = &s3->config;
    if (s3_config_load(url, config, e) < 0 || s3_client_open(config, &s3->client, e) < 0 ||
        cache_open(s3->spool_fd, cache_bytes, &s3->cache, e) < 0 ||
        relay_open(store, s3->cache, &s3->relay, e) < 0)
        return err_wrap(e, "the S3 store");

    int64_t timeout_ms = config->timeout_ms;
    config->timeout_ms = MIN(timeout_ms, CHECK_TIMEOUT_MS);
    if (check_bucket(store, e) < 0)
        return err_wrap(e, "checking the bucket %s at %s, with addressing_style=%s", config->bucket,
                        config->host, config->path_style ? "path" : "virtual");
    config->timeout_ms = timeout_ms;
    *out = TAKE(store);
    return 0;
}
