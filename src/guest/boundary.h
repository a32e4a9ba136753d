/*
 * boundary.h: every value that leaves a guest, and every one that a guest is never asked for.
 *
 * This table is the one source for the frame decoder, GET /v1/boundary, `firsthand audit self` and
 * docs/boundary.md. A frame's payload is exactly its rows, in order, so a field that is not listed
 * cannot be decoded.
 */
#pragma once

#include "base/json.h"
#include "guest/wire.h"

enum crossing_path {
    PATH_FRAME,      /* a field of one of the agent's frames */
    PATH_OTHER,      /* leaves the guest some other way */
    PATH_DERIVED,    /* the host works it out; a lesser design would ask the guest */
    PATH_INFLUENCED, /* the guest shapes it without reporting it */
};

enum crossing_kind { KIND_BOUNDARY_VALUE, KIND_CLAIM, KIND_TELEMETRY };

enum wire_encoding {
    ENCODED_NOT_AT_ALL, /* the frame's arrival is all that it says */
    ENCODED_AS_NUMBER,  /* a u32 from `least` to `most`, which steers only its own stream */
    ENCODED_AS_HEARSAY, /* the rest of the frame: `least` to `most` bytes */
};

/* Neither enum has a zero, so that a row cannot get one by default. */
enum crossing_bound { BOUNDED = 1, UNBOUNDED };
enum crossing_tie { BOUND_TO_TENANT = 1, NOT_BOUND_TO_TENANT };

struct crossing {
    const char *name;
    enum crossing_path path;
    enum crossing_kind kind;
    struct {
        enum wire_reply frame;
        enum wire_encoding encoding;
        uint32_t least, most;
    } wire;
    /*
     * The answers that an audit judges, in the words of docs/audit.md. Rows give them by position,
     * so that the compiler reports a missing one; boundary_ledger refuses a row that has none.
     */
    struct {
        const char *used_for, *guard, *affects;
        enum crossing_bound bounded;
        enum crossing_tie bound_to_tenant;
    } audit;
    const char *goes_to, *read_by;
    const char *protection; /* what keeps a tenant who chooses it from gaining anything */
    const char *test;       /* "path::name" */
    /*
     * Every way in which this value can make the records differ from those of an honest run, ended
     * by NULL: "TABLE.COLUMN", "TABLE.COLUMN = VALUE", "missing TABLE" or "extra TABLE". Most rows
     * have no list. The search in tests/search fails on a difference that is not named.
     */
    const char *const *may_change;
};

/* Returns a row, or NULL past the last. */
const struct crossing *boundary_row(size_t index);

/* The body of GET /v1/boundary. NULL if memory ran out. */
json_t *boundary_describe(void);
/* The same rows as a ledger for `firsthand audit check`. Fails if a row lacks an answer. */
int boundary_ledger(json_t **out, struct err *e);
/* The tables of docs/boundary.md. */
void boundary_tabulate(struct buf *out);
