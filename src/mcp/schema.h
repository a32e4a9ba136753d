/* schema.h: a tool's arguments and results, declared once for JSON Schema and for checking. */
#pragma once

#include "base/fields.h"

#define SCHEMA_MAX_PROPERTIES 12

/* A list of these ends with one that has no name. */
struct property {
    struct field field;
    const char *description;
    const struct property *members; /* of an object, or of each object in a list */
};

/* Returns the JSON Schema of an object with these properties and no others. */
json_t *schema_json(const struct property *properties);
/* Refuses arguments that do not fit, or that hold a NUL. Arguments have no members. */
int schema_check(const struct property *properties, const json_t *arguments, struct err *e);
