/*
 * telemetry.h: the latest values that programs have published, by writing "name value" lines to a
 * pipe. They stay in the guest until the host asks.
 */
#pragma once

#include <poll.h>

#include "base/buf.h"

enum { TELEMETRY_NAMES = 64, TELEMETRY_NAME_SIZE = 65, TELEMETRY_VALUE_SIZE = 129 };

struct telemetry {
    int fd;
    int64_t resting_until;
    char line[TELEMETRY_NAME_SIZE + TELEMETRY_VALUE_SIZE];
    size_t line_length;
    struct telemetry_value {
        char name[TELEMETRY_NAME_SIZE], value[TELEMETRY_VALUE_SIZE];
    } readings[TELEMETRY_NAMES];
};

/* Without the pipe the sandbox still works, so this cannot fail. */
void telemetry_open(struct telemetry *telemetry);
/* Returns what to poll for, and may make `wake_at` earlier. */
struct pollfd telemetry_watch(const struct telemetry *telemetry, int64_t *wake_at);
void telemetry_collect(struct telemetry *telemetry);
void telemetry_report(struct telemetry *telemetry, struct buf *out);
