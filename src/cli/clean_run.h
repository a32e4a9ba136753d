/* clean_run.h: the form of `firsthand run` that takes paths from snapshots and gets a receipt. */
#pragma once

#include "command/command.h"

bool clean_run_is_asked_for(const struct call *call);
/* Returns the exit status that the guest reported, or a failure of ours. */
int clean_run(const struct call *call, struct err *e);
