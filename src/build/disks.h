/* disks.h: the disks that a build can begin with. Each checksum is that of a signed record. */
#pragma once

#include "build/state.h"

/* `snapshot` is "" for the image itself. */
int build_disk_open(struct build *build, const char *snapshot, const char *image,
                    struct build_disk *out, struct err *e);
/* Gives the empty filesystem that the host has formatted for the request's disk size. */
int build_disk_blank(struct build *build, struct build_disk *out, struct err *e);
