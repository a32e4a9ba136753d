/*
 * request_memory.h: caps the memory that one caller's requests hold.
 *
 * A request takes a share of a pool before it allocates. While the pool is full it waits, and TCP
 * slows its client down. Large shares leave a quarter of each pool to small ones, so that a client
 * can always stop the command that is not reading its input.
 *
 * Deadlock: a request takes its shares in the order of `enum memory_use`, and gives up a share
 *           before it waits for a larger one. Requests from other hosts have pools of their own,
 *           so two hosts that forward to each other do not wait for each other.
 */
#pragma once

#include <pthread.h>

#include "http/request.h"

enum memory_use {
    MEMORY_BODIES,
    MEMORY_PARSED,
    MEMORY_REPLIES,
    MEMORY_DISK_READS, /* exports and verifications, counted by number and not in bytes */
    MEMORY_USE_COUNT,
};

/* The memory that open requests hold. It starts as zeros. */
struct memory_pools {
    pthread_mutex_t lock;
    pthread_cond_t freed[MEMORY_USE_COUNT];
    size_t used[MEMORY_USE_COUNT];
};

#define MEMORY_POOL_BYTES (32u << 20)
/* Each reads ahead with threads of its own, by up to 128 MiB from an S3 store. */
#define MAX_DISK_READS 4

/* Makes the request's share `bytes`, waiting for room. Refuses with -EDQUOT after a time. */
int request_memory_reserve(struct request *request, enum memory_use use, size_t bytes,
                           struct err *e);
/* Makes it `bytes` without waiting, for memory that is already in use. 0 gives it up. */
void request_memory_set(struct request *request, enum memory_use use, size_t bytes);
