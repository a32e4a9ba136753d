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
    MOST_EXTRA_RUNS = 7, /* beyond those for each field, unless there is noise to sort out */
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
        if (trial->replacements && !trial->runs && !field_has_effect(probe, f))
            return (struct step){which ? "altering another way: " : "altering ", trial, f->name,
                                 false};
        /* The clock may have moved on meanwhile, which only a later honest run can show. */
        needs_control |= trial->first_run > probe->last_honest_run &&
                         (which == 0 || features_count(&trial->changed));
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
        for (size_t j = 0; j < features_count(&trial->changed); j++) {
            const struct feature *f = features_at(&trial->changed, j);
            features_add(&all, (struct feature){f->hash, f->place, 1});
        }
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
        for (struct trial *trial = f->trials; trial < f->trials + ALTERATIONS; trial++) {
            bool is_route = f->is_route_word && trial->refused_with;
            groupable += trial_can_be_grouped(trial);
            if (!is_route && (trial_needs_repeat(trial) || trial_needs_proof(probe, f, trial)))
                step = (struct step){"altering again: ", trial, f->name, false};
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

/* A field that the ledger gives to the guest is left out, so that a true ledger can pass. */
static bool belongs_in_joint_run(const struct probe *probe, const struct probed_field *field)
{
    const struct evidence *evidence = probe->evidence;
    const struct ledger_field *listed =
        evidence->has_ledger ? ledger_find(&evidence->ledger, field->name) : NULL;
    bool is_admitted =
        listed && (listed->guard != GUARD_DERIVED || listed->value_from_guest == ANSWER_YES);
    return !is_admitted && !field->is_route_word && !field_has_effect(probe, field);
}

/* A field whose effect has turned out to be noise joins late, and the joint runs start over. */
static void gather_joint_trial(struct probe *probe)
{
    struct trial *joint = &probe->joint;
    for (struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++) {
        if (f->is_joined || !belongs_in_joint_run(probe, f))
            continue;
        json_t *replacements = joint->replacements ? joint->replacements : json_object();
        probe->failed |= json_object_update(replacements, f->trials[0].replacements) < 0;
        json_decref(joint->copies);
        features_free(&joint->changed);
        features_free(&joint->added);
        *joint = (struct trial){.replacements = replacements};
        f->is_joined = true;
    }
}

static struct step alter_jointly(struct probe *probe)
{
    struct trial *joint = &probe->joint;
    gather_joint_trial(probe);
    bool needs_repeat = features_count(&joint->changed) || joint->status;
    for (const struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++)
        needs_repeat |= f->is_joined && f->varies && !field_has_effect(probe, f);
    if (joint->runs == 1 && needs_repeat && probe->last_honest_run < joint->last_run)
        return honest_run;
    bool needs_run = joint->runs == 0   ? joint->replacements != NULL
                     : joint->runs == 1 ? needs_repeat
                                        : trial_needs_proof(probe, NULL, joint);
    return (struct step){needs_run ? "altering together all that had no effect" : NULL, joint, "",
                         false};
}

static struct step next_step(struct probe *probe)
{
    struct step step = {0};
    for (int which = 0; which < ALTERATIONS && !step.action; which++)
        step = try_next_field(probe, which);
    if (!step.action)
        step = repeat_an_effect(probe);
    return step.action ? step : alter_jointly(probe);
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
