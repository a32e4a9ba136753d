/*
 * marks.h: the file that tells `scan` what `mark` handed out.
 *
 * JSON Lines, only ever appended to. A line is {"version": 1, "name", "mark", "token"}, or
 * {"version": 1, "name", "untraced": why}.
 */
#pragma once

#include "base/json.h"
#include "base/units.h"

#define MARKS_MAX_BYTES (256 * MIB)

/* Zero-initialised means empty. */
struct marks {
    json_t *names;    /* by token */
    json_t *untraced; /* the reason, by name */
    size_t lines;
};

/* Adds whole lines. */
int marks_parse(struct marks *marks, const void *bytes, size_t length, struct err *e);
void marks_free(struct marks *marks);

/* Hands out marks and records them. Several processes may share a file; threads need a lock. */
struct marker {
    struct marks marks;
    int fd;
    uint64_t offset; /* how much of the file `marks` holds */
    struct buf unsaved;
    /* Shell patterns, each list ended by NULL. One that names an object covers its members. */
    const char *const *only, *const *skip;
    size_t marked;
};

int marker_open(struct marker *marker, const char *path, struct err *e);
void marker_close(struct marker *marker);

/* Lock before marking, and save before a mark leaves the process, or it may be lost. */
int marker_lock(struct marker *marker, struct err *e);
int marker_save(struct marker *marker, struct err *e);

/* Appends the value's mark to `out`; or records why there is none, and returns false. */
bool marker_mark(struct marker *marker, const char *name, const char *value, bool is_number,
                 struct buf *out);
void marker_note_untraced(struct marker *marker, const char *name, const char *why);
