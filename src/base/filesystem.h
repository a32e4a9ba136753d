/*
 * filesystem.h: how much of a mounted filesystem is in use, and when to trim it.
 *
 * The host trims a container's disks and the agent a VM's, by the same rule.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* ext4 counts what is still in the page cache too. Returns 0 if it cannot be told. */
int64_t filesystem_bytes_in_use(int root_fd);

/* Returns bytes written less bytes in use, which grows with every deletion, of old data or new. */
int64_t filesystem_waste(int root_fd, uint64_t bytes_written);

bool filesystem_trim_is_due(int64_t waste, int64_t waste_when_trimmed);

/* Returns whether it worked. If not, the next snapshot is larger than it need be, and no worse. */
bool filesystem_trim(int root_fd);
