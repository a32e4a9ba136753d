/* Decides whether the runs so far show that an alteration has an effect. */
#include "audit/probe/probe.h"

/* In how many runs an effect must show. */
enum {
    RUNS_FOR_CHANGE = 2,
    RUNS_FOR_LONG_WORD = 3,
    /* For a short new word such as a duration, and for a change where noise has hidden before. */
    RUNS_FOR_DOUBTFUL = 4,
    RUNS_TO_FAIL_LEDGER = 5,
};

static const struct trial *trial_of(const struct probe *probe, const struct probed_field *field,
                                    int which)
{
    return field ? &field->trials[which] : &probe->joints[which];
}

/* Where a field brings about new features by itself, it explains whatever else is new there. */
static void select_unexplained(const struct probe *probe, int which, struct features *out)
{
    const struct features *added = &probe->joints[which].added;
    AUTO_FEATURES struct features explained = {0};
    for (size_t i = 0; i < probe->count; i++)
        features_select(&probe->fields[i].trials[which].added, added, true, &explained);
    for (size_t i = 0; i < features_count(&explained); i++)
        features_at(&explained, i)->hash = 0;
    features_sort(&explained);
    for (size_t i = 0; i < features_count(added); i++) {
        if (!features_find(&explained, &(struct feature){.place = features_at(added, i)->place}))
            features_add(out, *features_at(added, i));
    }
}

/*
 * An effect that changes no steady feature has replaced something that varied, or has added to a
 * place whose size varies. Anywhere else, a short new feature is part of a random value.
 */
static bool could_cause(const struct probe *probe, const struct probed_field *field,
                        const struct feature *feature)
{
    return field->varies || feature_kind(feature) == FEATURE_LONG_WORD ||
           places_at(&probe->places, feature->place)->size_varies;
}

static bool comes_by_chance(const struct probe *probe, const struct feature *feature)
{
    for (const struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++) {
        for (const struct trial *t = f->trials; t < f->trials + ALTERATIONS; t++) {
            if (!could_cause(probe, f, feature) && features_find(&t->added, feature))
                return true;
        }
    }
    return false;
}

/* Selects the new features that a trial has brought about more than once, and says how often. */
static size_t select_repeated(const struct probe *probe, const struct probed_field *field,
                              int which, struct features *out)
{
    const struct trial *trial = trial_of(probe, field, which), *joint = &probe->joints[which];
    AUTO_FEATURES struct features repeated = {0};
    if (!field && joint->runs > 1)
        select_unexplained(probe, which, &repeated);
    else if (trial->is_joined && joint->runs)
        features_select(&trial->added, &joint->added, true, &repeated);
    for (size_t i = 0; i < features_count(&repeated); i++) {
        if (!comes_by_chance(probe, features_at(&repeated, i)))
            features_add(out, *features_at(&repeated, i));
    }
    return trial->runs + (field ? joint->runs : 0);
}

bool trial_has_plain_effect(const struct trial *trial)
{
    return trial->copies || trial->status || trial->refused_with || features_count(&trial->changed);
}

bool trial_effect(const struct probe *probe, const struct probed_field *field, int which,
                  struct features *out)
{
    const struct trial *trial = trial_of(probe, field, which);
    AUTO_FEATURES struct features repeated = {0};
    select_repeated(probe, field, which, &repeated);
    features_merge(out, &trial->changed);
    features_merge(&repeated, &trial->proven);
    features_merge(out, &repeated);
    return trial_has_plain_effect(trial) || features_count(&repeated);
}

bool field_has_effect(const struct probe *probe, const struct probed_field *field)
{
    AUTO_FEATURES struct features effect = {0};
    for (int which = 0; which < ALTERATIONS; which++) {
        if (trial_has_plain_effect(&field->trials[which]) ||
            (trial_effect(probe, field, which, &effect) &&
             !trial_needs_repeat(probe, field, which)))
            return true;
    }
    return false;
}

bool field_is_admitted(const struct probe *probe, const struct probed_field *field)
{
    const struct evidence *evidence = probe->evidence;
    const struct ledger_field *listed =
        evidence->has_ledger ? ledger_find(&evidence->ledger, field->name) : NULL;
    return listed && (listed->guard != GUARD_DERIVED || listed->value_from_guest == ANSWER_YES);
}

/* Whether some effect that the ledger denies is beyond doubt. */
static bool ledger_has_failed(const struct probe *probe)
{
    for (const struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++) {
        for (const struct trial *t = f->trials; t < f->trials + ALTERATIONS; t++) {
            bool is_sure = t->copies || (t->runs + t->group_runs >= RUNS_TO_FAIL_LEDGER &&
                                         trial_has_plain_effect(t));
            if (is_sure && !field_is_admitted(probe, f))
                return true;
        }
    }
    return false;
}

/* A true ledger must not fail by chance, and one certain finding is enough to fail a false one. */
static size_t runs_for_change(const struct probe *probe, const struct probed_field *field,
                              const struct trial *trial)
{
    if (!features_count(&trial->changed) || trial->status || trial->refused_with)
        return trial->status ? RUNS_FOR_CHANGE : 1;
    if (probe->evidence->has_ledger && !(field && field_is_admitted(probe, field)) &&
        !ledger_has_failed(probe))
        return RUNS_TO_FAIL_LEDGER;
    for (size_t i = 0; i < features_count(&trial->changed); i++) {
        if (!places_at(&probe->places, features_at(&trial->changed, i)->place)->has_rare_noise)
            return RUNS_FOR_CHANGE;
    }
    return RUNS_FOR_DOUBTFUL;
}

bool trial_needs_repeat(const struct probe *probe, const struct probed_field *field, int which)
{
    const struct trial *trial = trial_of(probe, field, which);
    if (trial->copies || trial->is_erratic ||
        (field && field->is_route_word && trial->refused_with))
        return false;
    if (trial_has_plain_effect(trial))
        return trial->runs + trial->group_runs < runs_for_change(probe, field, trial);
    AUTO_FEATURES struct features repeated = {0};
    size_t runs = select_repeated(probe, field, which, &repeated);
    for (size_t i = 0; i < features_count(&repeated); i++) {
        if (feature_kind(features_at(&repeated, i)) == FEATURE_LONG_WORD)
            return runs < RUNS_FOR_LONG_WORD;
    }
    /* Another field may be what puts a short feature into every joint run, so these count as one.
     */
    return features_count(&repeated) && trial->runs + (field != NULL) < RUNS_FOR_DOUBTFUL;
}

bool trial_can_be_grouped(const struct probe *probe, const struct probed_field *field, int which)
{
    const struct trial *trial = &field->trials[which];
    return features_count(&trial->changed) && !trial->is_ungroupable && !trial->status &&
           !trial->refused_with && trial_needs_repeat(probe, field, which);
}
