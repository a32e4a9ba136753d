/*
 * Chooses each run of a probe, from what the runs before it have shown.
 *
 * Fields are altered singly. Halving groups would save runs only where few fields matter, and in a
 * group one alteration can undo or hide another.
 */
#include <sys/param.h>

#include "audit/probe/probe.h"
#include "command/output.h"

enum {
    RUNS_PER_FIELD = 2,
    MOST_EXTRA_RUNS = 8, /* beyond those for each field, unless there is noise to sort out */
    MOST_EXTRA_HONEST_RUNS = 3,
};

struct step {
    const char *action;  /* NULL when there is nothing more to do */
    struct trial *trial; /* NULL for an honest run, and for a group */
    const char *name;
    bool repeats_group;
};

static const struct step honest_run = {"altering nothing", NULL, "", false};

static struct step try_next_field(struct probe *probe, int which)
{
    bool needs_control = false;
    for (struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++) {
        struct trial *trial = &f->trials[which];
        if (trial->replacements && !trial->runs && !trial_has_plain_effect(&f->trials[0]))
            return (struct step){which ? "altering another way: " : "altering ", trial, f->name,
                                 false};
        /* The clock may have moved on meanwhile, which only a later honest run can show. */
        needs_control |= trial->first_run > probe->last_honest_run;
    }
    return needs_control ? honest_run : (struct step){0};
}

/* Noise that the honest runs happened to agree on shows as a change that most trials share. */
static bool most_trials_share_a_change(struct probe *probe)
{
    AUTO_FEATURES struct features all = {0};
    size_t trials = 0;
    const struct trial *trial;
    for (size_t i = 0; (trial = probe_trial_at(probe, i)); i++) {
        if (!trial->runs || trial->status || trial->refused_with)
            continue;
        trials++;
        features_tally(&all, &trial->changed);
    }
    features_sort(&all);
    for (size_t i = 0; i < features_count(&all); i++) {
        if (features_at(&all, i)->count > MAX(1, trials * 3 / 4))
            return true;
    }
    return false;
}

/* A change that is seen once may be chance. One run can repeat many, if their changes differ. */
static struct step repeat_an_effect(struct probe *probe)
{
    struct step step = {0};
    size_t groupable = 0;
    for (struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++) {
        for (int which = 0; which < ALTERATIONS; which++) {
            groupable += trial_can_be_grouped(probe, f, which);
            bool awaits_joint_run =
                !trial_has_plain_effect(&f->trials[which]) && probe->joints[which].runs == 1;
            if (!awaits_joint_run && trial_needs_repeat(probe, f, which))
                step = (struct step){"altering again: ", &f->trials[which], f->name, false};
        }
    }
    if (step.action && probe->extra_honest_runs < MOST_EXTRA_HONEST_RUNS &&
        most_trials_share_a_change(probe)) {
        probe->extra_honest_runs++;
        return honest_run;
    }
    return groupable > 1 ? (struct step){"altering again, together, those that changed something",
                                         NULL, "", true}
                         : step;
}

static bool belongs_in_joint_trial(const struct probe *probe, const struct probed_field *field,
                                   int which)
{
    return field->trials[which].runs && !field->is_route_word && !field_has_effect(probe, field) &&
           !(probe->leaves_out_admitted && field_is_admitted(probe, field));
}

static void start_joint_trial(struct probe *probe, int which)
{
    struct trial *joint = &probe->joints[which];
    json_t *replacements = json_object();
    for (struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++) {
        struct trial *trial = &f->trials[which];
        AUTO_FEATURES struct features effect = {0};
        /* What the earlier joint runs have proved must outlast them. */
        if (!trial_has_plain_effect(trial) && !trial_needs_repeat(probe, f, which) &&
            trial_effect(probe, f, which, &effect))
            features_merge(&trial->proven, &effect);
        trial->is_joined = belongs_in_joint_trial(probe, f, which);
        if (trial->is_joined)
            probe->failed |= json_object_update(replacements, trial->replacements) < 0;
    }
    json_decref(joint->replacements);
    features_free(&joint->changed);
    features_free(&joint->added);
    *joint = (struct trial){.replacements = replacements};
}

static struct step joint_run(struct probe *probe, int which)
{
    return (struct step){which ? "altering together, the other way, all that had no effect"
                               : "altering together all that had no effect",
                         &probe->joints[which], "", false};
}

/* A field whose effect has turned out to be noise joins late, and the joint runs start over. */
static struct step begin_joint_trial(struct probe *probe, int which)
{
    for (const struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++) {
        if (!f->trials[which].is_joined && belongs_in_joint_trial(probe, f, which))
            start_joint_trial(probe, which);
    }
    const struct trial *joint = &probe->joints[which];
    return !joint->runs && json_object_size(joint->replacements) ? joint_run(probe, which)
                                                                 : (struct step){0};
}

/*
 * One joint run repeats the new features of all its fields. What the host works out from several
 * values that vary also shows only in a second one.
 */
static struct step repeat_joint_trial(struct probe *probe, int which)
{
    const struct trial *joint = &probe->joints[which];
    size_t varying = 0;
    bool is_awaited = false;
    for (const struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++) {
        varying += which == 0 && f->trials[0].is_joined && f->varies;
        is_awaited |= f->trials[which].is_joined && trial_needs_repeat(probe, f, which);
    }
    if (!trial_needs_repeat(probe, NULL, which) &&
        !(joint->runs == 1 && (is_awaited || varying > 1)))
        return (struct step){0};
    return joint->runs == 1 && probe->last_honest_run < joint->last_run ? honest_run
                                                                        : joint_run(probe, which);
}

/* A joint effect may be that of fields which the ledger admits, and then the ledger is true. */
static bool leave_out_admitted(struct probe *probe)
{
    AUTO_FEATURES struct features effect = {0};
    if (probe->leaves_out_admitted || !probe->evidence->has_ledger ||
        !(trial_effect(probe, NULL, 0, &effect) || trial_effect(probe, NULL, 1, &effect)))
        return false;
    probe->leaves_out_admitted = true;
    for (int which = 0; which < ALTERATIONS; which++)
        start_joint_trial(probe, which);
    return true;
}

static struct step next_step(struct probe *probe)
{
    struct step step = try_next_field(probe, 0);
    if (!step.action && !probe->joints[0].replacements)
        step = begin_joint_trial(probe, 0);
    if (!step.action)
        step = try_next_field(probe, 1);
    if (!step.action)
        step = repeat_an_effect(probe);
    for (int which = 0; which < ALTERATIONS && !step.action; which++) {
        step = begin_joint_trial(probe, which);
        if (!step.action)
            step = repeat_joint_trial(probe, which);
    }
    return !step.action && leave_out_admitted(probe) ? next_step(probe) : step;
}

int probe_complete(struct probe *probe, struct err *e)
{
    size_t most = RUNS_PER_FIELD * probe->count + MOST_EXTRA_RUNS;
    if (probe->count)
        print_notice("%zu field%s to alter; that needs at least %zu runs, and seldom more than %zu",
                     probe->count, probe->count == 1 ? "" : "s", probe->runs + probe->count + 1,
                     most);
    for (struct step step; (step = next_step(probe)).action;) {
        print_notice("run %zu of up to %zu: %s%s", probe->runs + 1, MAX(most, probe->runs + 1),
                     step.action, step.name);
        int status = step.trial           ? probe_run_trial(probe, step.trial, e)
                     : step.repeats_group ? probe_repeat_group(probe, e)
                                          : probe_run_honestly(probe, e);
        if (status < 0)
            return status;
    }
    return probe->failed ? err_no_memory(e) : 0;
}
