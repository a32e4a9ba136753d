/*
 * protocol_version.h: the versions of what our processes say to each other.
 *
 * A sandbox's processes outlive the daemon that started them, so a daemon may meet those of another
 * build. It takes a sandbox over only if each of these is its own. Raise one with any change to its
 * messages or to the memory that its two ends share.
 */
#pragma once

#include <stdint.h>

struct protocol_versions {
    uint32_t launcher; /* runtime/protocol.h */
    uint32_t disk;     /* disk/protocol.h and store/relay.h */
    uint32_t channel;  /* guest/wire.h and guest/command_table.h; memory snapshots have it too */
    uint32_t deposits; /* what a daemon leaves with a supervisor: sandbox/takeover.c */
};

enum { LAUNCHER_VERSION = 5, DISK_VERSION = 3, CHANNEL_VERSION = 3, DEPOSITS_VERSION = 3 };

#define PROTOCOL_VERSIONS                                                                          \
    ((struct protocol_versions){LAUNCHER_VERSION, DISK_VERSION, CHANNEL_VERSION, DEPOSITS_VERSION})
