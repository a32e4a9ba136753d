/*
 * marker.h: decides what replaces each value, and records that in the marks file.
 *
 * By itself it hands out a new mark for every value. While the file holds a probe's plan, it makes
 * only the replacements that the plan lists.
 *
 * Threads: several processes may share a file; threads need a lock.
 */
#pragma once

#include "audit/mark/marks.h"
#include "audit/patterns.h"

struct marker {
    struct marks marks;
    int fd;
    uint64_t offset; /* how much of the file `marks` holds */
    char tail[64];   /* the bytes before that offset, which show whether the file was rewritten */
    struct buf unsaved;
    const struct patterns *only, *skip; /* or NULL */
    const char *within;                 /* a name to put before each, or NULL */
    size_t replaced;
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
/* Records a word of a path, a comment or the like, which nothing alters. Reports name it, but it is
 * no gap. */
void marker_note_route_word(struct marker *marker, const char *name);
/* Records that the host answered a request with a status of 400 or more. */
void marker_note_refusal(struct marker *marker, const char *request, long status, bool was_altered);

static inline bool marker_is_probing(const struct marker *marker)
{
    return marker->marks.plan;
}
