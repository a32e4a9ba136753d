/*
 * starters.h: the two ways to start a container's process 1, which give it the same isolation.
 *
 * Each returns the agent's pid, once that is the supervisor's child. What goes wrong is also
 * written to the supervisor's console.
 */
#pragma once

#include "base/clock.h"
#include "runtime/launcher/child.h"

#define BOOT_IMAGE_AGENT "/firsthand-agent"
#define CONTAINER_START_TIMEOUT_MS (2 * MINUTE_MS)

pid_t direct_start(const struct supervisor *s, int user_namespace, int channel, struct err *e);
/* `program` is the path of crun or runc. */
pid_t oci_start(const char *program, const struct supervisor *s, int user_namespace, int channel,
                struct err *e);
