/* fork_batch.h: many forks of one sandbox, and a command in each if one is given. */
#pragma once

#include "client/client.h"

bool fork_batch_is_asked_for(const struct call *call);
/* Returns an exit status. `settings` is the request body for each fork. */
int fork_batch_run(const struct call *call, struct client *client, json_t *settings, struct err *e);
