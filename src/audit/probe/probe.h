/*
 * probe.h: alters one reported field at a time, and sees whether the host's state changes.
 *
 * Every run is compared with the first, which is honest. A feature that differs in another honest
 * run, or between two runs with the same alteration, is *noise*, and is never held against a field.
 * A field has an effect if its alteration
 *
 *   - turns up in the state, as a scan would find it;
 *   - changes a feature that is not noise, or the command's exit status; or
 *   - brings about the same new feature each time, which no honest run has. This finds the hash of
 *     a value that differs in every honest run, and a line that is added to a log of any length.
 *
 * plan.c chooses each run, experiment.c makes it, effect.c weighs it, and report.c tells of it.
 */
#pragma once

#include "audit/evidence/evidence.h"
#include "audit/probe/alteration.h"
#include "audit/probe/reading.h"
#include "audit/probe/runner.h"

#define PROBE_MAX_FIELDS 1000
#define PROBE_MAX_NEW_FEATURES (500 * 1000) /* that are kept of one run */

/* One alteration, and what all of its runs have in common. */
struct trial {
    json_t *replacements; /* as a plan lists them; NULL if the field has no such alteration */
    json_t *tokens;       /* the field's name, by each token in them */
    size_t runs, first_run, last_run;
    struct features changed, added;
    struct features proven; /* those of `added` that earlier joint runs brought about too */
    json_t *copies;         /* how it was stored, by place */
    int status;
    long refused_with;
    bool is_absent;    /* the field did not cross in its run */
    bool is_erratic;   /* its runs ended differently */
    size_t group_runs; /* in which others were repeated too, and all its changes came again */
    bool is_ungroupable;
    bool is_joined; /* it is part of the joint trial of its kind */
};

struct probed_field {
    const char *name;
    bool is_route_word;
    bool varies; /* the guest's own value differs between honest runs */
    struct trial trials[ALTERATIONS];
};

/* The caller sets the first five members, and leaves the rest zero. */
struct probe {
    struct runner *runner;
    const struct call *call; /* names the places of the state */
    uint64_t max_unpacked;
    struct evidence *evidence;
    const struct patterns *ignored; /* places whose changes do not count */

    struct marks first_answers;
    struct marks unmarked; /* the gaps in what crossed in any honest run */
    json_t *unread;        /* the reason, by the general name of each place */
    struct places places;
    struct features reference, noise;

    struct probed_field *fields;
    size_t count;
    /*
     * Each joins the trials that had no effect, in case they have one together. It is also a second
     * run of each of them, which shows the new features that come again.
     */
    struct trial joints[ALTERATIONS];
    bool leaves_out_admitted; /* the fields that the ledger admits stay out of those */
    size_t runs, last_honest_run, extra_honest_runs;
    bool failed; /* out of memory */
};

void probe_free(struct probe *probe);

/* Lists the fields of the first run that the `second` reported too, with their alterations. */
int probe_list_fields(struct probe *probe, const json_t *second, struct err *e);

/* Makes the first two honest runs, which show what the fields are. */
int probe_begin(struct probe *probe, struct err *e);
int probe_run_honestly(struct probe *probe, struct err *e);
int probe_run_trial(struct probe *probe, struct trial *trial, struct err *e);
/* Repeats all the trials that can be grouped in one run, and notes whose changes came again. */
int probe_repeat_group(struct probe *probe, struct err *e);

/* Returns each trial in turn, the joint ones last, and then NULL. */
struct trial *probe_trial_at(struct probe *probe, size_t index);

/* Adds the features that show an effect to `out`. `field` is NULL for a joint trial. */
bool trial_effect(const struct probe *probe, const struct probed_field *field, int which,
                  struct features *out);
bool trial_has_plain_effect(const struct trial *trial);
/* New features that still need a repeat do not count. */
bool field_has_effect(const struct probe *probe, const struct probed_field *field);
/* Whether the ledger says that the guest chooses the field. */
bool field_is_admitted(const struct probe *probe, const struct probed_field *field);

/* Whether an effect has been seen too seldom to rule out chance. */
bool trial_needs_repeat(const struct probe *probe, const struct probed_field *field, int which);
bool trial_can_be_grouped(const struct probe *probe, const struct probed_field *field, int which);

/* Makes all the runs after the first two, and shows its progress on standard error. */
int probe_complete(struct probe *probe, struct err *e);
/* Returns the summary for evidence_finish. */
json_t *probe_report(const struct probe *probe);
