/* A project's list of sandboxes. */
#include <string.h>

#include "api/e2b/e2b.h"
#include "api/e2b/identity.h"
#include "api/e2b/list_query.h"
#include "api/e2b/replies.h"
#include "api/e2b/sandbox.h"
#include "base/text.h"
#include "sandbox/lists.h"

/* The database cannot apply every filter. After this many reads, a page ends short. */
enum { MAX_READS = 64, MAX_UNPAGED = 1000 };

struct listing {
    struct list_query query;
    struct page_request page;
    json_t *metadata, *items;
    const char *template;
    size_t bytes; /* of the items, as text */
    struct buf next;
};

static void listing_free(struct listing *listing)
{
    json_decref(listing->metadata);
    json_decref(listing->items);
    buf_free(&listing->next);
}

static bool has_metadata(const json_t *tags, json_t *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach (wanted, key, value) {
        if (!json_equal(value, json_object_get(tags, key)))
            return false;
    }
    return true;
}

static void add_if_wanted(void *context, const void *row)
{
    struct listing *listing = context;
    const struct sandbox_row *sandbox = row;
    if (!e2b_owns(sandbox) || sandbox_is_expired(sandbox) ||
        !has_metadata(sandbox->settings.tags, listing->metadata))
        return;
    AUTO_JSON json_t *item = e2b_listed_json(sandbox);
    if (!listing->template || text_equal(json_text(item, "templateID"), listing->template) ||
        text_equal(json_text(item, "alias"), listing->template)) {
        json_array_append(listing->items, item);
        listing->bytes += json_dumpb(item, NULL, 0, JSON_COMPACT);
    }
}

static int read_states(const struct request *request, struct list_query *query, struct err *e)
{
    bool running = false, paused = false;
    const char *list;
    for (size_t i = 0; (list = request_query_at(request, "state", i)); i++) {
        bool both = text_equal(list, "running,paused") || text_equal(list, "paused,running");
        running |= both || text_equal(list, "running");
        paused |= both || text_equal(list, "paused");
        if (*list && !both && !text_equal(list, "running") && !text_equal(list, "paused"))
            return err_bad_request(e, "`state` is running, paused, or both with a comma between");
    }
    query->status = running == paused ? ANY_STATUS : running ? NOT_STOPPED : ONLY_STOPPED;
    return 0;
}

static int read_filters(const struct request *request, struct listing *listing, struct err *e)
{
    const char *metadata = request_query(request, "metadata"), *key;
    const char *since = request_query(request, "startedAfter");
    struct list_query *query = &listing->query;
    *query =
        (struct list_query){LIST_SANDBOXES, request_project(request), .name_prefix = E2B_ID_PREFIX};
    listing->template = request_query(request, "template");
    if (since && !e2b_parse_time(since, &query->created_since))
        return err_bad_request(e, "`startedAfter` must be a time such as 2026-01-31T12:00:00Z");
    if (metadata && e2b_parse_metadata(metadata, &listing->metadata, e) < 0)
        return err_code(e);
    size_t count = 0;
    json_t *value;
    json_object_foreach (listing->metadata, key, value) {
        if (count == LIST_MAX_TAGS)
            break;
        query->tags[count].name = key;
        query->tags[count++].value = json_string_value(value);
    }
    return read_states(request, query, e);
}

/* Each read asks for no more rows than the page lacks, so its cursor is the page's own. */
static int reply_listing(struct request *request, struct listing *listing, struct err *e)
{
    struct page_request page = listing->page;
    AUTO_BUF struct buf cursor = {0};
    if (reply_reserve(request, 2 * PAGE_MAX_BYTES, e) < 0)
        return err_code(e);
    if (!(listing->items = json_array()))
        return err_no_memory(e);
    page.visit = add_if_wanted;
    page.context = listing;
    for (int reads = 0; reads < MAX_READS && page.limit > 0 && listing->bytes < PAGE_MAX_BYTES / 2;
         reads++) {
        buf_truncate(&listing->next, 0);
        if (list_visit(request_service(request), &listing->query, &page, &listing->next, e) < 0)
            return err_code(e);
        if (listing->next.length == 0)
            break;
        buf_truncate(&cursor, 0);
        buf_add_text(&cursor, listing->next.bytes);
        page.cursor = buf_text(&cursor);
        page.limit = listing->page.limit - (int64_t)json_array_size(listing->items);
    }
    return e2b_reply_page(request, TAKE(listing->items), &listing->next, e);
}

static int list(struct request *request, struct err *e)
{
    AUTO(listing_free) struct listing listing = {0};
    if (e2b_read_page(request, &listing.page, e) < 0 || read_filters(request, &listing, e) < 0)
        return err_code(e);
    return reply_listing(request, &listing, e);
}

static int list_running(struct request *request, struct err *e)
{
    AUTO(listing_free) struct listing listing = {.page.limit = MAX_UNPAGED};
    if (read_filters(request, &listing, e) < 0)
        return err_code(e);
    listing.query.status = NOT_STOPPED;
    return reply_listing(request, &listing, e);
}

const struct route e2b_list_routes[] = {
    {"GET", "/v2/sandboxes", list, ACCESS_READ, .runs_on = any_host},
    {"GET", "/sandboxes", list_running, ACCESS_READ, .runs_on = any_host},
    {0},
};
