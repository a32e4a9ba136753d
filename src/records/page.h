/* page.h: one page of a long list. It costs the same however far down the list it lies. */
#pragma once

#include "records/table.h"

#define PAGE_FILTER_MAX_ARGS 15
/* A page ends early once its rows' JSON columns have come to this much. */
#define PAGE_MAX_BYTES (8u << 20)

struct page_request {
    bool ascending;
    int64_t limit;
    const char *cursor; /* from an earlier page, or NULL */
    void (*visit)(void *context, const void *row);
    void *context;
};

struct page_query {
    const struct table *table;
    const char *sort_column; /* a number or text column of our own choosing; ties go by id */
    const char *filter;      /* an SQL condition on `args` */
    const struct db_value *args;
};

/*
 * Visits the page's rows, in bounded memory however large they are. `next` gets the next page's
 * cursor, and stays empty on the last page. A cursor that we did not make is a refusal.
 */
int page_visit(struct db *db, const struct page_query *query, const struct page_request *request,
               struct buf *next, struct err *e);
