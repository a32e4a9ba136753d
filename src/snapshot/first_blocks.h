/*
 * first_blocks.h: the blocks that a disk's guest reads first, in memory that its server shares with
 * the daemon.
 *
 * Trust: the numbers are only hints, and any value will do. A server looks them up in its own tree.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define MAX_FIRST_BLOCKS 768

/* They are in the order of their first use. */
struct block_list {
    _Atomic uint32_t count;
    uint32_t blocks[MAX_FIRST_BLOCKS];
};

struct first_blocks {
    struct block_list expected; /* from an earlier start */
    struct block_list used;
};
