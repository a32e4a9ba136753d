/*
 * fuse_file.h: shows a volume on a FUSE connection, as the one file in its root: raw, and of a
 * fixed size.
 *
 * Trust:  every request is the guest's doing. It gets an errno back, and the log gets the cause.
 * Errors: damage is EIO. retry.h says which failures hold a request instead.
 */
#pragma once

#include "disk/server/flusher.h"
#include "disk/server/retry.h"

/* Takes the descriptor, and serves it on other threads for as long as the process lives. */
int fuse_file_serve(int fuse_fd, struct volume *volume, bool is_memory, struct flusher *flusher,
                    struct retry_policy *policy, struct err *e);
