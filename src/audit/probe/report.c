/* Turns the runs of a probe into evidence. */
#include <string.h>

#include "audit/print.h"
#include "audit/probe/probe.h"
#include "base/text.h"

#define BLIND_SPOTS                                                                                \
    "A probe tries two other values for each field. It cannot see an effect that needs a certain " \
    "value, another key, a member more or less, or a place that it was not given."

/* A value of this size in which little repeats is no id, but something encrypted or packed. */
enum { LARGEST_ID = 1024, LEAST_STEADY_PERCENT = 10 };

struct field_text {
    struct buf places, note;
    size_t count;
};

static void field_text_free(struct field_text *text)
{
    buf_free(&text->places);
    buf_free(&text->note);
}

static bool add_place(struct field_text *text, const char *place)
{
    if (text->count++ >= EVIDENCE_MAX_PLACES)
        return false;
    list_add(&text->places, ", ", place);
    return true;
}

static void describe_copies(const struct trial *trial, struct field_text *text)
{
    const char *place;
    json_t *form;
    json_object_foreach (trial->copies, place, form) {
        const char *how = json_string_value(form);
        if (!add_place(text, place))
            continue;
        list_add(&text->note, "; ", "copied ");
        buf_format(&text->note, "%s%s to %s", how, text_after(how, "in ") ? "," : "", place);
    }
}

static void add_changed_places(const struct probe *probe, const struct trial *trial,
                               const struct features *effect, bool of_neighbours,
                               struct field_text *text, struct buf *influenced)
{
    const char *last = NULL;
    for (size_t i = 0; i < features_count(effect); i++) {
        const struct feature *f = features_at(effect, i);
        const char *place = places_at(&probe->places, f->place)->name;
        if (place == last || (feature_kind(f) == FEATURE_NEIGHBOURS) != of_neighbours)
            continue;
        last = place;
        if (!json_object_get(trial->copies, place) && add_place(text, place))
            list_add(influenced, ", ", place);
    }
}

static void describe_changes(const struct probe *probe, const struct trial *trial,
                             const struct features *effect, struct field_text *text)
{
    AUTO_BUF struct buf influenced = {0};
    add_changed_places(probe, trial, effect, false, text, &influenced);
    /* The column beside one that changed has not, so neighbours count only if nothing else does. */
    if (!text->count)
        add_changed_places(probe, trial, effect, true, text, &influenced);
    if (influenced.length) {
        list_add(&text->note, "; ", trial->copies ? "changed " : "only influenced ");
        buf_add_text(&text->note, buf_text(&influenced));
    }
    if (text->count > EVIDENCE_MAX_PLACES)
        list_add(&text->note, "; ", "changed more places than are listed");
}

static void describe_trial(const struct probe *probe, const struct trial *trial,
                           const struct features *effect, struct field_text *text)
{
    char said[80];
    describe_copies(trial, text);
    describe_changes(probe, trial, effect, text);
    TEXT_FORMAT(said, "made the host answer %ld", trial->refused_with);
    if (trial->refused_with)
        list_add(&text->note, "; ", said);
    TEXT_FORMAT(said, "changed the command's exit status from 0 to %d", trial->status);
    if (trial->status)
        list_add(&text->note, "; ",
                 trial->status == RUN_TIMED_OUT ? "kept the command from ending in time" : said);
    if (trial->is_erratic)
        list_add(&text->note, "; ", "a second run ended otherwise, so this may be an accident");
}

/* Returns whether the field has an effect. */
static bool report_effect(const struct probe *probe, const struct probed_field *field)
{
    for (int which = 0; which < ALTERATIONS; which++) {
        const struct trial *trial = &field->trials[which];
        AUTO_FEATURES struct features effect = {0};
        AUTO(field_text_free) struct field_text text = {0};
        if (!trial_effect(probe, field, which, &effect))
            continue;
        describe_trial(probe, trial, &effect, &text);
        evidence_add_field(probe->evidence, field->name,
                           trial->copies ? TRACE_COPIED : TRACE_INFLUENCED, &text.places,
                           &text.note);
        return true;
    }
    return false;
}

/* `together` is what the joint trial of the alteration `joint` changed, or NULL. */
static void report_field(const struct probe *probe, const struct probed_field *field,
                         const char *together, int joint)
{
    struct evidence *evidence = probe->evidence;
    const struct trial *trials = field->trials;
    /* Its name is in the report once, as the id that it is in another path. */
    bool is_twin = field > probe->fields && field[-1].name == field->name;
    if (field->is_route_word &&
        (trials[0].refused_with || (is_twin && field_has_effect(probe, field - 1)))) {
        evidence_add_route_word(evidence, field->name,
                                "the host refuses another value, as for a route");
    } else if (report_effect(probe, field)) {
        return;
    } else if (trials[0].is_absent || trials[1].is_absent) {
        evidence_add_gap(evidence, field->name, "it did not cross in the run that was to alter it");
    } else if (trials[0].is_erratic || trials[1].is_erratic) {
        evidence_add_gap(evidence, field->name,
                         "two runs with the same alteration ended differently");
    } else if (together && trials[joint].is_joined) {
        evidence_add_gap(evidence, field->name, together);
    } else {
        evidence_add_clear(evidence, evidence->unchanged, field->name,
                           "no place that was judged changed");
    }
}

struct place_tally {
    size_t pieces, unsteady_pieces;
    bool varies, comes_and_goes;
};

static void report_place(const struct probe *probe, const struct place *place,
                         const struct place_tally *tally)
{
    size_t steady = tally->pieces - tally->unsteady_pieces;
    bool is_large = place->bytes > place->values * LARGEST_ID;
    const char *gap = NULL;
    if (tally->comes_and_goes)
        gap = "how many values it has varies by itself";
    else if (is_large && tally->pieces && steady * 100 < tally->pieces * LEAST_STEADY_PERCENT)
        gap = "nearly all of it varies by itself, as if it were encrypted";
    else if (place->is_partial)
        gap = "it varies by itself, and is too large to compare piece by piece";
    if (gap && !json_object_get(probe->unread, place->name))
        evidence_add_unread(probe->evidence, place->name, gap);
    evidence_add_not_judged(probe->evidence, place->name,
                            steady ? "a part of it varies by itself; the rest was judged"
                                   : "it varies by itself");
}

static void report_places(const struct probe *probe)
{
    size_t count = places_count(&probe->places);
    AUTO_FREE struct place_tally *tallies = calloc(count + 1, sizeof *tallies);
    probe->evidence->failed |= !tallies;
    for (size_t i = 0; tallies && i < features_count(&probe->reference); i++) {
        const struct feature *f = features_at(&probe->reference, i);
        bool is_piece = feature_kind(f) == FEATURE_PIECE || feature_kind(f) == FEATURE_LONG_WORD;
        bool is_noise = feature_kind(f) != FEATURE_NEIGHBOURS && features_find(&probe->noise, f);
        tallies[f->place].pieces += is_piece;
        tallies[f->place].unsteady_pieces += is_piece && is_noise;
        tallies[f->place].varies |= is_noise;
    }
    for (size_t i = 0; tallies && i < features_count(&probe->noise); i++) {
        const struct feature *f = features_at(&probe->noise, i);
        tallies[f->place].comes_and_goes |= feature_kind(f) == FEATURE_VALUES;
    }
    for (size_t i = 0; tallies && i < count; i++) {
        if (tallies[i].varies || tallies[i].comes_and_goes)
            report_place(probe, places_at(&probe->places, i), &tallies[i]);
    }
    const char *place;
    json_t *why;
    json_object_foreach (probe->unread, place, why)
        evidence_add_unread(probe->evidence, place, json_string_value(why));
}

json_t *probe_report(const struct probe *probe)
{
    struct evidence *evidence = probe->evidence;
    evidence->unchanged = json_array();
    evidence->not_judged = json_array();
    AUTO_FEATURES struct features effect = {0};
    AUTO(field_text_free) struct field_text joint = {0};
    buf_add_text(&joint.note, "it has no effect alone, but is among fields that have one together");
    int which = trial_effect(probe, NULL, 0, &effect) ? 0 : 1;
    bool has_joint_effect = which == 0 || trial_effect(probe, NULL, 1, &effect);
    describe_trial(probe, &probe->joints[which], &effect, &joint);
    for (const struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++)
        report_field(probe, f, has_joint_effect ? buf_text(&joint.note) : NULL, which);
    for (size_t i = 0; i < probe->ignored->count; i++)
        evidence_add_not_judged(evidence, probe->ignored->list[i], "left out by --ignore");
    evidence_add_unmarked(evidence, &probe->unmarked);
    report_places(probe);

    size_t found = json_array_size(evidence->fields),
           varying = json_array_size(evidence->not_judged);
    AUTO_BUF struct buf text = {0};
    buf_format(&text, "Found an effect of %zu of %zu field%s, in %zu runs. ", found, probe->count,
               plural(probe->count), probe->runs);
    if (varying)
        buf_format(&text, "Not judged, in whole or in part: %zu place%s. ", varying,
                   plural(varying));
    buf_add_text(&text, BLIND_SPOTS);
    return json_pack("{sI sI ss}", "marked", (json_int_t)probe->count, "runs",
                     (json_int_t)probe->runs, "text", buf_text(&text));
}
