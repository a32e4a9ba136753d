/* fork_batch.h: many forks of one sandbox, and a command in each if one is given. */
#pragma once

#include "client/client.h"

bool fork_batch_is_asked_for(const struct call *call);
/* `settings` is the body of one fork. Returns an exit status. */
int fork_batch_run(const struct call *call, struct client *client, json_t *settings, struct err *e);
