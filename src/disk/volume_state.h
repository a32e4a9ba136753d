/* volume_state.h: what volume.c, which serves the guest, shares with volume_snapshot.c. */
#pragma once

#include "disk/overlay.h"
#include "disk/volume.h"
#include "snapshot/block_cache.h"

/* Locks are taken in the order in which they stand here. */
struct volume {
    struct volume_spec spec;
    struct content_source parent; /* only its name follows a settle; the root is the tree's */
    struct pack_reader *packs;
    struct tree *tree;
    struct block_cache *cache;

    pthread_mutex_t storing;
    struct pack_writer *pack_writer;
    bool has_stored_root; /* stored_root covers every closed overlay */
    struct tree_root stored_root;

    pthread_rwlock_t stack; /* shared for I/O; held alone to cut or settle */
    struct overlay *top;    /* those older than it are closed */
    atomic_bool is_cut;

    pthread_mutex_t changing;
    uint64_t grown; /* all that writes have added to the overlays */

    pthread_mutex_t syncing;
    struct overlay *retired; /* newest first */
};

static inline pthread_rwlock_t *stack_hold(struct volume *volume, bool alone)
{
    (alone ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&volume->stack);
    return &volume->stack;
}

static inline void stack_drop(pthread_rwlock_t **lock)
{
    pthread_rwlock_unlock(*lock);
}

#define STACK_HELD_(volume, alone)                                                                 \
    AUTO(stack_drop) __attribute__((unused)) pthread_rwlock_t *stack_ = stack_hold(volume, alone)
/* Each holds the stack until the end of the enclosing block. */
#define STACK_SHARED(volume) STACK_HELD_(volume, false)
#define STACK_ALONE(volume) STACK_HELD_(volume, true)

/* Replaces the pack writer by one that has written nothing, and that spends from the budget. */
int volume_begin_packs(struct volume *volume, struct pack_tag tag, struct err *e);

/* The callers of these hold the stack. */

/* Reads the disk as it is in `overlay`, which may be NULL, and all that lies beneath it. */
int volume_read_from(struct volume *volume, struct overlay *overlay, uint64_t offset, void *out,
                     size_t length, enum read_ahead ahead, struct err *e);
int volume_push_overlay(struct volume *volume, struct err *e);
void volume_update_gauge(struct volume *volume);
