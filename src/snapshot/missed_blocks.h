/*
 * missed_blocks.h: the first blocks that a disk server has had to decode for itself, in memory that
 * it shares with the daemon.
 *
 * Trust: the server can write anything here. The daemon reads each block from the store itself.
 */
#pragma once

#include <stdatomic.h>

#include "snapshot/entry.h"

#define MAX_MISSED_BLOCKS 4096

struct missed_blocks {
    _Atomic uint32_t count; /* it goes on rising when the list is full */
    struct ref refs[MAX_MISSED_BLOCKS];
};
