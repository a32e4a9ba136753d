/* domain.h: DNS names as text, and the patterns that policies match them with. */
#pragma once

#include <stdbool.h>

#define DOMAIN_SIZE 254 /* room for the longest name and its NUL */

/* A valid name has labels of 1 to 63 letters, digits, '-' and '_', separated by dots. */
bool domain_is_valid(const char *name);
/* A pattern is a name, "*." followed by a name, or "*". */
bool domain_pattern_is_valid(const char *pattern);
/* Ignores case. "*.a.example" matches the names below a.example, at any depth, but not itself. */
bool domain_matches(const char *pattern, const char *name);
