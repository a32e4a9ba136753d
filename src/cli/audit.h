/* audit.h: what the audit commands share. */
#pragma once

#include "audit/ledger.h"
#include "command/command.h"

/* Returns the position in `formats` of the one that --format or --json names, or else 0. */
int audit_pick_format(const struct call *call, const char *const *formats, struct err *e);

/* Reads the ledger at `path`, where "-" is standard input. Free `out` even after a failure. */
int audit_load_ledger(const char *path, struct ledger *out, struct err *e);

/* Writes `text` to standard output, and returns `status` if that works. */
int audit_print(const struct buf *text, int status, struct err *e);
