/* verdict.h: judges one field of a ledger. docs/audit.md has the table. */
#pragma once

#include "audit/ledger/ledger.h"

enum verdict {
    VERDICT_OK,
    VERDICT_UNANSWERED,
    VERDICT_UNBOUNDED,
    VERDICT_NEEDLESS_DERIVATION,
    VERDICT_LAUNDERED,
    VERDICT_KEY_IN_GUEST,
    VERDICT_UNBOUND,
    VERDICT_CLAIM_DECIDES,
    VERDICT_VALIDATED_ONLY,
    VERDICT_SECRET,
    VERDICT_GUEST_CHOSEN,
    VERDICT_COUNT,
};

/* A finding of SEVERITY_LOW or above is a defect. */
enum severity { SEVERITY_NONE, SEVERITY_NOTE, SEVERITY_LOW, SEVERITY_MEDIUM, SEVERITY_HIGH };

struct verdict_text {
    const char *name, *why;
    const char *fix; /* a template, for verdict_advise */
};

struct finding {
    const struct ledger_field *field;
    enum verdict verdict;
    enum severity severity;
    enum severity with_second_tenant;
    const char *missing; /* the key that an unanswered field lacks */
    enum reach reach;    /* with the tenancy taken into account */
    bool accepted;       /* a defect whose acceptance has not run out */
    bool fails;
};

/* `today` is YYYY-MM-DD. A finding fails if it is of `fail_on` or above, and is not accepted. */
struct finding judge(const struct ledger_field *field, unsigned tenancy, const char *today,
                     enum severity fail_on);

const struct verdict_text *verdict_text(enum verdict verdict);
const char *severity_name(enum severity severity);
int severity_parse(const char *text, enum severity *out, struct err *e);

/* The worse finding has the higher number. */
int finding_harm(const struct finding *finding);
/* Returns words that can follow "It can reach". */
const char *finding_reach(const struct finding *finding);

/* Appends the reason in whole sentences, which may quote the ledger. */
void finding_explain(struct buf *out, const struct finding *finding);
/* Appends what to do, with the names that the ledger gives to the field, its stores and readers. */
void verdict_advise(struct buf *out, enum verdict verdict, const struct ledger_field *field);
