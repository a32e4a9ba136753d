/* boot_run.h: the way back from /run, which is in memory, to the disk. */
#pragma once

#include "base/err.h"

/* Makes the disk's own /run like ours, so that what a build's command left there is in the image.
 */
int boot_keep_run(int bare_disk_fd, struct err *e);
