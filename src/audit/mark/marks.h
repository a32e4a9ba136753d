/*
 * marks.h: the file through which `mark` tells `scan` what it handed out, and talks with `probe`.
 *
 * It is JSON Lines. These lines are only ever appended:
 *
 *   {"version": 1, "name", "mark", "token"}
 *   {"version": 1, "name", "untraced": why}, with "route" or "refused" set for those kinds
 *
 * While a probe runs, lines of version 2 follow them, and the probe removes those after each run.
 * Each ends with "run", an id. The first is the probe's, and the others are answers to it:
 *
 *   {"version": 2, "alter": {name: [a replacement or null, for each enum value_kind]}}
 *   {"version": 2, "name", "kind", "value"}: what the guest reported
 *   {"version": 2, "name", "untraced": why}
 *   {"version": 2, "status"}: the host refused a request that was altered
 */
#pragma once

#include "audit/mark/shape.h"
#include "base/json.h"
#include "base/units.h"

#define MARKS_MAX_BYTES (256 * MIB)
#define MARKS_MAX_VALUES 16 /* that a probe is told of, for one name in one run */

enum { MARKS_VERSION = 1, MARKS_PROBE_VERSION = 2 };

/* Zero-initialised means empty. */
struct marks {
    json_t *names;       /* by token */
    json_t *untraced;    /* the reason, by name */
    json_t *route_words; /* the same */
    json_t *refusals;    /* the same, for requests that the host refused */
    json_t *plan;        /* the probe's line, or NULL */
    json_t *reported;    /* a list of [kind, value], by name */
    long refused_with;   /* the first HTTP status of a refusal, or 0 */
    size_t lines;
};

/* Adds whole lines. */
int marks_parse(struct marks *marks, const void *bytes, size_t length, struct err *e);
/* Adds one line. Returns 1 if it says anything new, and else 0. */
int marks_add(struct marks *marks, json_t *line, struct err *e);
void marks_free(struct marks *marks);
