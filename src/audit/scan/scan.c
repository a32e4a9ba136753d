/* Keeps what a scan has seen of each field. */
#include "audit/scan/scan.h"

#include <string.h>

#include "base/text.h"

int scan_begin(struct scan *scan, const struct marks *marks, struct err *e)
{
    *scan = (struct scan){.marks = marks, .matcher = matcher_new()};
    AUTO_JSON json_t *positions = json_object();
    const char *token;
    json_t *name;
    json_object_foreach (marks->names, token, name) {
        json_int_t next = (json_int_t)json_object_size(positions);
        if (!json_object_get(positions, json_string_value(name)) &&
            json_object_set_new(positions, json_string_value(name), json_integer(next)) < 0)
            return err_no_memory(e);
    }
    scan->fields = calloc(json_object_size(positions) + 1, sizeof *scan->fields);
    if (!scan->fields || !scan->matcher)
        return err_no_memory(e);
    scan->count = json_object_size(positions);
    json_object_foreach (marks->names, token, name) {
        size_t position = (size_t)json_int(positions, json_string_value(name));
        scan->fields[position].name = json_string_value(name);
        if (matcher_add(scan->matcher, token, position, e) < 0)
            return err_code(e);
    }
    return matcher_prepare(scan->matcher, e);
}

void scan_free(struct scan *scan)
{
    for (struct scanned_field *f = scan->fields; f && f < scan->fields + scan->count; f++) {
        for (size_t i = 0; i < f->stored_count; i++) {
            free(f->stored[i].place);
            free(f->stored[i].source);
        }
    }
    free(scan->fields);
    matcher_free(scan->matcher);
}

struct match_context {
    struct scan *scan;
    const struct state_place *place;
    enum action action;
};

static const char *form_of(const struct match *match, const struct state_place *place)
{
    static const char *const forms[] = {"as it is", "in hex", "URL-encoded", "in base64"};
    if (place->kind == STATE_NAME)
        return place->source ? "in a key's name" : "in a file's name";
    return match->is_raw && match->encoding == ENCODING_PLAIN ? "as raw bytes"
                                                              : forms[match->encoding];
}

static void note_stored(void *context, const struct match *match)
{
    const struct match_context *found = context;
    const struct state_place *place = found->place;
    struct scanned_field *field = &found->scan->fields[match->owner];
    field->is_certain |= !match->is_short;
    for (size_t i = 0; i < field->stored_count; i++) {
        const char *rest = text_after(field->stored[i].place, place->name);
        if (rest && (!*rest || (*rest == '!' && place->kind == STATE_PACKED)))
            return;
    }
    if (field->stored_count == SCAN_MAX_PLACES) {
        field->stored_in_more = true;
        return;
    }
    struct sighting *sighting = &field->stored[field->stored_count++];
    *sighting = (struct sighting){strdup(place->name), place->source ? strdup(place->source) : NULL,
                                  form_of(match, place)};
    found->scan->failed |= !sighting->place;
}

_Static_assert(STATE_CONTEXT >= MATCHER_CONTEXT, "a match may need all of its context");

void scan_value(void *context, const struct state_place *place, const struct state_part *part)
{
    struct match_context found = {.scan = context, .place = place};
    if (place->kind == STATE_ATTRIBUTES)
        return;
    found.scan->bytes += part->to - part->from;
    matcher_scan(found.scan->matcher, part->bytes, part->length, part->from, part->to, note_stored,
                 &found);
}

static void note_action(void *context, const struct match *match)
{
    const struct match_context *found = context;
    struct scanned_field *field = &found->scan->fields[match->owner];
    field->is_certain |= !match->is_short;
    field->actions |= 1U << found->action;
}

void scan_action(struct scan *scan, enum action action, const void *bytes, size_t length)
{
    struct match_context found = {.scan = scan, .action = action};
    matcher_scan(scan->matcher, bytes, length, 0, length, note_action, &found);
}
