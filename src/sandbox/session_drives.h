/*
 * session_drives.h: how a session comes to hold its drives.
 *
 * Trust: the transaction that admits the session decides who may write to a drive, and only the end
 *        of the session's row lets go of it. What the guest mounts or unmounts changes nothing.
 */
#pragma once

#include "catalog/source.h"

/* Refuses with REFUSED_DRIVE_NOT_FOUND unless the project has each drive. */
int mounts_check_drives(struct service *service, const char *project,
                        const struct mount_list *mounts, struct err *e);

/*
 * Gives the disk for the mount in that role, for the caller to write in the same transaction. It is
 * a new one, or the drive's unsaved disk. Refuses with REFUSED_DRIVE_ATTACHED.
 */
int session_drive_take(struct transaction *transaction, struct service *service,
                       const struct session_row *session, const struct drive_mount *mount,
                       size_t role, struct disk_row *out, struct err *e);

/* Opens what lies beneath a disk of the drive called `name`. */
int session_drive_open_parent(struct service *service, const struct disk_row *disk,
                              const char *name, struct source *out, struct err *e);
