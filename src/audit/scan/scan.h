/*
 * scan.h: looks for marks in what a harness stored, and in a trace of what it did.
 *
 * Memory grows with the marks, and never with the amount scanned.
 */
#pragma once

#include "audit/mark/marks.h"
#include "audit/scan/matcher.h"
#include "audit/state/state.h"

#define SCAN_MAX_PLACES 8 /* for one field */

enum action {
    ACTION_OPENED,
    ACTION_RUN,
    ACTION_CONNECTED,
    ACTION_REQUESTED,
    ACTION_SENT,
    ACTION_COUNT
};

struct sighting {
    char *place;  /* "table.column", or a path */
    char *source; /* the database that holds the table, or NULL */
    const char *form;
};

struct scanned_field {
    const char *name;
    struct sighting stored[SCAN_MAX_PLACES];
    size_t stored_count;
    bool stored_in_more;
    unsigned actions; /* a bit for each enum action */
    bool is_certain;  /* seen by more than a short number */
};

struct scan {
    const struct marks *marks;
    struct matcher *matcher;
    struct scanned_field *fields;
    size_t count;
    size_t truncated_strings; /* strings that strace shortened */
    uint64_t bytes;
    bool failed; /* out of memory */
};

/* The scan points into `marks`. Free it even after a failure. */
int scan_begin(struct scan *scan, const struct marks *marks, struct err *e);
void scan_free(struct scan *scan);

/* Searches a value of the state. Its context is the scan. */
state_visitor scan_value;

int scan_trace_file(struct scan *scan, const char *path, struct err *e);
void scan_action(struct scan *scan, enum action action, const void *bytes, size_t length);

/* What one line of an strace log tells about the next. Zero-initialised at the start. */
struct trace {
    uint8_t is_socket[65536 / 8];
    size_t calls;
};
void scan_trace_line(struct scan *scan, struct trace *trace, const char *line);
