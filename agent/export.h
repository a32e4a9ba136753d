/* export.h: writes the sources of a COPY --from as an archive, with owners and attributes. */
#pragma once

#include "base/err.h"

/*
 * `patterns` are absolute, may have wildcards, and end with NULL. A link that a pattern names is
 * followed. The archive goes to standard output, named as guest/build_tasks.h says.
 */
int export_sources(const char *const *patterns, struct err *e);
