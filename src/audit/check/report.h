/*
 * report.h: a judged ledger, and the forms in which it is printed.
 *
 * Trust: a ledger may come from a vendor, so each form escapes its text for where it goes.
 */
#pragma once

#include "audit/check/verdict.h"

struct report {
    const struct ledger *ledger;
    const char *file_name;
    struct finding *findings; /* in the ledger's order */
    struct finding *ranked;   /* the same, worst first */
    enum severity fail_on;
    size_t defects, accepted, notes, ok; /* these add up to the fields */
    size_t failing;
    size_t second_tenant_defects; /* notes that a second tenant would turn into defects */
    size_t second_tenant_raises;  /* defects that it would make worse */
};

/* The report points into its arguments. `today` is YYYY-MM-DD. */
int report_make(const struct ledger *ledger, const char *file_name, const char *today,
                enum severity fail_on, struct report *out, struct err *e);
void report_free(struct report *report);

/* Each appends to `out`. */
void report_table(struct buf *out, const struct report *report);
void report_json(struct buf *out, const struct report *report);
void report_sarif(struct buf *out, const struct report *report);
void report_html(struct buf *out, const struct report *report);

/* Appends the counts and what they cover, as sentences. */
void report_conclusion(struct buf *out, const struct report *report);
