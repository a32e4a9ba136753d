#include "mcp/schema.h"

#include <string.h>

/* NOLINTBEGIN(misc-no-recursion): the depth is that of our own tables. */
static json_t *property_json(const struct property *property)
{
    const struct field *field = &property->field;
    switch (field->type) {
    case FIELD_OBJECT:
        return schema_json(property->members);
    case FIELD_LIST:
        return json_pack("{ss so}", "type", "array", "items", schema_json(property->members));
    case FIELD_INTEGER:
        return json_pack("{ss so* so*}", "type", "integer", "minimum",
                         field->max ? json_integer(field->min) : NULL, "maximum",
                         field->max ? json_integer(field->max) : NULL);
    case FIELD_FLAG:
        return json_pack("{ss}", "type", "boolean");
    default:
        return json_pack("{ss}", "type", "string");
    }
}

json_t *schema_json(const struct property *properties)
{
    json_t *described = json_object(), *required = json_array();
    for (const struct property *at = properties; at->field.name; at++) {
        json_t *schema = property_json(at);
        if (at->description)
            json_object_set_new(schema, "description", json_string(at->description));
        json_object_set_new(described, at->field.name, schema);
        if (at->field.required)
            json_array_append_new(required, json_string(at->field.name));
    }
    return json_pack("{ss so so sb}", "type", "object", "properties", described, "required",
                     required, "additionalProperties", false);
}
/* NOLINTEND(misc-no-recursion) */

int schema_check(const struct property *properties, const json_t *arguments, struct err *e)
{
    struct field fields[SCHEMA_MAX_PROPERTIES + 1] = {{0}};
    for (size_t i = 0; i < SCHEMA_MAX_PROPERTIES && properties[i].field.name; i++) {
        fields[i] = properties[i].field;
        const json_t *value = json_object_get(arguments, fields[i].name);
        if (json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value))
            return err_bad_request(e, "`%s` holds a NUL", fields[i].name);
    }
    return fields_check(arguments, fields, NULL, e);
}
