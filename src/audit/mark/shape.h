/* shape.h: makes a harmless value that looks like a given one and that nobody else would have. */
#pragma once

#include "base/buf.h"

#define TOKEN_SIZE 129

enum value_kind {
    VALUE_TEXT, /* also a number or a boolean in a format that has no types */
    VALUE_NUMBER,
    VALUE_BOOLEAN,
    VALUE_NULL,
    VALUE_EMPTY_LIST,
    VALUE_EMPTY_OBJECT,
    VALUE_ROUTE_WORD, /* text that may only say how to read the rest, such as a word of a path */
    VALUE_KIND_COUNT,
};

struct mark {
    struct buf text;        /* what replaces the value */
    char token[TOKEN_SIZE]; /* its random part, by which it is found again */
};

/*
 * Returns NULL, or why the value cannot carry a mark. With `is_number` the mark is a JSON number.
 * A number has few neighbours, so the caller checks that the token is new.
 */
const char *shape_mark(const char *value, bool is_number, struct mark *out);

uint64_t random_below(uint64_t bound);
