/* domain.h: DNS names as text, and the patterns that policies match them with. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define DOMAIN_SIZE 254 /* room for the longest name and its NUL */
#define HTTPS_PORT 443

/* A valid name has labels of 1 to 63 letters, digits, '-' and '_', separated by dots. */
bool domain_is_valid(const char *name);
/* A pattern is a name in which any whole label may be "*". */
bool domain_pattern_is_valid(const char *pattern);
/*
 * Ignores case. A "*" stands for one label, and at the start for one or more. So "*.a.example"
 * matches the names below a.example, at any depth, but not itself.
 */
bool domain_matches(const char *pattern, const char *name);
/* Of two patterns that match a name, the one of greater weight spells out more of it. */
size_t domain_pattern_weight(const char *pattern);

/* Where a secret may go, written as "PATTERN", for HTTPS's own port, or as "PATTERN:PORT". */
struct endpoint {
    char pattern[DOMAIN_SIZE + 2];
    uint16_t port;
};

bool endpoint_parse(const char *text, struct endpoint *out);
bool endpoint_list_matches(const json_t *endpoints, const char *name, uint16_t port);
