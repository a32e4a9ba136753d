/*
 * covers.h: the mounts of a RUN instruction, for a guest that may not mount anything.
 *
 * What lies at a mount's target is moved aside, and comes back afterwards. A secret and a tmpfs lie
 * in memory, with a link at the target, so that their bytes never reach the disk.
 */
#pragma once

#include <sys/types.h>

#include "base/account.h"

/* Leaves nothing at `target`, and makes the directories above it. */
int cover_clear(const char *target, struct err *e);
int cover_with_link(const char *target, const char *path, struct err *e);
/* Puts the bytes of `fd` at the target. */
int cover_with_secret(const char *target, int fd, const struct account *owner, mode_t mode,
                      struct err *e);
int cover_with_memory(const char *target, struct err *e);
/* Undoes all of them, the last first. */
int covers_remove(struct err *e);
