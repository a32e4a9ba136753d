/* file_report.h: writes the records of guest/file_wire.h to standard output. */
#pragma once

#include "base/account.h"
#include "guest/file_wire.h"

/* Says that the built-in has started, and writes the first record. */
void report_begin(const struct account *user);
/* From now on a link is described itself, and no account's name is looked up. */
void report_bare_details(void);
/* These two return 1, or 0 with errno set if there is nothing at `path`, and then write nothing. */
int report_own(const char *path);
int report_entry(const char *path, unsigned depth);
/* `path` is NULL for a change without details. One whose file has gone is written without them. */
void report_change(enum file_change change, const char *name, const char *path);
void report_mark(void);
/* Records are gathered until this. It fails once the host has stopped reading. */
int report_flush(struct err *e);
