/* boot.h: the machine's side of a start: check the source, serve the disk, reach the agent. */
#pragma once

#include "sandbox/live.h"

/*
 * Fills in the live session's parts, and the row's `cwd` and what it says of processes. live_remove
 * frees the parts, on failure too. `rows` has the root and then one for each mount. `image_config`
 * is NULL for the settings of the base image. With `from_disk` no processes are restored.
 */
int boot_session(struct live_session *live, struct session_row *session,
                 const struct disk_row *rows, const struct sandbox_settings *settings,
                 const json_t *image_config, bool from_disk, struct err *e);
