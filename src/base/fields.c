#include "base/fields.h"

#include <inttypes.h>

#include "base/spelling.h"
#include "base/text.h"

static const struct {
    const char *expected, *unit;
} wording[] = {
    [FIELD_TEXT] = {"a string", " bytes long"},
    [FIELD_INTEGER] = {"a whole number", ""},
    [FIELD_FLAG] = {"true or false", ""},
    [FIELD_OBJECT] = {"an object", ""},
    [FIELD_LIST] = {"a list", " items long"},
    [FIELD_TEXT_LIST] = {"a list of strings", " items long"},
    [FIELD_TEXT_MAP] = {"an object of strings", " entries"},
};

static bool holds_only_strings(json_t *container)
{
    size_t index;
    const char *key;
    json_t *item;
    json_array_foreach (container, index, item) {
        if (!json_is_string(item))
            return false;
    }
    json_object_foreach (container, key, item) {
        if (!json_is_string(item))
            return false;
    }
    return true;
}

/* Returns false for a value of another type. `measure` is what the field's bounds apply to. */
static bool measure_value(json_t *value, enum field_type type, int64_t *measure)
{
    switch (type) {
    case FIELD_TEXT:
        *measure = (int64_t)json_string_length(value);
        return json_is_string(value);
    case FIELD_INTEGER:
        *measure = json_integer_value(value);
        return json_is_integer(value);
    case FIELD_FLAG:
        return json_is_boolean(value);
    case FIELD_OBJECT:
        return json_is_object(value);
    case FIELD_LIST:
    case FIELD_TEXT_LIST:
        *measure = (int64_t)json_array_size(value);
        return json_is_array(value) && (type == FIELD_LIST || holds_only_strings(value));
    case FIELD_TEXT_MAP:
        *measure = (int64_t)json_object_size(value);
        return json_is_object(value) && holds_only_strings(value);
    }
    return false;
}

static int check_value(json_t *value, const struct field *field, const char *prefix, struct err *e)
{
    int64_t measure = 0;
    if (!value)
        return field->required ? err_bad_request(e, "`%s%s` is required", prefix, field->name) : 0;
    if (json_is_null(value) && field->nullable)
        return 0;
    if (!measure_value(value, field->type, &measure))
        return err_bad_request(e, "`%s%s` must be %s", prefix, field->name,
                               wording[field->type].expected);
    if (measure < field->min || measure > field->max)
        return err_bad_request(e, "`%s%s` must be %" PRId64 " to %" PRId64 "%s, not %" PRId64,
                               prefix, field->name, field->min, field->max,
                               wording[field->type].unit, measure);
    return 0;
}

static int check_key(const char *key, const struct field *fields, const char *prefix, struct err *e)
{
    struct nearest nearest = {0};
    if (text_after(key, "__"))
        return 0;
    for (const struct field *field = fields; field->name; field++) {
        if (text_equal(key, field->name))
            return 0;
        nearest_offer(&nearest, key, field->name);
    }
    if (nearest.word && nearest.distance <= 2)
        return err_bad_request(e, "unknown field `%s%.64s`; did you mean `%s`?", prefix, key,
                               nearest.word);
    return err_bad_request(e, "unknown field `%s%.64s`", prefix, key);
}

int fields_check(const json_t *object, const struct field *fields, const char *within,
                 struct err *e)
{
    char prefix[64] = "";
    if (!json_is_object(object))
        return err_bad_request(e, "`%s` must be an object", within ? within : "the body");
    if (within)
        TEXT_FORMAT(prefix, "%s.", within);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        if (check_key(key, fields, prefix, e) < 0)
            return err_code(e);
    }
    for (const struct field *field = fields; field->name; field++) {
        if (check_value(json_object_get(object, field->name), field, prefix, e) < 0)
            return err_code(e);
    }
    return 0;
}
