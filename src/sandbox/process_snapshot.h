/*
 * process_snapshot.h: snapshots that hold a VM's processes: its disk, its memory and its devices at
 * one instant. The caller holds the sandbox's lock.
 *
 * Trust: the guest is asked to flush and to freeze its processes. What it answers changes nothing
 * in the record, and a guest that does neither spoils only what is restored from its snapshot.
 */
#pragma once

#include "sandbox/live.h"

/* Refuses a session that cannot have one. Ask it before either of the others. */
int process_snapshot_check(struct live_session *live, struct err *e);
/* Makes the snapshot, and lets the session go on. */
int live_snapshot_processes(struct live_session *live, struct capture capture,
                            struct snapshot_row *out, struct err *e);
/* Makes the snapshot, and ends the session at that instant. If it fails, the session goes on. */
int live_pause(struct live_session *live, const char *reason, struct capture capture,
               struct snapshot_row *out, struct err *e);
