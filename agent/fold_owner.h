/*
 * fold_owner.h: chown to an id that a container lacks, as when root unpacks an archive from
 * Windows or from a company's directory. The file gets the id that an import would give it.
 */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>

/* `call` is chown, lchown, fchown or fchownat. */
bool fold_owner_is_needed(const struct seccomp_notif *call);
/* Makes the call for the process, if that may give files away. Returns 0 or a negative errno. */
long fold_owner(const struct seccomp_notif *call);
