/*
 * request_rules.h: what a policy has done to the HTTPS requests for a domain.
 *
 * A rule is {"domain", "match"} and one action:
 *   "headers": {name: value}                                      sets these on the request
 *   "forwardURL": URL                                             sends the request there instead
 *   "response": {"statusCode", "headers", "body", "contentType"}  answers it
 *
 * A rule with "headers" may also have these flags:
 *   "usesSecrets"    its values hold placeholders (project/placeholders.h), which the daemon fills
 *   "coversAllowed"  it acts even on a name that one of the allowed domains spells out more of
 *
 * Trust: the values of headers, and bodies, are secrets. No refusal quotes one.
 */
#pragma once

#include "base/json.h"
#include "net/domain.h"

#define REQUEST_RULES_MAX 256
#define REQUEST_RULES_MAX_BYTES (128 << 10) /* all of them, as JSON */
#define REQUEST_RULES_MAX_FORWARDS 16
#define RULE_MAX_HEADERS 32
#define RULE_MAX_HEADER_NAME 128
#define RULE_MAX_HEADER_VALUE 8192
#define RULE_MAX_BODY (64 << 10)
#define RULE_MAX_URL 2048

/* Anything wrong is a refusal that names the rule's domain. */
int request_rules_check(const json_t *rules, struct err *e);
/* Refuses a header that HTTP cannot carry, or that only the proxy may write. */
int request_header_check(const char *name, const char *value, struct err *e);

/*
 * Returns the rules without their secrets. Each has its "domain", and either "match" with
 * "headerNames" or "forwardURL", or "matchDimensions" with "statusCode". It keeps "usesSecrets".
 */
json_t *request_rules_describe(const json_t *rules);
/* Cuts such a description down to each rule's "domain" and "action", for other people's eyes. */
json_t *request_rules_outline(const json_t *described);

/* Splits a forwardURL into {"host", "port", "path"}. The path has no final slash. */
int forward_url_split(const char *url, json_t **out, struct err *e);
