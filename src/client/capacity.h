/* capacity.h: --wait-for-capacity, which repeats a start that was refused for lack of room. */
#pragma once

#include "client/client.h"
#include "command/progress.h"

#define FLAG_WAIT_FOR_CAPACITY                                                                     \
    FLAG("wait-for-capacity", .help = "if the host or a quota is full, wait for room")

/* The state of one call's retries. Set `call`, and `progress` if a bar is showing. */
struct capacity_wait {
    const struct call *call;
    struct progress *progress;
    int64_t pause_ms;
};

/*
 * Returns true, after a pause, if the client's last call should be made again. `result` is that
 * call's result. The program's first wait prints its cause, and a caught signal ends all waiting.
 */
bool capacity_await(struct capacity_wait *wait, const struct client *client, int result);
