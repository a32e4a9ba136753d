/* Decides whether the runs so far show that an alteration has an effect. */
#include "audit/probe/probe.h"

/* A short new word, such as a duration, counts only if this many runs share it. */
enum { RUNS_FOR_PROOF = 4 };

/*
 * Selects the new features that the trial has brought about more than once, and returns in how many
 * runs. `field` is NULL for the joint trial, which also counts as a run of each field in it.
 */
static size_t select_repeated(const struct probe *probe, const struct probed_field *field,
                              const struct trial *trial, struct features *out)
{
    const struct trial *joint = &probe->joint;
    if (field) {
        if (!field->varies || !field->is_joined || trial != &field->trials[0] || !joint->runs)
            return 0;
        features_select(&trial->added, &joint->added, true, out);
        return trial->runs + joint->runs;
    }
    if (joint->runs < 2)
        return 0;
    /* Where a field has such an effect by itself, it explains whatever else is new there. */
    AUTO_FEATURES struct features own = {0};
    for (size_t i = 0; i < probe->count; i++)
        features_select(&probe->fields[i].trials[0].added, &joint->added, true, &own);
    for (size_t i = 0; i < features_count(&own); i++)
        features_at(&own, i)->hash = 0;
    features_sort(&own);
    for (size_t i = 0; i < features_count(&joint->added); i++) {
        const struct feature *f = features_at(&joint->added, i);
        if (!features_find(&own, &(struct feature){.place = f->place}))
            features_add(out, *f);
    }
    return joint->runs;
}

static bool has_plain_effect(const struct trial *trial)
{
    return trial->copies || trial->status || trial->refused_with || features_count(&trial->changed);
}

bool trial_effect(const struct probe *probe, const struct probed_field *field,
                  const struct trial *trial, struct features *out)
{
    AUTO_FEATURES struct features repeated = {0};
    select_repeated(probe, field, trial, &repeated);
    features_merge(out, &trial->changed);
    features_merge(out, &repeated);
    return has_plain_effect(trial) || features_count(&repeated);
}

bool trial_needs_proof(const struct probe *probe, const struct probed_field *field,
                       const struct trial *trial)
{
    AUTO_FEATURES struct features repeated = {0};
    size_t runs = select_repeated(probe, field, trial, &repeated);
    for (size_t i = 0; i < features_count(&repeated); i++) {
        if (feature_kind(features_at(&repeated, i)) == FEATURE_LONG_WORD)
            return false;
    }
    return features_count(&repeated) && runs < RUNS_FOR_PROOF && !has_plain_effect(trial) &&
           !trial->is_erratic;
}

bool trial_needs_repeat(const struct trial *trial)
{
    return trial->runs == 1 && !trial->is_reproduced && !trial->copies &&
           (features_count(&trial->changed) || trial->status);
}

bool trial_can_be_grouped(const struct trial *trial)
{
    return trial_needs_repeat(trial) && !trial->was_grouped && !trial->status &&
           !trial->refused_with;
}

bool field_has_effect(const struct probe *probe, const struct probed_field *field)
{
    for (const struct trial *trial = field->trials; trial < field->trials + ALTERATIONS; trial++) {
        AUTO_FEATURES struct features repeated = {0};
        if (has_plain_effect(trial) ||
            (select_repeated(probe, field, trial, &repeated) && features_count(&repeated)))
            return true;
    }
    return false;
}
