/* replies.h: the shapes that E2B's REST replies share: errors, times and pages of lists. */
#pragma once

#include "api/route.h"
#include "base/fields.h"
#include "records/page.h"

#define E2B_MAX_PAGE 100

#define err_unsupported(e, ...) err_refuse(e, -EINVAL, REFUSED_UNSUPPORTED, __VA_ARGS__)
#define err_conflict(e, ...) err_refuse(e, -EEXIST, REFUSED_CONFLICT, __VA_ARGS__)

void e2b_describe_error(const struct err *failure, struct api_error *out);
/* Returns {"code", "message", "error_code"}. Clients go by `code`, which is the status. */
json_t *e2b_error_json(const struct api_error *error);
void e2b_reply_error(struct request *request, const struct api_error *error);

/* Returns RFC 3339 text. */
json_t *e2b_time(int64_t wall_ms);
int e2b_reply_empty(struct request *request, unsigned status, struct err *e);

/* Reads a query parameter from 0 to `most`, and leaves `out` alone if it is absent. */
int e2b_query_number(const struct request *request, const char *name, int64_t most, int64_t *out,
                     struct err *e);
/* Reads `limit`, `nextToken` and `order`. */
int e2b_read_page(const struct request *request, struct page_request *out, struct err *e);
/* Takes `items`. `next` is empty on the last page. */
int e2b_reply_page(struct request *request, json_t *items, const struct buf *next, struct err *e);
