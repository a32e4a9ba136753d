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
    *out = (struct page_request){.sort_column = "created_at",
                                 .ascending = text_equal(order, "asc"),
                                 .limit = (int64_t)count,
                                 .cursor = cursor};
    return 0;
}

json_t *pagination_json(size_t count, const char *next)
{
    return json_pack("{sI ss?}", "count", (json_int_t)count, "next", *next ? next : NULL);
}

int reply_list(struct request *request, const char *key, json_t *items, const char *next,
               struct err *e)
{
    json_t *pagination = pagination_json(json_array_size(items), next);
    return reply_json(request, json_pack("{so so}", key, items, "pagination", pagination), e);
}
