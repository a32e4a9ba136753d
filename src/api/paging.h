/* paging.h: the query parameters and the reply that all lists share. */
#pragma once

#include "api/request.h"
#include "records/page.h"

#define PAGE_DEFAULT_LIMIT 20
#define PAGE_MAX_LIMIT 1000

/* Reads `limit`, `cursor` and `sortOrder`. The sort column starts as created_at. */
int paging_read(const struct request *request, struct page_request *out, struct err *e);

/* {"count", "next"}; `next` is "" on the last page. */
json_t *pagination_json(size_t count, const char *next);
/* {key: items, "pagination": ...}. Takes `items`. */
int reply_list(struct request *request, const char *key, json_t *items, const char *next,
               struct err *e);
