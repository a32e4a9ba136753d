/*
 * marks.h: the file that tells `scan` what `mark` handed out.
 *
 * JSON Lines, only ever appended to. A line is {"version": 1, "name", "mark", "token"}, or
 * {"version": 1, "name", "untraced": why}.
 */
#pragma once

#include "audit/mark/shape.h"
#include "audit/patterns.h"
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
    const struct patterns *only, *skip; /* or NULL */
    size_t marked;
};

int marker_open(struct marker *marker, const char *path, struct err *e);
void marker_close(struct marker *marker);

/* Lock before marking, and save before a mark leaves the process, or it may be lost. */
int marker_lock(struct marker *marker, struct err *e);
int marker_save(struct marker *marker, struct err *e);

/*
 * Appends what replaces the value to `out`; or records why it stays, and returns false. Every value
 * that crosses comes here, since a probe alters those that cannot carry a mark.
 *
 * For text, `value` and its replacement are decoded, and the caller escapes whatever comes back.
 * For the other kinds both are as JSON and YAML spell them.
 */
bool marker_mark(struct marker *marker, const char *name, const char *value, enum value_kind kind,
                 struct buf *out);
/* Records something that crossed and that nothing can alter. */
void marker_note_untraced(struct marker *marker, const char *name, const char *why);
/* Records a word of a path that nothing will alter. It is named in reports, but is no gap. */
void marker_note_route_word(struct marker *marker, const char *name, const char *word);

/* Whether a probe's plan decides what is altered. This holds from marker_lock to marker_save. */
bool marker_is_probing(const struct marker *marker);
/* Tells a probe the HTTP status of a request in which something was altered. */
void marker_note_status(struct marker *marker, long status);
