/*
 * request_match.h: the part of a rule that says which requests it takes.
 *
 * A match is {"path": M, "method": [...], "queryString": [P], "headers": [P]}, and each part may be
 * missing. M has one of "exact", "startsWith" and "regex". P is {"key": M, "value": M}.
 */
#pragma once

#include "base/json.h"
#include "net/regex.h"

#define MATCH_MAX_ENTRIES 16 /* in each of the three lists */
#define MATCH_MAX_TEXT 1024

DEFINE_DROP(struct regex_set *, regex_set_free)

/* What a match looks at. A list of pairs is a name and a value at a time, each ended by a NUL. */
struct request_facts {
    const char *method, *path;
    const struct buf *query, *headers;
};

struct pair {
    const char *name, *value;
};

/* Moves to the next pair of such a list. Start from a zeroed one. */
bool pair_next(const struct buf *list, struct pair *pair);

enum decoding { DECODE_PATH, DECODE_FORM };

/* Appends the text as a match sees it: with its escapes but %00 decoded, and in a path no "//". */
void match_decode(struct buf *out, const char *text, size_t length, enum decoding decoding);

/* Refuses a malformed match, and adds its regular expressions to the set. NULL is a match too. */
int request_match_prepare(const json_t *match, struct regex_set *regexes, struct err *e);
bool request_match_holds(const json_t *match, const struct regex_set *regexes,
                         const struct request_facts *request);
