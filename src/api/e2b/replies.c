#include "api/e2b/replies.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <string.h>

#include "api/errors.h"
#include "base/clock.h"
#include "base/text.h"

/* A cursor is JSON, which is costly to parse. Ours are under 300 bytes. */
enum { MAX_TOKEN_BYTES = 1024 };

void e2b_describe_error(const struct err *failure, struct api_error *out)
{
    describe_error(failure, out);
    if (failure->reason == REFUSED_SNAPSHOT_GONE)
        out->status = 404;
    else if (failure->reason && (failure->code == -ESTALE || failure->code == -EBUSY))
        out->status = 409;
}

json_t *e2b_error_json(const struct api_error *error)
{
    return json_pack("{si so ss}", "code", (int)error->status, "message",
                     json_string_lossy(error->message, strlen(error->message)), "error_code",
                     error->code);
}

void e2b_reply_error(struct request *request, const struct api_error *error)
{
    struct err ignored;
    reply_json_status(request, error->status, e2b_error_json(error), &ignored);
    if (error->status == 429 || error->status == 503)
        reply_add_header(request, "Retry-After", "1");
}

json_t *e2b_time(int64_t wall_ms)
{
    char text[CLOCK_TEXT_SIZE];
    return json_string(clock_format(text, wall_ms));
}

int e2b_reply_empty(struct request *request, unsigned status, struct err *e)
{
    return reply_set(request, status,
                     MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT), NULL, e);
}

int e2b_query_number(const struct request *request, const char *name, int64_t most, int64_t *out,
                     struct err *e)
{
    const char *text = request_query(request, name);
    uint64_t number;
    if (!text)
        return 0;
    if (!text_to_u64(text, &number) || number > (uint64_t)most)
        return err_bad_request(e, "`%s` must be a whole number from 0 to %" PRId64, name, most);
    *out = (int64_t)number;
    return 0;
}

int e2b_read_page(const struct request *request, struct page_request *out, struct err *e)
{
    const char *order = request_query(request, "order"),
               *token = request_query(request, "nextToken");
    *out = (struct page_request){.ascending = text_equal(order, "asc"),
                                 .cursor = token && *token ? token : NULL};
    if (order && !out->ascending && !text_equal(order, "desc"))
        return err_bad_request(e, "`order` must be asc or desc");
    if (token && strlen(token) > MAX_TOKEN_BYTES)
        return err_bad_request(e, "`nextToken` is longer than %d bytes", MAX_TOKEN_BYTES);
    if (e2b_query_number(request, "limit", INT32_MAX, &out->limit, e) < 0)
        return err_code(e);
    if (out->limit == 0 || out->limit > E2B_MAX_PAGE)
        out->limit = E2B_MAX_PAGE;
    return 0;
}

int e2b_reply_page(struct request *request, json_t *items, const struct buf *next, struct err *e)
{
    if (reply_json(request, items, e) < 0)
        return err_code(e);
    if (next->length)
        reply_add_header(request, "X-Next-Token", next->bytes);
    return 0;
}
