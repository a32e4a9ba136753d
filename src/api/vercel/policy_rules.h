/* policy_rules.h: Vercel's forms of a policy's rules, to and from those of net/request_rules.h. */
#pragma once

#include "base/json.h"

/* Appends the rules that an entry of the `allow` map has for its domain. */
int vercel_read_domain_rules(const char *domain, const json_t *given, json_t *rules, struct err *e);
/* Appends the `injectionRules` and `forwardRules` of a policy in the form of a response. */
int vercel_read_listed_rules(const json_t *policy, json_t *rules, struct err *e);

/* Adds each described rule to the policy's list for its kind. False if memory ran out. */
bool vercel_show_rules(const json_t *described, json_t *policy);
