#include "audit/check/verdict.h"

#include <string.h>

static const struct verdict_text texts[VERDICT_COUNT] = {
    [VERDICT_OK] = {"ok", "A tenant gains nothing by choosing this value.", "Nothing."},
    [VERDICT_UNANSWERED] = {"unanswered", "The ledger does not say enough to judge this field.",
                            "Find out what reads the value and what stops a tenant from choosing "
                            "it, and write that down."},
    [VERDICT_UNBOUNDED] = {"unbounded",
                           "The value is only shown, but a guest can make it as large or as late "
                           "as it likes, and so use up the host's memory, disk or threads.",
                           "Cap its size and rate, and put a deadline on the wait for it."},
    [VERDICT_NEEDLESS_DERIVATION] = {"needless-derivation",
                                     "The host works out a value that is only shown. That effort "
                                     "protects nobody.",
                                     "Pass the guest's value through, capped and labelled as the "
                                     "guest's."},
    [VERDICT_LAUNDERED] = {"laundered",
                           "The host signs or derives this from something that the guest chose. "
                           "It looks like the host's word and is still the tenant's.",
                           "Work it out from what the host saw for itself, and stop asking the "
                           "guest."},
    [VERDICT_KEY_IN_GUEST] =
        {"key-in-guest", "The guest can reach the signing key, so a tenant can sign any value.",
         "Sign on the host, with a new key that never enters a sandbox."},
    [VERDICT_UNBOUND] = {"unbound",
                         "The host made this value, but nothing ties it to its tenant: one "
                         "tenant's genuine value would work for another.",
                         "Put the tenant's id in the path or under the signature, and compare it "
                         "with the caller's at each use. Then set bound_to_tenant."},
    [VERDICT_CLAIM_DECIDES] = {"claim-decides",
                               "Only doing the work again could confirm this value, yet the "
                               "platform acts on it.",
                               "Keep it out of the decision, or do the work again outside the "
                               "tenant's control."},
    [VERDICT_VALIDATED_ONLY] = {"validated-only",
                                "The host checks the value, but one that looks valid is still the "
                                "tenant's choice.",
                                "Move the work to the host: derive the value there, and stop "
                                "asking the guest."},
    [VERDICT_SECRET] = {"secret-is-not-a-boundary",
                        "All that stops a tenant is not knowing another's value, and values leak "
                        "through logs, errors, backups and forks.",
                        "Derive it on the host and tie it to its tenant, so that knowing it gives "
                        "nothing."},
    [VERDICT_GUEST_CHOSEN] = {"guest-chosen",
                              "The host records whatever the guest says, and relies on it later. "
                              "A tenant who is root in the guest chooses it.",
                              "Derive the value on the host, and stop asking the guest."},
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
    if (!field_in_boundary_set(field)) {
        if (field->bounded == ANSWER_NO)
            return VERDICT_UNBOUNDED;
        return field->guard == GUARD_DERIVED ? VERDICT_NEEDLESS_DERIVATION : VERDICT_OK;
    }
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

static bool reaches_only_its_tenant(const struct ledger_field *field, unsigned tenancy)
{
    if (!field->affects || field->affects == REACH_OTHER_TENANTS)
        return tenancy == TENANCY_SINGLE;
    return field->affects != REACH_HOST;
}

static enum severity weigh(const struct ledger_field *field, enum verdict verdict, unsigned tenancy)
{
    enum severity full = locates_or_authorizes(field) ? SEVERITY_HIGH : SEVERITY_MEDIUM;
    switch (verdict) {
    case VERDICT_OK:
        return SEVERITY_NONE;
    case VERDICT_NEEDLESS_DERIVATION:
        return SEVERITY_NOTE;
    case VERDICT_UNBOUNDED:
        return SEVERITY_LOW;
    case VERDICT_UNANSWERED:
    case VERDICT_CLAIM_DECIDES:
        return full;
    default:
        if (reaches_only_its_tenant(field, tenancy))
            return SEVERITY_NOTE;
        return verdict == VERDICT_SECRET ? full - 1 : full;
    }
}

struct finding judge(const struct ledger_field *field, unsigned tenancy, const char *today)
{
    struct finding f = {.field = field, .verdict = pick_verdict(field)};
    f.missing = missing_key(field);
    f.severity = weigh(field, f.verdict, tenancy);
    f.with_second_tenant = weigh(field, f.verdict, TENANCY_MULTI);
    f.contained = f.severity == SEVERITY_NOTE && f.verdict != VERDICT_NEEDLESS_DERIVATION;
    bool is_defect = f.severity >= SEVERITY_LOW;
    f.accepted = is_defect && field->accepted && strcmp(today, field->accepted_until) <= 0;
    f.fails = is_defect && !f.accepted;
    return f;
}

void finding_explain(struct buf *out, const struct finding *finding)
{
    const struct ledger_field *field = finding->field;
    buf_add_text(out, texts[finding->verdict].why);
    if (finding->missing)
        buf_format(out, " It needs an answer for %s.", finding->missing);
    if (finding->with_second_tenant != finding->severity)
        buf_format(out, " With a second tenant this becomes a %s defect.",
                   severity_name(finding->with_second_tenant));
    else if (finding->contained)
        buf_add_text(out, " It reaches only the tenant's own sandbox or data.");
    if (finding->accepted)
        buf_format(out, " Accepted until %s: %s", field->accepted_until, field->accepted);
    else if (finding->fails && field->accepted)
        buf_format(out, " Its acceptance expired after %s.", field->accepted_until);
}
