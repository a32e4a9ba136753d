#include "api/paging.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"

/* A cursor is JSON, which is costly to parse. Ours are under 300 bytes. */
enum { MAX_CURSOR_BYTES = 1024 };

int paging_read(const struct request *request, struct page_request *out, struct err *e)
{
    const char *limit = request_query(request, "limit");
    const char *order = request_query(request, "sortOrder");
    const char *cursor = request_query(request, "cursor");
    uint64_t count = PAGE_DEFAULT_LIMIT;
    if (limit && (!text_to_u64(limit, &count) || count < 1 || count > PAGE_MAX_LIMIT))
        return err_bad_request(e, "`limit` must be a whole number from 1 to %d", PAGE_MAX_LIMIT);
    if (order && !text_equal(order, "asc") && !text_equal(order, "desc"))
        return err_bad_request(e, "`sortOrder` must be asc or desc");
    if (cursor && strlen(cursor) > MAX_CURSOR_BYTES)
        return err_bad_request(e, "`cursor` is longer than the limit of %d bytes",
                               MAX_CURSOR_BYTES);
    *out = (struct page_request){
        .ascending = text_equal(order, "asc"), .limit = (int64_t)count, .cursor = cursor};
    return 0;
}

json_t *pagination_json(size_t count, const char *next)
{
    return json_pack("{sI ss?}", "count", (json_int_t)count, "next", *next ? next : NULL);
}

static void add_item(void *context, const void *row)
{
    struct list_reply *list = context;
    AUTO_JSON json_t *item = list->render(row);
    buf_add_text(&list->text, list->count++ ? "," : "");
    json_append(&list->text, item);
}

int list_reply_begin(struct list_reply *list, struct request *request, const char *key,
                     json_t *(*render)(const void *row), struct err *e)
{
    if (paging_read(request, &list->page, e) < 0)
        return err_code(e);
    list->render = render;
    list->page.visit = add_item;
    list->page.context = list;
    buf_format(&list->text, "{\"%s\":[", key);
    return reply_reserve(request, PAGE_MAX_BYTES, e);
}

int list_reply_send(struct list_reply *list, struct request *request, struct err *e)
{
    AUTO_JSON json_t *pagination = pagination_json(list->count, buf_text(&list->next));
    buf_add_text(&list->text, "],\"pagination\":");
    json_append(&list->text, pagination);
    buf_add_text(&list->text, "}");
    if (buf_check(&list->text, e) < 0)
        return err_code(e);
    return reply_bytes(request, "application/json", list->text.bytes, list->text.length, e);
}

void list_reply_free(struct list_reply *list)
{
    buf_free(&list->text);
    buf_free(&list->next);
}
