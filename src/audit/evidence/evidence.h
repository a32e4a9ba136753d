/*
 * evidence.h: what a scan or a probe found and what it left open, as a ledger or held against one.
 *
 * A *gap* is something that crossed and was not tested, or that was stored and could not be read.
 * Every gap is named, and a ledger is never said to agree where a gap could hide that it does not.
 */
#pragma once

#include "audit/ledger/ledger.h"
#include "audit/mark/marks.h"
#include "audit/patterns.h"
#include "audit/state/state.h"

#define EVIDENCE_MAX_PLACES 8 /* that are listed for one field */

struct evidence {
    bool has_ledger, is_strict, as_json;
    struct ledger ledger;
    struct patterns allowed; /* the gaps that the user accepts */
    /* The report's lists. With its summary they are a ledger that `audit check` reads. */
    json_t *fields, *problems, *untraced, *unchanged, *unread, *not_judged;
    json_t *outcomes;      /* an enum outcome, by the name of each field that crossed */
    size_t gaps;           /* that are not allowed */
    size_t unlisted_gaps;  /* those among them that crossed, and that the ledger does not explain */
    size_t unread_gaps;    /* those among them that could hide any field's trace */
    size_t unread_count;   /* allowed or not */
    size_t unopened_count; /* places that were not read at all, and are not allowed */
    bool failed;           /* out of memory */
};

/* Reads --ledger, --allow-gap, --strict and --format. Free `out` even after a failure. */
int evidence_begin(const struct call *call, struct evidence *out, struct err *e);
void evidence_free(struct evidence *evidence);

enum trace_kind {
    TRACE_SENT,       /* only passed on, to a receiver that is not known */
    TRACE_INFLUENCED, /* the state or the outcome depends on it */
    TRACE_COPIED,
    TRACE_LOCATED, /* opened, run or connected to */
};

void evidence_add_field(struct evidence *evidence, const char *name, enum trace_kind kind,
                        const struct buf *places, const struct buf *note);
/* Adds a field that was tested and left no trace, to `untraced` or to `unchanged`. */
void evidence_add_clear(struct evidence *evidence, json_t *list, const char *name, const char *why);
void evidence_add_gap(struct evidence *evidence, const char *name, const char *why);
void evidence_add_route_word(struct evidence *evidence, const char *name, const char *why);
/* Adds all that `mark` left as it was. */
void evidence_add_unmarked(struct evidence *evidence, const struct marks *marks);
void evidence_add_unread(struct evidence *evidence, const char *place, const char *why);
void evidence_add_all_unread(struct evidence *evidence, const struct state_reader *reader);
void evidence_add_not_judged(struct evidence *evidence, const char *place, const char *why);

/*
 * Prints the report, and returns the command's exit status. It takes over `summary`, which has
 * "marked", the number of fields that were tested, and a "text".
 */
int evidence_finish(struct evidence *evidence, json_t *summary, struct err *e);

/* Lengthens a list of places or a note. */
static inline void list_add(struct buf *list, const char *separator, const char *item)
{
    buf_format(list, "%s%s", list->length ? separator : "", item);
}
