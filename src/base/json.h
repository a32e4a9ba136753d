/* json.h: jansson, with our rules for parsing and a few shorthands. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

#define AUTO_JSON AUTO(json_decrefp)

/* Parses any JSON value. Duplicate keys and NUL characters are errors, whose text says where. */
int json_parse(const void *bytes, size_t length, json_t **out, struct err *e);

#define JSON_MAX_DEPTH 32
#define JSON_MAX_VALUES 100000    /* counting keys */
#define JSON_MAX_CONTAINERS 10000 /* objects and lists */

/*
 * For a client's text, before json_parse: refuses it if it is past one of these limits. Parsed, the
 * three bytes `{},` take over 200. `cost` bounds what json_parse will allocate. It checks no
 * syntax.
 */
int json_check_size(const void *bytes, size_t length, size_t *cost, struct err *e);

/* Appends the value on one line, in ASCII. */
void json_append(struct buf *out, const json_t *value);

/* These return a member's value, or NULL, 0 or false if it is absent or of another type. */
const char *json_text(const json_t *object, const char *key);
int64_t json_int(const json_t *object, const char *key);
bool json_flag(const json_t *object, const char *key);

static inline const char *list_text(const json_t *list, size_t index)
{
    return json_string_value(json_array_get(list, index));
}

/* Makes a string of any bytes, with U+FFFD for each that is not UTF-8. */
json_t *json_string_lossy(const char *bytes, size_t length);
