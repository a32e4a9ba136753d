/* Makes one run of a probe, and adds what it shows to what is known. */
#include <string.h>

#include "audit/probe/probe.h"
#include "audit/scan/scan.h"
#include "base/clock.h"
#include "base/text.h"

/* What one run left behind. */
struct observation {
    const struct probe *probe;
    int status;
    struct marks answers, sought;
    struct scan scan;
    struct reading reading;
    struct state_reader reader;
};

static void observation_free(struct observation *seen)
{
    marks_free(&seen->answers);
    marks_free(&seen->sought);
    scan_free(&seen->scan);
    reading_free(&seen->reading);
    state_reader_free(&seen->reader);
}

static void trial_free(struct trial *trial)
{
    json_decref(trial->replacements);
    json_decref(trial->tokens);
    json_decref(trial->copies);
    features_free(&trial->changed);
    features_free(&trial->added);
    features_free(&trial->proven);
}

struct trial *probe_trial_at(struct probe *probe, size_t index)
{
    if (index < probe->count * ALTERATIONS)
        return &probe->fields[index / ALTERATIONS].trials[index % ALTERATIONS];
    index -= probe->count * ALTERATIONS;
    return index < ALTERATIONS ? &probe->joints[index] : NULL;
}

void probe_free(struct probe *probe)
{
    struct trial *trial;
    for (size_t i = 0; (trial = probe_trial_at(probe, i)); i++)
        trial_free(trial);
    free(probe->fields);
    marks_free(&probe->first_answers);
    marks_free(&probe->unmarked);
    json_decref(probe->unread);
    places_free(&probe->places);
    features_free(&probe->reference);
    features_free(&probe->noise);
}

static void take_value(void *context, const struct state_place *place,
                       const struct state_part *part)
{
    struct observation *seen = context;
    scan_value(&seen->scan, place, part);
    if (!patterns_cover(seen->probe->ignored, place->name))
        reading_add(&seen->reading, place, part);
}

static int refuse_failed_run(const struct probe *probe, int status, struct err *e)
{
    runner_show_output(probe->runner);
    if (status == RUN_TIMED_OUT)
        return err_set(e, -ETIMEDOUT,
                       "run %zu altered nothing and did not end in time; see --timeout",
                       probe->runs);
    return err_set(e, -EIO, "run %zu altered nothing, and the command exited with %d", probe->runs,
                   status);
}

/* `replacements` is NULL in an honest run. The state is searched for `tokens`. */
static int observe(struct probe *probe, json_t *replacements, json_t *tokens,
                   struct observation *seen, struct err *e)
{
    probe->runs++;
    if ((seen->status = runner_run(probe->runner, replacements, &seen->answers, e)) < 0)
        return seen->status;
    if (seen->status && !replacements)
        return refuse_failed_run(probe, seen->status, e);
    seen->probe = probe;
    seen->sought.names = json_incref(tokens);
    if (scan_begin(&seen->scan, &seen->sought, e) < 0)
        return err_code(e);
    seen->reader = (struct state_reader){take_value, seen, .max_unpacked = probe->max_unpacked};
    state_ignore(&seen->reader, call_value(probe->call, "marks"));
    state_ignore(&seen->reader, call_value(probe->call, "ledger"));
    state_ignore_fd(&seen->reader, STDOUT_FILENO);
    state_ignore_fd(&seen->reader, STDERR_FILENO);
    const char *place;
    for (size_t i = 0; (place = state_place_at(probe->call, i)); i++) {
        /* A place that only an alteration makes unreadable has changed, like any other. */
        if (state_read(&seen->reader, place, e) < 0 && !replacements)
            return err_code(e);
    }
    return seen->scan.failed || seen->reader.failed ? err_no_memory(e) : 0;
}

/* Keeps the first text for each key. */
static void put_text(struct probe *probe, json_t **map, const char *key, const char *text)
{
    if (!*map)
        *map = json_object();
    if (!json_object_get(*map, key))
        probe->failed |= json_object_set_new_nocheck(*map, key, json_string(text)) < 0;
}

static void put_place(struct probe *probe, json_t **map, const char *place, const char *text)
{
    AUTO_BUF struct buf name = {0};
    places_generalise(&probe->places, place, &name);
    put_text(probe, map, buf_text(&name), text);
}

/* With `text` NULL, each place gets the form in which the token was stored. */
static void put_sightings(struct probe *probe, json_t **map, const struct scan *scan,
                          const char *text)
{
    for (const struct scanned_field *f = scan->fields; f < scan->fields + scan->count; f++) {
        for (const struct sighting *s = f->stored; s < f->stored + f->stored_count; s++)
            put_place(probe, map, s->place, text ? text : s->form);
    }
}

static int compare_with_reference(struct probe *probe, struct reading *reading,
                                  struct features *changed, struct features *added, struct err *e)
{
    if (reading_settle(reading, &probe->places, e) < 0)
        return err_code(e);
    const struct features *now = &reading->features;
    features_select(&probe->reference, now, false, changed);
    for (const struct feature *f = features_at(now, 0); f < features_at(now, features_count(now));
         f++) {
        const struct feature *before = features_find(&probe->reference, f);
        if (before ? before->count != f->count : feature_kind(f) == FEATURE_VALUES)
            features_add(changed, *f);
        else if (!before && features_count(added) < PROBE_MAX_NEW_FEATURES)
            features_add(added, *f);
        else if (!before)
            places_at(&probe->places, f->place)->is_partial = true;
    }
    features_sort(changed);
    features_remove(changed, &probe->noise);
    features_remove(added, &probe->noise);
    return changed->items.failed || added->items.failed ? err_no_memory(e) : 0;
}

static void learn_noise(struct probe *probe, const struct features *noise)
{
    struct trial *trial;
    for (size_t i = 0; features_count(noise) && (trial = probe_trial_at(probe, i)); i++) {
        features_remove(&trial->changed, noise);
        features_remove(&trial->added, noise);
        features_remove(&trial->proven, noise);
        probe->failed |= trial->changed.items.failed || trial->added.items.failed;
    }
    for (size_t i = 0; i < features_count(noise); i++) {
        const struct feature *f = features_at(noise, i);
        places_at(&probe->places, f->place)->size_varies |= feature_kind(f) == FEATURE_SIZE;
    }
    features_merge(&probe->noise, noise);
    probe->failed |= probe->noise.items.failed;
}

/* These features were the same in the first two runs, so their places may hide more such noise. */
static void learn_rare_noise(struct probe *probe, const struct features *noise)
{
    for (size_t i = 0; probe->runs > 2 && i < features_count(noise); i++)
        places_at(&probe->places, features_at(noise, i)->place)->has_rare_noise = true;
    learn_noise(probe, noise);
}

static void merge_reasons(struct probe *probe, json_t **into, json_t *reasons)
{
    const char *name;
    json_t *why;
    json_object_foreach (reasons, name, why)
        put_text(probe, into, name, json_string_value(why));
}

/* An honest run shows the gaps. Those of an altered one may be the alteration's doing. */
static void note_gaps(struct probe *probe, const struct observation *seen)
{
    merge_reasons(probe, &probe->unmarked.untraced, seen->answers.untraced);
    merge_reasons(probe, &probe->unmarked.refusals, seen->answers.refusals);
    merge_reasons(probe, &probe->unmarked.route_words, seen->answers.route_words);
    size_t i;
    json_t *item;
    json_array_foreach (seen->reader.unread, i, item)
        put_place(probe, &probe->unread, json_text(item, "place"), json_text(item, "why"));
    if (seen->reader.unread_count > json_array_size(seen->reader.unread))
        put_text(probe, &probe->unread, "more places", "too many to list");
    put_sightings(probe, &probe->unread, &seen->scan,
                  "it keeps values from earlier runs, so the command does not reset it");
}

static void note_unsteady(struct probe *probe, json_t *reported, const json_t *elsewhere)
{
    const char *name;
    json_t *values;
    json_object_foreach (reported, name, values) {
        if (!json_object_get(elsewhere, name))
            put_text(probe, &probe->unmarked.untraced, name, "it is not in every honest run");
    }
}

static int learn_from_honest_run(struct probe *probe, struct observation *seen, struct err *e)
{
    AUTO_FEATURES struct features changed = {0}, added = {0};
    if (compare_with_reference(probe, &seen->reading, &changed, &added, e) < 0)
        return err_code(e);
    learn_rare_noise(probe, &changed);
    learn_noise(probe, &added);
    note_gaps(probe, seen);
    json_t *first = probe->first_answers.reported, *now = seen->answers.reported;
    note_unsteady(probe, first, now);
    note_unsteady(probe, now, first);
    for (struct probed_field *f = probe->fields; f < probe->fields + probe->count; f++)
        f->varies |= !json_equal(json_object_get(first, f->name), json_object_get(now, f->name));
    probe->last_honest_run = probe->runs;
    return probe->failed ? err_no_memory(e) : 0;
}

int probe_run_honestly(struct probe *probe, struct err *e)
{
    AUTO_JSON json_t *tokens = json_object();
    struct trial *trial;
    for (size_t i = 0; (trial = probe_trial_at(probe, i)); i++) {
        if (trial->runs && trial->tokens)
            json_object_update(tokens, trial->tokens);
    }
    AUTO(observation_free) struct observation seen = {0};
    return observe(probe, NULL, tokens, &seen, e) < 0 ? err_code(e)
                                                      : learn_from_honest_run(probe, &seen, e);
}

static void learn_from_repeat(struct probe *probe, struct trial *trial,
                              const struct features *changed, const struct features *added)
{
    AUTO_FEATURES struct features unsteady = {0}, random = {0};
    features_select(&trial->changed, changed, false, &unsteady);
    features_select(changed, &trial->changed, false, &unsteady);
    features_select(&trial->added, added, false, &random);
    features_sort(&unsteady);
    learn_rare_noise(probe, &unsteady);
    learn_noise(probe, &random);
}

int probe_run_trial(struct probe *probe, struct trial *trial, struct err *e)
{
    AUTO(observation_free) struct observation seen = {0};
    AUTO_FEATURES struct features changed = {0}, added = {0};
    if (observe(probe, trial->replacements, trial->tokens, &seen, e) < 0 ||
        compare_with_reference(probe, &seen.reading, &changed, &added, e) < 0)
        return err_code(e);
    put_sightings(probe, &trial->copies, &seen.scan, NULL);
    trial->last_run = probe->runs;
    if (trial->runs++ == 0) {
        trial->first_run = probe->runs;
        trial->status = seen.status;
        trial->refused_with = seen.answers.refused_with;
        const char *name = json_object_iter_key(json_object_iter(trial->replacements));
        trial->is_absent = !json_object_get(seen.answers.reported, name);
        features_merge(&trial->changed, &changed);
        features_merge(&trial->added, &added);
    } else if (seen.status == trial->status && seen.answers.refused_with == trial->refused_with) {
        learn_from_repeat(probe, trial, &changed, &added);
    } else { /* One run failed by accident, and all that it lacks would pass for noise. */
        trial->is_erratic = true;
    }
    return probe->failed ? err_no_memory(e) : 0;
}

/* All of its changes must come again, and one of them must be no other trial's. */
static bool is_reproduced(const struct trial *trial, const struct features *expected,
                          const struct features *changed)
{
    bool has_own = false;
    for (size_t i = 0; i < features_count(&trial->changed); i++) {
        const struct feature *f = features_at(&trial->changed, i);
        const struct feature *sharers = features_find(expected, f);
        if (!features_find(changed, f))
            return false;
        has_own |= sharers && sharers->count == 1;
    }
    return has_own;
}

int probe_repeat_group(struct probe *probe, struct err *e)
{
    AUTO_JSON json_t *replacements = json_object();
    AUTO_FEATURES struct features expected = {0}, changed = {0}, added = {0};
    struct trial *members[PROBE_MAX_FIELDS * ALTERATIONS];
    size_t count = 0;
    for (size_t i = 0; i < probe->count * ALTERATIONS; i++) {
        if (!trial_can_be_grouped(probe, &probe->fields[i / ALTERATIONS], (int)(i % ALTERATIONS)))
            continue;
        struct trial *trial = members[count++] = probe_trial_at(probe, i);
        probe->failed |= json_object_update(replacements, trial->replacements) < 0;
        features_tally(&expected, &trial->changed);
    }
    features_sort(&expected);
    AUTO(observation_free) struct observation seen = {0};
    if (observe(probe, replacements, NULL, &seen, e) < 0 ||
        compare_with_reference(probe, &seen.reading, &changed, &added, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < count; i++) {
        members[i]->is_ungroupable = seen.status || seen.answers.refused_with ||
                                     !is_reproduced(members[i], &expected, &changed);
        members[i]->group_runs += !members[i]->is_ungroupable;
    }
    return probe->failed ? err_no_memory(e) : 0;
}

int probe_begin(struct probe *probe, struct err *e)
{
    AUTO(observation_free) struct observation first = {0}, second = {0};
    if (observe(probe, NULL, NULL, &first, e) < 0)
        return err_code(e);
    if (!first.answers.reported && !first.answers.untraced)
        return err_set(e, -ENODATA,
                       "no report passed through `audit mark --marks %s` in the first run",
                       probe->runner->marks_path);
    /* A time in a file's name must differ between these two runs, to be known for what it is. */
    clock_sleep_ms(SECOND_MS + 10 - clock_wall_ms() % SECOND_MS);
    if (observe(probe, NULL, NULL, &second, e) < 0)
        return err_code(e);
    if (places_learn_words(&probe->places, &first.reading, &second.reading, e) < 0 ||
        reading_settle(&first.reading, &probe->places, e) < 0)
        return err_code(e);
    note_gaps(probe, &first);
    probe->reference = first.reading.features;
    first.reading.features = (struct features){0};
    probe->first_answers = first.answers;
    first.answers = (struct marks){0};
    if (probe_list_fields(probe, second.answers.reported, e) < 0)
        return err_code(e);
    return learn_from_honest_run(probe, &second, e);
}
