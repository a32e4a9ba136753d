/* paths.h: the paths by which a request names part of a disk. */
#pragma once

#include <stdbool.h>

#include "base/exclusions.h"
#include "base/json.h"

/*
 * Refuses all but an absolute path in its one plain spelling: no "." or ".." part, and no doubled
 * or final slash. So comparing two as text compares the places. `field` names it in the message.
 */
int path_check(const char *path, const char *field, struct err *e);

#define FIELD_EXCLUDE                                                                              \
    {                                                                                              \
        "exclude", FIELD_TEXT_LIST, .max = EXCLUSIONS_MAX                                          \
    }
/* Refuses all but a list of patterns for base/exclusions.h, or NULL. */
int patterns_check(const json_t *patterns, struct err *e);

/* Whether one is the other, or lies beneath it. Neither is "/". */
bool paths_overlap(const char *a, const char *b);
