/*
 * process_restore.h: starts a session's machine from a snapshot's memory, where that fits.
 *
 * Trust: the signed record says what the memory needs, and the host says what it has.
 */
#pragma once

#include "sandbox/live.h"

struct process_restore {
    const struct source *snapshot; /* it has memory */
    const struct sandbox_settings *settings;
    bool declined;          /* the tenant has asked for the disk alone */
    bool disk_has_moved_on; /* the session inherits an unsaved disk that lies over the snapshot */
    /* These get the channel and what guest_restore needs. */
    int *channel_fd;
    struct buf *commands;
};

/*
 * Sets the row's `processes_restored`, with the machine left paused; or its `boot_reason`, with the
 * machine yet to be started. Damage to the memory is a refusal that names the snapshot.
 */
int process_restore_try(struct live_session *live, struct session_row *session,
                        const struct process_restore *restore, struct err *e);
/* Turns a later failure of such a start into what the tenant is told. */
int process_restore_explain(struct live_session *live, struct err *e);
