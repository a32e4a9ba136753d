/*
 * stop.h: snapshots of a live session, and its end.
 *
 * The caller holds the sandbox's lock. Whatever the guest does, these finish by the runtime's
 * deadline plus the time to store the disk.
 */
#pragma once

#include "sandbox/live.h"

/* Saves its drives, makes a snapshot, and lets the session go on. It takes no processes. */
int live_snapshot(struct live_session *live, struct capture capture, struct snapshot_row *out,
                  struct err *e);
/* The same, without the snapshot. */
int live_save_drives(struct live_session *live, struct err *e);

/*
 * Ends the session, whatever else fails. With a `capture`, the root disk becomes a snapshot, or is
 * left unsaved if that fails; without one it is thrown away. Its drives are always saved. One that
 * fails is left unsaved too, which is logged and not returned.
 */
int live_stop(struct live_session *live, const char *reason, const struct capture *capture,
              struct snapshot_row *out, struct err *e);
/*
 * Stops the session as live_stop does, with an automatic snapshot if the sandbox is persistent or
 * this is a pause. It returns a drive's failure too.
 */
int live_stop_as_set(struct live_session *live, const char *reason, struct snapshot_row *out,
                     struct err *e);
