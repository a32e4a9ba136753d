/*
 * saving.h: turns a live session's disks into a snapshot and into its drives' states.
 *
 * All are cut while all are frozen, so in a container they show the same instant. Each is then
 * committed by itself. The caller holds the sandbox's lock.
 */
#pragma once

#include "sandbox/live.h"

struct saving {
    struct live_session *live;
    disk_set wanted;
    disk_set pending; /* a disk leaves this set when it is saved, or when a step fails for it */
    disk_set saved;
    struct capture captures[SESSION_MAX_DISKS];
    /* The code is 0 if there was none. The drive's is the last one, and is fit for the tenant. */
    struct err root_failure, drive_failure;
};

/*
 * Wants each drive that the session writes to, and with a `capture` the root. One whose server has
 * failed is not pending.
 */
void saving_begin(struct saving *saving, struct live_session *live, const struct capture *capture);
/* Call it before a guest is asked to flush, so that storing can overlap that. */
void saving_expect_cut(const struct saving *saving);
void saving_cut(struct saving *saving);
void saving_commit_drives(struct saving *saving);
void saving_commit_root(struct saving *saving, struct snapshot_row *out);
