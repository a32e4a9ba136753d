/* run.h: the functions in firsthand-audit that run its commands. */
#pragma once

#include "audit/commands.h"

int audit_check(const struct call *call, struct err *e);
int audit_init(const struct call *call, struct err *e);
int audit_questions(const struct call *call, struct err *e);
int audit_mark(const struct call *call, struct err *e);
int audit_probe(const struct call *call, struct err *e);
int audit_scan(const struct call *call, struct err *e);
