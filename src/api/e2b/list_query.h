/* list_query.h: the filters of a list of sandboxes, as their query parameters spell them. */
#pragma once

#include "base/json.h"

/*
 * Reads `metadata`, once the query itself is decoded. It is pairs as in a query, whose keys and
 * values are each percent-encoded twice. Gives an object of strings.
 */
int e2b_parse_metadata(const char *text, json_t **out, struct err *e);
/* Reads an RFC 3339 time, and rounds it up to milliseconds. Returns false if it is malformed. */
bool e2b_parse_time(const char *text, int64_t *wall_ms);
