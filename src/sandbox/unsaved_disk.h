/*
 * unsaved_disk.h: the disk that an ended session leaves after a crash or a failed snapshot.
 *
 * A root disk stays until it becomes a snapshot, the sandbox resumes on it, or the sandbox is
 * deleted. A drive's stays until it becomes the drive's state, a session on this host mounts the
 * drive to write, or the drive is deleted. The caller of these functions holds the sandbox's lock.
 */
#pragma once

#include "catalog/working_disk.h"

/* Makes a snapshot of the session's unsaved root disk on this host, and then removes the disk. */
int unsaved_disk_save(struct service *service, const struct session_row *session,
                      struct capture capture, struct snapshot_row *out, struct err *e);
/*
 * Makes an automatic snapshot if the session has such a disk, and returns 1; otherwise 0. Sets
 * `admitted` if it has one, whether or not the snapshot then fails.
 */
int unsaved_disk_save_any(struct service *service, const struct session_row *session,
                          bool *admitted, struct err *e);
/* Saves each drive that the session has left unsaved on this host. Returns how many there were. */
int unsaved_drives_save(struct service *service, const struct session_row *session, struct err *e);
/* Gives up each of the session's unsaved disks on this host whose overlays are gone. */
int unsaved_disks_drop_lost(struct service *service, const char *session_id, struct err *e);
