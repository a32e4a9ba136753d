/* Lists the fields that a probe alters, and makes their alterations. */
#include "audit/probe/probe.h"

/* Alters the last value of each kind. All members of a list then get the same replacement. */
static void prepare_trial(struct probe *probe, struct probed_field *field, int which,
                          const json_t *values)
{
    struct trial *trial = &field->trials[which];
    AUTO_JSON json_t *by_kind = json_array();
    for (int kind = 0; kind < VALUE_KIND_COUNT; kind++)
        json_array_append_new(by_kind, json_null());
    bool has_any = false;
    for (size_t i = json_array_size(values); i-- > 0;) {
        const json_t *pair = json_array_get(values, i);
        enum value_kind kind = (enum value_kind)json_integer_value(json_array_get(pair, 0));
        struct mark mark = {0};
        if ((kind == VALUE_ROUTE_WORD) == field->is_route_word &&
            json_is_null(json_array_get(by_kind, kind)) &&
            alter_value(json_string_value(json_array_get(pair, 1)), kind, which,
                        json_array_size(values) > 1 || field->varies, &mark)) {
            has_any = true;
            json_t *text = json_string_lossy(buf_text(&mark.text), mark.text.length);
            probe->failed |= json_array_set_new(by_kind, kind, text) < 0 || mark.text.failed;
            if (*mark.token && !trial->tokens)
                trial->tokens = json_object();
            if (*mark.token)
                probe->failed |=
                    json_object_set_new(trial->tokens, mark.token, json_string(field->name)) < 0;
        }
        buf_free(&mark.text);
    }
    if (has_any)
        probe->failed |= !(trial->replacements = json_pack("{sO}", field->name, by_kind));
}

int probe_list_fields(struct probe *probe, const json_t *second, struct err *e)
{
    json_t *reported = probe->first_answers.reported, *values;
    if (!(probe->fields = calloc(2 * json_object_size(reported) + 1, sizeof *probe->fields)))
        return err_no_memory(e);
    const char *name;
    json_object_foreach (reported, name, values) {
        const json_t *again = json_object_get(second, name);
        /* One name may cover an id in one path and a word in another. */
        for (int is_route_word = 0; again && is_route_word < 2; is_route_word++) {
            struct probed_field *field = &probe->fields[probe->count];
            *field =
                (struct probed_field){name, is_route_word, .varies = !json_equal(values, again)};
            for (int which = 0; which < ALTERATIONS; which++)
                prepare_trial(probe, field, which, values);
            probe->count += field->trials[0].replacements != NULL;
        }
    }
    if (probe->count > PROBE_MAX_FIELDS)
        return err_set(e, -E2BIG,
                       "there are %zu fields, and a probe takes %d; choose some with "
                       "`audit mark --only`",
                       probe->count, PROBE_MAX_FIELDS);
    return 0;
}
