/*
 * spares.h: machines that are prepared ahead of need. Each is handed out once and never comes back.
 *
 * Threads: safe to share.
 */
#pragma once

#include "runtime/link.h"

struct spares;

/* With a count of 0, every machine is prepared when it is asked for. */
int spares_start(const struct launcher_link *launcher, unsigned count, struct spares **out,
                 struct err *e);
void spares_stop(struct spares *spares);

/* Takes a spare if there is one, and else prepares a machine now. */
int spares_take(struct spares *spares, struct supervisor_link *out, struct err *e);
