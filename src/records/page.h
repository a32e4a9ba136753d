/* page.h: one page of a long list. It costs the same however far down the list it lies. */
#pragma once

#include "records/table.h"

#define PAGE_FILTER_MAX_ARGS 12

struct page_request {
    const char *sort_column; /* a number or text column of our own choosing; ties go by id */
    bool ascending;
    int64_t limit;
    const char *cursor; /* from an earlier page, or NULL */
};

struct page {
    struct rows rows;
    struct buf next; /* empty on the last page */
};

/* `filter` is an SQL condition on `args`. A cursor that we did not make is a refusal. */
int page_select(struct db *db, const struct table *table, const char *filter,
                const struct db_value *args, const struct page_request *request, struct page *out,
                struct err *e);
/* Keeps only the first `count` rows, which is at least 1, and points `next` after them. */
void page_truncate(struct page *page, const char *sort_column, size_t count);
void page_free(struct page *page);
