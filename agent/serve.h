/*
 * serve.h: the agent's main loop: one thread that polls the channel and every job.
 *
 * The agent keeps no secret and is trusted with nothing: the host assumes that it was replaced.
 */
#pragma once

#include "base/err.h"

/* Takes the channel. Returns 0 once the host has closed it. */
int serve(int channel, struct err *e);
