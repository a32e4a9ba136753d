/* attributes.h: a file's owner, mode, time, extended attributes and ACLs, from an archive. */
#pragma once

#include <archive_entry.h>

#include "image/rootfs.h"

/* ACLs become the extended attributes in which Linux keeps them. `out` starts with none. */
int attributes_from_entry(struct archive_entry *entry, struct attributes *out, struct err *e);
