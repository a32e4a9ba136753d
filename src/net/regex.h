/*
 * regex.h: a tenant's regular expressions, on RE2, whose time is linear in the text's length.
 *
 * Each byte is one character, and "." matches any, so no text escapes a pattern by its encoding.
 *
 * Threads: any number may match at once, but none while a pattern is added.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct regex_set;

/* Returns NULL if memory ran out. */
struct regex_set *regex_set_new(void);
void regex_set_free(struct regex_set *set);

/* Returns NULL, or what is wrong with the pattern. That text lasts as long as the set. */
const char *regex_set_add(struct regex_set *set, const char *pattern, bool ignores_case);
/* Whether a pattern that was added matches anywhere in the text. */
bool regex_set_matches(const struct regex_set *set, const char *pattern, bool ignores_case,
                       const char *text);

#ifdef __cplusplus
}
#endif
