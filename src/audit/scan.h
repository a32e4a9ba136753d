/*
 * scan.h: looks for marks in what a harness stored, and in a trace of what it did.
 *
 * It only reads, and only what it is pointed at: no symbolic link inside a directory is followed.
 * Memory grows with the marks and the largest database value, never with the amount scanned.
 * A place that cannot be opened is an error. A part of one that cannot be read goes into `unread`,
 * and the scan goes on.
 */
#pragma once

#include <sys/stat.h>

#include "audit/marks.h"
#include "audit/matcher.h"

#define SCAN_MAX_PLACES 8 /* for one field */
#define SCAN_MAX_UNREAD 100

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
    struct stat ignored[3];
    size_t ignored_count;
    json_t *unread;
    size_t unread_count;
    size_t truncated_strings; /* strings that strace shortened */
    uint64_t bytes;
    bool failed; /* out of memory */
};

/* The scan points into `marks`. Free it even after a failure. */
int scan_begin(struct scan *scan, const struct marks *marks, struct err *e);
void scan_free(struct scan *scan);

/* Leaves a file out. The scan's own inputs hold every mark, and may lie in a scanned directory. */
void scan_ignore(struct scan *scan, const char *path);

/* `place` is a directory, a file, an SQLite database, or a postgres:// URL. */
int scan_state(struct scan *scan, const char *place, struct err *e);
int scan_trace_file(struct scan *scan, const char *path, struct err *e);

/* The rest is for the scanners of each kind of place. */

struct scan_place {
    const char *name, *source;
    bool is_file_name;
};

void scan_part(struct scan *scan, const struct scan_place *place, const void *bytes, size_t length,
               size_t from, size_t to);
void scan_bytes(struct scan *scan, const struct scan_place *place, const void *bytes,
                size_t length);
void scan_action(struct scan *scan, enum action action, const void *bytes, size_t length);
void scan_note_unread(struct scan *scan, const char *place, const char *why);

/* `header` is the file's first 20 bytes. */
int scan_sqlite(struct scan *scan, const char *path, const uint8_t *header, struct err *e);
int scan_postgres(struct scan *scan, const char *url, struct err *e);

/* What one line of an strace log tells about the next. Zero-initialised at the start. */
struct trace {
    uint8_t is_socket[65536 / 8];
    size_t calls;
};
void scan_trace_line(struct scan *scan, struct trace *trace, const char *line);
