/*
 * filter.h: puts marks in place of the values in a guest's reports.
 *
 * Whatever is not a value, or is not understood, passes through byte for byte.
 */
#pragma once

#include "audit/mark/marks.h"

#define FILTER_MAX_MESSAGE (64 * MIB)

struct filter {
    struct marker *marker;
    size_t lines;                    /* read so far */
    size_t unmarked, first_unmarked; /* lines that were not understood */
};

/*
 * Marks JSON, JSON Lines and key=value lines, in any mixture, and appends them to `out`. Returns
 * how many bytes it used: all of them if `is_last`, else as many as make whole messages.
 */
size_t filter_text(struct filter *filter, const char *text, size_t length, bool is_last,
                   struct buf *out);

/* Marks a form's body or a URL's query. With `why_not`, it only records the names as untraced. */
void filter_form(struct marker *marker, const char *text, const char *why_not, struct buf *out);
