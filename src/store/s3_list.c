/*
 * Listing S3's objects and unfinished uploads.
 *
 * Servers have been known to loop, to repeat keys and to stop early. Each of those that can be
 * seen is an error here, and no listing ends well that may have missed something.
 */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/s3.h"
#include "store/xml.h"

enum { MAX_EMPTY_PAGES = 10000, S3_KEY_SIZE = 1025 };

/* A bucket cannot tell whether a writer on another host lives, so only age counts. */
#define ABANDONED_AFTER_S (7 * DAY_MS / SECOND_MS)

struct s3_listing {
    struct s3_store *s3;
    char prefix[2 * STORE_KEY_SIZE]; /* in the bucket */
    char last_key[S3_KEY_SIZE];
    json_t *queries; /* each that was sent, as a set */
    unsigned empty_pages;
    struct s3_response page;
};

static void listing_free(struct s3_listing *listing)
{
    json_decref(listing->queries);
    s3_response_free(&listing->page);
}

static void listing_start(struct s3_listing *listing, struct store *store, const char *prefix)
{
    *listing = (struct s3_listing){.s3 = s3_of(store), .queries = json_object()};
    TEXT_FORMAT(listing->prefix, "%s%s", listing->s3->config.prefix, prefix);
}

static int fetch_page(struct s3_listing *listing, const struct buf *query, const char *result_name,
                      const char *entry_name, struct err *e)
{
    struct s3_request request = {.method = "GET", .query = query, .result_name = result_name};
    if (json_object_get(listing->queries, buf_text(query)))
        return err_set(e, -EPROTO, "S3's listing repeats a page, so it would never end");
    if (json_object_set_new(listing->queries, buf_text(query), json_null()) < 0)
        return err_no_memory(e);
    if (s3_send(listing->s3->client, &request, &listing->page, e) < 0)
        return err_wrap(e, "listing the bucket");
    listing->empty_pages =
        xml_child(listing->page.result, entry_name) ? 0 : listing->empty_pages + 1;
    if (listing->empty_pages > MAX_EMPTY_PAGES)
        return err_set(e, -EPROTO, "S3's listing has over %d empty pages in a row",
                       MAX_EMPTY_PAGES);
    return 0;
}

/* Returns the key as the store knows it, or NULL for what others have put in the bucket. */
static const char *own_key(const struct s3_listing *listing, const char *bucket_key)
{
    const char *key = text_after(bucket_key, listing->s3->config.prefix);
    return text_after(bucket_key, listing->prefix) && store_key_is_valid(key) ? key : NULL;
}

static int visit_objects(struct s3_listing *listing, store_visitor *visit, void *context,
                         struct err *e)
{
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(listing->page.result, "Contents"), index, entry) {
        const char *bucket_key = xml_text(entry, "Key"), *digits = xml_text(entry, "Size");
        uint64_t size = 0;
        if (!bucket_key || !digits || !text_to_u64(digits, &size))
            return err_set(e, -EPROTO, "S3's listing has an entry without a key or a size");
        const char *key = own_key(listing, bucket_key);
        if (!key)
            continue;
        if (strcmp(key, listing->last_key) <= 0)
            return err_set(e, -EPROTO, "S3's listing repeats %s, or is out of order", key);
        TEXT_COPY(listing->last_key, key);
        if (visit(context, key, size, e) < 0)
            return err_code(e);
    }
    return 0;
}

int s3_list(struct store *store, const char *prefix, store_visitor *visit, void *context,
            struct err *e)
{
    AUTO(listing_free) struct s3_listing listing;
    listing_start(&listing, store, prefix);
    const char *token = NULL;
    /* A continuation token is followed even if the page claims to be the last. */
    do {
        AUTO_BUF struct buf query = {0};
        sigv4_add_parameter(&query, "continuation-token", token);
        sigv4_add_parameter(&query, "list-type", "2");
        sigv4_add_parameter(&query, "prefix", listing.prefix);
        if (fetch_page(&listing, &query, "ListBucketResult", "Contents", e) < 0 ||
            visit_objects(&listing, visit, context, e) < 0)
            return err_code(e);
        token = xml_text(listing.page.result, "NextContinuationToken");
    } while (token && *token);
    if (!text_equal(xml_text(listing.page.result, "IsTruncated"), "false"))
        return err_set(e, -EPROTO, "S3's listing stops short and gives no way to go on");
    return 0;
}

/* Both times are the server's, so this host's clock cannot make an upload look old. */
static bool is_abandoned(const json_t *upload, time_t server_now)
{
    const char *started = xml_text(upload, "Initiated");
    struct tm parts = {0};
    return started && strptime(started, "%Y-%m-%dT%H:%M:%S", &parts) && server_now > 0 &&
           server_now - timegm(&parts) > ABANDONED_AFTER_S;
}

static int abort_abandoned(const struct s3_listing *listing, struct err *e)
{
    size_t index;
    const json_t *upload;
    json_array_foreach (json_object_get(listing->page.result, "Upload"), index, upload) {
        const char *bucket_key = xml_text(upload, "Key"), *id = xml_text(upload, "UploadId");
        const char *key = bucket_key ? own_key(listing, bucket_key) : NULL;
        /* Without an id, the request would delete the object itself. */
        if (key && id && *id && is_abandoned(upload, listing->page.date) &&
            s3_abort_upload(listing->s3, key, id, e) < 0)
            return err_wrap(e, "aborting an upload of %s", key);
    }
    return 0;
}

int s3_clear_drafts(struct store *store, const char *prefix, struct err *e)
{
    AUTO(listing_free) struct s3_listing listing;
    listing_start(&listing, store, prefix);
    do {
        AUTO_BUF struct buf query = {0};
        const json_t *previous = listing.page.result;
        sigv4_add_parameter(&query, "key-marker", xml_text(previous, "NextKeyMarker"));
        sigv4_add_parameter(&query, "prefix", listing.prefix);
        sigv4_add_parameter(&query, "upload-id-marker", xml_text(previous, "NextUploadIdMarker"));
        sigv4_add_parameter(&query, "uploads", "");
        /* A server that cannot list uploads must not keep collection from its other work. */
        if (fetch_page(&listing, &query, "ListMultipartUploadsResult", "Upload", e) < 0)
            return listing.page.status == 501 ? 0 : err_code(e);
        if (abort_abandoned(&listing, e) < 0)
            return err_code(e);
    } while (text_equal(xml_text(listing.page.result, "IsTruncated"), "true"));
    return 0;
}
