/* sorting.h: puts the rows of a table in order. */
#pragma once

#include "base/json.h"

/* Returns less than 0 if `a` comes first, more than 0 if `b` does, and otherwise 0. */
typedef int row_order(const json_t *a, const json_t *b);

int sort_rows(json_t *rows, row_order *order, struct err *e);

/* Compares a text member as people do, with box-2 before box-10. */
int compare_naturally(const json_t *a, const json_t *b, const char *key);
/* Compares an integer member. One that is absent counts as 0. */
int compare_largest_first(const json_t *a, const json_t *b, const char *key);
