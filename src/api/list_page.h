/* list_page.h: answers with one page of a project's rows, in bounded memory however large they are.
 */
#pragma once

#include "api/request.h"
#include "records/page.h"

/* An SQL condition and its values, as page_select takes them. */
struct row_filter {
    const char *sql;
    const struct db_value *args;
};

/* `table` holds sandboxes, sessions, snapshots or activity. */
int reply_list_page(struct request *request, const struct table *table, struct row_filter filter,
                    const struct page_request *wanted, struct err *e);
