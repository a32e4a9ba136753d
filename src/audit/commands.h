/*
 * commands.h: the declarations of the audit's commands, and what `audit self` shares with them.
 *
 * This is the only part of the audit that is in `firsthand`, which needs it for help, the manual
 * and completion. Running one of these commands replaces the process with firsthand-audit, so the
 * daemon's program holds none of the audit's parsers.
 */
#pragma once

#include "base/buf.h"
#include "command/command.h"

#define AUDIT_PROGRAM "firsthand-audit"

/* Returns the position in `formats` of the one that --format or --json names, or else 0. */
int audit_pick_format(const struct call *call, const char *const *formats, struct err *e);

/* Writes `text` to standard output, and returns `status` if that works. */
int audit_print(const struct buf *text, int status, struct err *e);
