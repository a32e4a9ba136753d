/*
 * network_rules.h: E2B's `network.rules`, as request rules (net/request_rules.h).
 *
 * Trust: the headers' values are secrets. They go only into the rules that the core seals.
 */
#pragma once

#include "base/json.h"

/* `given` may be NULL. Gives a list of rules that have been checked, which may be empty. */
int e2b_read_rules(json_t *given, json_t **out, struct err *e);
/* Returns such rules in E2B's shape and without their values, or NULL if memory ran out. */
json_t *e2b_rules_json(const json_t *rules);
