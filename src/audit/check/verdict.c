#include "audit/check/verdict.h"

#include <string.h>
#include <sys/param.h>

/* In a fix, %f stands for the field, %s for where it is stored, and %r for what reads it. */
static const struct verdict_text texts[VERDICT_COUNT] = {
    [VERDICT_OK] = {"ok", "A tenant gains nothing by choosing this value.", "Nothing."},
    [VERDICT_UNANSWERED] =
        {"unanswered", "The ledger does not say enough to judge this field.",
         "Follow %f from the guest into %s and on to %r. Write down what it is used for there, and "
         "what stops a tenant from choosing it."},
    [VERDICT_UNBOUNDED] =
        {"unbounded",
         "A guest can make the value as large or as late as it likes, and so use up the host's "
         "memory, disk or threads.",
         "Cap the size and rate of %f before it reaches %s and %r, and put a deadline on the wait "
         "for it."},
    [VERDICT_NEEDLESS_DERIVATION] =
        {"needless-derivation",
         "The host works out a value that is only shown. That effort protects nobody.",
         "Pass the guest's %f through %s to %r, capped and labelled as the guest's."},
    [VERDICT_LAUNDERED] =
        {"laundered",
         "The host signs or derives this from something that the guest chose. It looks like the "
         "host's word and is still the tenant's.",
         "Work out %f from what the host saw for itself, so that nothing of the guest's reaches %r "
         "through %s."},
    [VERDICT_KEY_IN_GUEST] =
        {"key-in-guest", "The guest can reach the signing key, so a tenant can sign any value.",
         "Sign %f on the host, with a new key that never enters a sandbox. Make %r refuse whatever "
         "in %s was signed with the old one."},
    [VERDICT_UNBOUND] =
        {"unbound",
         "The host made this value, but nothing ties it to its tenant: one tenant's genuine value "
         "would work for another.",
         "Put the tenant's id into %f, or under its signature, in %s. Make %r compare that id with "
         "the caller's, and then set bound_to_tenant."},
    [VERDICT_CLAIM_DECIDES] =
        {"claim-decides",
         "Only doing the work again could confirm this value, yet the platform acts on it.",
         "Label %f as the guest's claim in %s, and stop %r from acting on it. Or do the work again "
         "outside the tenant's control."},
    [VERDICT_VALIDATED_ONLY] =
        {"validated-only",
         "The host checks the value, but one that looks valid is still the tenant's choice.",
         "Move the work to the host: derive %f there, and put only that value in %s for %r."},
    [VERDICT_SECRET] =
        {"secret-is-not-a-boundary",
         "All that stops a tenant is not knowing another's value, and values leak through logs, "
         "errors, backups and forks.",
         "Derive %f on the host, and tie it to its tenant in %s. Make %r check the owner, so that "
         "knowing the value gives nothing."},
    [VERDICT_GUEST_CHOSEN] =
        {"guest-chosen",
         "The host records whatever the guest says, and relies on it later. A tenant who is root "
         "in the guest chooses it.",
         "Derive %f on the host and stop asking the guest, so that %s holds only the host's own "
         "value for %r."},
};

const struct verdict_text *verdict_text(enum verdict verdict)
{
    return &texts[verdict];
}

const char *severity_name(enum severity severity)
{
    static const char *const names[] = {"none", "note", "low", "medium", "high"};
    return names[severity];
}

int severity_parse(const char *text, enum severity *out, struct err *e)
{
    for (*out = SEVERITY_NOTE; *out <= SEVERITY_HIGH; ++*out) {
        if (strcasecmp(text, severity_name(*out)) == 0)
            return 0;
    }
    return err_set(e, -EINVAL, "a severity is note, low, medium or high");
}

static bool field_in_boundary_set(const struct ledger_field *field)
{
    return field->uses & ~(USE_BIT(USE_DISPLAY) | USE_BIT(USE_OBSERVE));
}

static bool locates_or_authorizes(const struct ledger_field *field)
{
    return field->uses & (USE_BIT(USE_LOCATE) | USE_BIT(USE_AUTHORIZE));
}

static const char *missing_key(const struct ledger_field *field)
{
    if (!field->uses)
        return "used_for";
    if (!field_in_boundary_set(field))
        return NULL;
    if (!field->guard || field->guard == GUARD_UNKNOWN)
        return "guard";
    if (field->uses & USE_BIT(USE_DECIDE) && !field->claim)
        return "claim";
    if (field->guard == GUARD_SIGNED && !field->key_in_guest)
        return "key_in_guest";
    return field->guard == GUARD_RERUN && !field->evidence ? "evidence" : NULL;
}

static enum verdict judge_host_made(const struct ledger_field *field)
{
    if (field->value_from_guest == ANSWER_YES)
        return VERDICT_LAUNDERED;
    if (field->guard == GUARD_SIGNED && field->key_in_guest == ANSWER_YES)
        return VERDICT_KEY_IN_GUEST;
    if (locates_or_authorizes(field) && field->bound_to_tenant != ANSWER_YES)
        return VERDICT_UNBOUND;
    return VERDICT_OK;
}

static enum verdict pick_verdict(const struct ledger_field *field)
{
    if (missing_key(field))
        return VERDICT_UNANSWERED;
    if (!field_in_boundary_set(field))
        return field->guard == GUARD_DERIVED ? VERDICT_NEEDLESS_DERIVATION : VERDICT_OK;
    if (field->guard == GUARD_DERIVED || field->guard == GUARD_SIGNED)
        return judge_host_made(field);
    if (field->guard == GUARD_RERUN)
        return VERDICT_OK;
    if (field->affects == REACH_OWN_SANDBOX && field->bounded == ANSWER_YES)
        return VERDICT_OK;
    if (field->claim == ANSWER_YES)
        return VERDICT_CLAIM_DECIDES;
    if (field->guard == GUARD_VALIDATED)
        return VERDICT_VALIDATED_ONLY;
    return field->guard == GUARD_SECRET ? VERDICT_SECRET : VERDICT_GUEST_CHOSEN;
}

static enum reach reach_of(const struct ledger_field *field, unsigned tenancy)
{
    if (field->affects && field->affects != REACH_OTHER_TENANTS)
        return field->affects;
    return tenancy == TENANCY_SINGLE ? REACH_OWN_TENANT : REACH_OTHER_TENANTS;
}

static enum severity weigh(const struct ledger_field *field, enum verdict verdict, enum reach reach)
{
    enum severity full = locates_or_authorizes(field) ? SEVERITY_HIGH : SEVERITY_MEDIUM;
    if (verdict == VERDICT_OK || verdict == VERDICT_NEEDLESS_DERIVATION)
        return verdict == VERDICT_OK ? SEVERITY_NONE : SEVERITY_NOTE;
    if (reach == REACH_HOST)
        return SEVERITY_HIGH;
    if (verdict == VERDICT_UNBOUNDED || verdict == VERDICT_UNANSWERED)
        return verdict == VERDICT_UNBOUNDED ? SEVERITY_LOW : full;
    if (reach == REACH_OTHER_TENANTS)
        return verdict == VERDICT_SECRET ? full - 1 : full;
    bool is_defect = verdict == VERDICT_CLAIM_DECIDES || field->bounded == ANSWER_NO;
    return is_defect ? SEVERITY_LOW : SEVERITY_NOTE;
}

struct finding judge(const struct ledger_field *field, unsigned tenancy, const char *today,
                     enum severity fail_on)
{
    struct finding f = {.field = field, .verdict = pick_verdict(field)};
    bool is_sound = f.verdict == VERDICT_OK || f.verdict == VERDICT_NEEDLESS_DERIVATION;
    if (is_sound && field->bounded == ANSWER_NO)
        f.verdict = VERDICT_UNBOUNDED;
    f.missing = missing_key(field);
    f.reach = reach_of(field, tenancy);
    f.severity = weigh(field, f.verdict, f.reach);
    f.with_second_tenant = weigh(field, f.verdict, reach_of(field, TENANCY_MULTI));
    f.accepted = f.severity >= MIN(fail_on, SEVERITY_LOW) && field->accepted &&
                 strcmp(today, field->accepted_until) <= 0;
    f.fails = f.severity >= fail_on && !f.accepted;
    return f;
}

int finding_harm(const struct finding *finding)
{
    bool is_open = finding->severity >= SEVERITY_LOW && !finding->accepted;
    if (finding->verdict == VERDICT_OK)
        return 0;
    return is_open * 1000 + (int)finding->severity * 100 + (int)finding->reach * 10 +
           locates_or_authorizes(finding->field);
}

const char *finding_reach(const struct finding *finding)
{
    static const char *const reaches[] = {[REACH_OWN_SANDBOX] = "its own sandbox",
                                          [REACH_OWN_TENANT] = "its own tenant's data",
                                          [REACH_OTHER_TENANTS] = "other tenants",
                                          [REACH_HOST] = "the host"};
    bool is_assumed = !finding->field->affects && finding->reach == REACH_OTHER_TENANTS;
    return is_assumed ? "other tenants (assumed)" : reaches[finding->reach];
}

void finding_explain(struct buf *out, const struct finding *finding)
{
    const struct ledger_field *field = finding->field;
    buf_add_text(out, texts[finding->verdict].why);
    if (finding->missing)
        buf_format(out, " It needs an answer for %s.", finding->missing);
    if (field->bounded == ANSWER_NO && finding->verdict != VERDICT_UNBOUNDED)
        buf_add_text(out, " It is also unbounded: nothing caps its size or the wait for it.");
    if (finding->with_second_tenant != finding->severity)
        buf_format(out, " With a second tenant this becomes a %s defect.",
                   severity_name(finding->with_second_tenant));
    if (finding->accepted)
        buf_format(out, " Accepted until %s: %s", field->accepted_until, field->accepted);
    else if (finding->severity >= SEVERITY_LOW && field->accepted)
        buf_format(out, " Its acceptance expired after %s.", field->accepted_until);
}

/* Where the ledger names no reader, the field's weightiest use describes one. */
static const char *reader_of(const struct ledger_field *field)
{
    static const char *const readers[USE_COUNT] = {
        "the code that follows it",       "the code that grants access by it",
        "the code that verifies by it",   "the code that decides by it",
        "the operator's logs and charts", "the code that shows it"};
    if (field->read_by)
        return field->read_by;
    return field->uses ? readers[__builtin_ctz(field->uses)] : "whatever reads it";
}

void verdict_advise(struct buf *out, enum verdict verdict, const struct ledger_field *field)
{
    const char *store = field->stored_in ? field->stored_in : "the host's state";
    for (const char *at = texts[verdict].fix; *at; at++) {
        if (*at != '%')
            buf_add(out, at, 1);
        else if (*++at == 'f')
            buf_add_text(out, field->name ? field->name : "the value");
        else
            buf_add_text(out, *at == 's' ? store : reader_of(field));
    }
    if (field->bounded == ANSWER_NO && verdict != VERDICT_UNBOUNDED)
        buf_add_text(out, " Also cap its size and rate, and put a deadline on the wait for it.");
}
