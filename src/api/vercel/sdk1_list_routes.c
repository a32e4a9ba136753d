/* SDK 1's lists. They go from the newest to the oldest, and a page is named by a time. */
#include "api/paging.h"
#include "api/vercel/sdk1.h"
#include "api/vercel/vercel.h"
#include "base/fields.h"
#include "base/text.h"
#include "sandbox/lists.h"

struct timed_page {
    struct request *request;
    struct list_query query;
    struct buf text;
    size_t count;
    int64_t newest, oldest;
    struct err failure; /* of the first row that could not be shown */
};

static void timed_page_free(struct timed_page *page)
{
    buf_free(&page->text);
}

static void add_row(void *context, const void *row)
{
    struct timed_page *page = context;
    AUTO_JSON json_t *item = NULL;
    if (page->failure.code)
        return;
    if (page->query.kind == LIST_SNAPSHOTS)
        item = snapshot_json_for(page->request, row);
    else if (session_json_for(page->request, row, &item, &page->failure) < 0)
        return;
    page->oldest = json_integer_value(json_object_get(item, "createdAt"));
    if (page->count++ == 0)
        page->newest = page->oldest;
    else
        buf_add_text(&page->text, ",");
    json_append(&page->text, item);
}

static int read_time(const struct request *request, const char *name, int64_t *out, struct err *e)
{
    const char *text = request_query(request, name);
    uint64_t time = 0;
    if (text && (!text_to_u64(text, &time) || time >= INT64_MAX))
        return err_bad_request(e, "`%s` must be a whole number of milliseconds since 1970", name);
    *out = text && time == 0 ? 1 : (int64_t)time; /* to the core, 0 is no bound */
    return 0;
}

/*
 * The next page is asked for by the time of this one's last row. So the rows that share that
 * millisecond join this page, whatever its limit, or they would be on neither.
 */
static int add_ties(struct timed_page *page, const char *cursor, struct err *e)
{
    AUTO_BUF struct buf next = {0};
    struct list_query ties = page->query;
    ties.created_since = page->oldest;
    const struct page_request rest = {
        .limit = PAGE_MAX_LIMIT, .cursor = cursor, .visit = add_row, .context = page};
    return list_visit(request_service(page->request), &ties, &rest, &next, e);
}

static int send_page(struct timed_page *page, bool has_next, struct err *e)
{
    bool has_previous = page->query.created_before && page->count;
    AUTO_JSON json_t *pagination =
        json_pack("{sI so so}", "count", (json_int_t)page->count, "next",
                  has_next ? json_integer(page->oldest) : json_null(), "prev",
                  has_previous ? json_integer(page->newest) : json_null());
    buf_add_text(&page->text, "],\"pagination\":");
    json_append(&page->text, pagination);
    buf_add_text(&page->text, "}");
    if (page->failure.code)
        *e = page->failure;
    if (page->failure.code || buf_check(&page->text, e) < 0)
        return err_code(e);
    return reply_bytes(page->request, "application/json", page->text.bytes, page->text.length, e);
}

static int list_by_time(struct request *request, enum list_kind kind, const char *key,
                        struct err *e)
{
    AUTO(timed_page_free)
    struct timed_page page = {.request = request,
                              .query = {.kind = kind,
                                        .project = request_project(request),
                                        .scope = request_scope(request)}};
    AUTO_BUF struct buf next = {0};
    struct page_request asked;
    if (paging_read(request, &asked, e) < 0 ||
        read_time(request, "since", &page.query.created_since, e) < 0 ||
        read_time(request, "until", &page.query.created_before, e) < 0 ||
        reply_reserve(request, 2 * PAGE_MAX_BYTES, e) < 0)
        return err_code(e);
    page.query.created_since++; /* SDK 1's `since` is not included, and the core's is */
    const struct page_request first = {.limit = asked.limit, .visit = add_row, .context = &page};
    buf_format(&page.text, "{\"%s\":[", key);
    if (list_visit(request_service(request), &page.query, &first, &next, e) < 0 ||
        (next.length && add_ties(&page, buf_text(&next), e) < 0))
        return err_code(e);
    return send_page(&page, next.length > 0, e);
}

static int list_sessions(struct request *request, struct err *e)
{
    return list_by_time(request, LIST_SESSIONS, "sandboxes", e);
}

static int list_snapshots(struct request *request, struct err *e)
{
    return list_by_time(request, LIST_SNAPSHOTS, "snapshots", e);
}

const struct route vercel_sdk1_list_routes[] = {
    {"GET", SDK1_PATH, list_sessions, ACCESS_READ, .runs_on = any_host,
     .scoped = handler_keeps_scope},
    {"GET", SDK1_PATH "/snapshots", list_snapshots, ACCESS_READ, .runs_on = any_host,
     .scoped = handler_keeps_scope},
    {0},
};
