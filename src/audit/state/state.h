/*
 * state.h: reads all that a harness has stored, and gives each value to a visitor.
 *
 * It only reads, and only what it is pointed at: no symbolic link inside a directory is followed.
 * Memory grows with the largest database value, never with the amount read. A place that cannot be
 * opened is an error. A part of one that cannot be read goes into `unread`, and reading goes on.
 *
 * Trust: the state holds what guests chose, so any file or value may be hostile.
 */
#pragma once

#include <sys/stat.h>

#include "base/json.h"
#include "base/units.h"
#include "command/command.h"

#define STATE_MAX_UNREAD 1000 /* that are listed */
#define STATE_MAX_LAYERS 8
/* A part of a long value comes with this many of the bytes on each side of it. */
#define STATE_CONTEXT 128

enum state_kind {
    STATE_CONTENTS,
    STATE_NAME,       /* of a file, an archive's member or a key. Its place is what holds it. */
    STATE_ATTRIBUTES, /* a file's mode and time, or a key's lifetime, as text */
    STATE_PACKED,     /* the bytes of something whose contents were given before */
};

struct state_place {
    const char *name;   /* "table.column", a key, or a path, in which "!" enters an archive */
    const char *source; /* the database that holds the table or key, or NULL */
    enum state_kind kind;
    bool continues_row; /* the value before this one was in the same row */
};

/* A value comes as one part or as several in order, with no other value between them. */
struct state_part {
    const uint8_t *bytes;
    size_t length;
    size_t from, to; /* the part itself; the other bytes are its context */
    bool is_last;
};

typedef void state_visitor(void *context, const struct state_place *place,
                           const struct state_part *part);

/* The caller sets the first three members, and leaves the rest zero. */
struct state_reader {
    state_visitor *visit;
    void *context;
    uint64_t max_unpacked; /* for one file or value, with all that is nested in it */
    struct stat ignored[4];
    size_t ignored_count;
    unsigned layers;   /* that are being unpacked now */
    uint64_t unpacked; /* by those layers */
    json_t *unread;    /* NULL, or a list of {"place", "why", "unopened"} */
    size_t unread_count;
    size_t unopened_count; /* those among them that were not read even as bytes */
    bool failed;           /* out of memory */
};

void state_reader_free(struct state_reader *reader);

/* Leaves a file out. The audit's own inputs hold every mark, and may lie among the state. */
void state_ignore(struct state_reader *reader, const char *path);
void state_ignore_fd(struct state_reader *reader, int fd);

/* `place` is a directory, a file, or a database's URL. */
int state_read(struct state_reader *reader, const char *place, struct err *e);

/* Returns each place that --state or an operand names, and NULL past the last. */
const char *state_place_at(const struct call *call, size_t index);
int state_max_unpacked(const struct call *call, uint64_t *out, struct err *e);
