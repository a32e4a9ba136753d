#include "base/filesystem.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "base/units.h"

#define TRIM_THRESHOLD ((int64_t)(4 * MIB))
#define SMALLEST_TRIM (64 * KIB) /* a snapshot's block */

int64_t filesystem_bytes_in_use(int root_fd)
{
    struct statvfs space = {0};
    fstatvfs(root_fd, &space);
    return (int64_t)((space.f_blocks - space.f_bfree) * space.f_frsize);
}

int64_t filesystem_waste(int root_fd, uint64_t bytes_written)
{
    return (int64_t)bytes_written - filesystem_bytes_in_use(root_fd);
}

bool filesystem_trim_is_due(int64_t waste, int64_t waste_when_trimmed)
{
    return waste - waste_when_trimmed >= TRIM_THRESHOLD;
}

bool filesystem_trim(int root_fd)
{
    struct fstrim_range everything = {.len = UINT64_MAX, .minlen = SMALLEST_TRIM};
    return ioctl(root_fd, FITRIM, &everything) == 0;
}
