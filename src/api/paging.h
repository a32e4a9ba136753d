/* paging.h: the query parameters and the reply that all lists share. */
#pragma once

#include "api/route.h"
#include "records/page.h"

#define PAGE_DEFAULT_LIMIT 20
#define PAGE_MAX_LIMIT 1000

/* Reads `limit`, `cursor` and `sortOrder`.  */
int paging_read(const struct request *request, struct page_request *out, struct err *e);

/* {"count", "next"}; `next` is "" on the last page. */
json_t *pagination_json(size_t count, const char *next);

/* {key: [...], "pagination": ...}. It is kept as text, which is far smaller than parsed rows. */
struct list_reply {
    struct page_request page; /* for the core's listing function, with `next` */
    struct buf next;
    json_t *(*render)(const void *row);
    struct buf text;
    size_t count;
};

int list_reply_begin(struct list_reply *list, struct request *request, const char *key,
                     json_t *(*render)(const void *row), struct err *e);
int list_reply_send(struct list_reply *list, struct request *request, struct err *e);
void list_reply_free(struct list_reply *list);
#define AUTO_LIST_REPLY AUTO(list_reply_free)
