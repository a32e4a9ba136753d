/*
 * place.h: replaces one path with a tree from an untrusted archive.
 *
 * The archive comes from a reader, whose kernel has parsed a disk of someone else's making. So
 * every rule is enforced here, on the receiving side:
 *
 *   - Each entry lies at or beneath the target, and is made without following a link.
 *   - A symbolic link must resolve inside the target, through any chain of other links.
 *   - No entry may be excluded. What the target already has at an excluded path stays, and no link
 *     may name that, since links inside it follow no rule.
 *   - Only permission bits are kept. Times are now, so that nothing built earlier looks current.
 */
#pragma once

#include "agent/user.h"
#include "base/exclusions.h"

/*
 * Takes `fd`. The archive's top entry is named ".". `target` is absolute and has no "." or ".."
 * part. Run it as root; all that it makes belongs to `owner`. A failure leaves a part behind.
 */
int place_archive(int fd, const char *target, const struct account *owner,
                  const struct exclusions *exclusions, struct err *e);
