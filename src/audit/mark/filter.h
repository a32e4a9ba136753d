/*
 * filter.h: finds the reports in a stream of text, whatever their formats, and marks them.
 *
 * Whatever is not a value passes through byte for byte. So does whatever is not understood, and
 * the marks file then says so.
 */
#pragma once

#include "audit/mark/marker.h"

#define FILTER_MAX_MESSAGE (64 * MIB)

enum filter_input {
    INPUT_GOES_ON,
    /* Nothing has come for a while. YAML has no other sign that a document has ended. */
    INPUT_PAUSED,
    INPUT_ENDED,
};

/* The caller sets `marker`, and leaves the rest zero. */
struct filter {
    struct marker *marker;
    size_t lines;                    /* read so far */
    size_t unmarked, first_unmarked; /* lines that were not understood */
    const char *why_unmarked;        /* of the first of them */
    bool has_begun, is_mid_line, yaml_may_go_on;
    const char *why_opaque; /* all that follows passes unmarked, unless this is NULL */
    json_t *named;
};

void filter_free(struct filter *filter);

/*
 * Appends the marked text to `out`. A NUL must follow `text`. Returns how many bytes it used: all
 * of them if the input has ended, and else as many as make whole reports.
 */
size_t filter_text(struct filter *filter, const char *text, size_t length, enum filter_input input,
                   struct buf *out);
