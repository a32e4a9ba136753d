/*
 * unsaved_disk.h: the overlays that an ended session leaves after a crash or a failed snapshot.
 *
 * They stay until they become a snapshot, the sandbox resumes on them, or it is deleted. Call these
 * at the sandbox's gate.
 */
#pragma once

#include "catalog/working_disk.h"

/* Makes a snapshot of the disk that an ended session has kept on this host, and lets the disk go.
 */
int kept_disk_save(struct service *service, struct session_row *session, struct capture capture,
                   struct snapshot_row *out, struct err *e);
int kept_disk_discard(struct service *service, struct session_row *session, struct err *e);
bool has_kept_disk_here(const struct service *service, const struct session_row *session);
