/*
 * fields.h: checks a JSON object that a client sent against a table of its fields.
 *
 * Every failure is a refusal that names the field and says what was expected.
 */
#pragma once

#include "base/json.h"

enum field_type {
    FIELD_TEXT,    /* min and max bound its length in bytes */
    FIELD_INTEGER, /* ... its value */
    FIELD_FLAG,
    FIELD_OBJECT,
    FIELD_LIST,      /* ... its length */
    FIELD_TEXT_LIST, /* ... its length */
    FIELD_TEXT_MAP,  /* ... its size */
};

struct field {
    const char *name;
    enum field_type type;
    int64_t min, max;
    bool required;
    bool nullable;
};

/*
 * `fields` ends with an entry that has no name. Unknown keys are refused, except those that start
 * with "__". `within` names the object in messages, or is NULL for a whole body.
 */
int fields_check(const json_t *object, const struct field *fields, const char *within,
                 struct err *e);

#define err_bad_request(e, ...) err_refuse(e, -EINVAL, REFUSED_BAD_REQUEST, __VA_ARGS__)
#define err_not_found(e, ...) err_refuse(e, -ENOENT, REFUSED_NOT_FOUND, __VA_ARGS__)
