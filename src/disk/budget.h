/*
 * budget.h: how much more a project's disks may write, in memory that their servers share.
 *
 * A server spends before it writes. The daemon measures what the project really holds, about once a
 * second, and then allows what is left of each quota. Nothing is handed out to single servers, so
 * several cannot use the same room twice, and one that dies has nothing to give back.
 *
 * Trust: any of the project's servers can write anything here, and so hinder only their project.
 *        The daemon keeps no figure that it reads from a budget.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

/* The code for a spent allowance. EDQUOT is taken, since the host's filesystem may have quotas. */
#define OVER_QUOTA (-EXFULL)

static inline bool means_disk_is_full(int code)
{
    return code == -ENOSPC || code == -EDQUOT;
}

/* Only the difference of the two counts matters, so they may wrap. */
struct allowance {
    _Atomic uint64_t spent, allowed;
};

struct disk_budget {
    struct allowance overlays, store;
    _Atomic int64_t kept_for_snapshots; /* the part of `store` that storing ahead leaves */
    _Atomic uint64_t reviews;           /* how often the daemon has set the overlays' allowance */
};

static inline int64_t allowance_left(const struct allowance *allowance)
{
    return (int64_t)(allowance->allowed - allowance->spent);
}

static inline void allowance_refund(struct allowance *allowance, uint64_t bytes)
{
    allowance->spent -= bytes;
}

/* Returns false, with nothing spent, if that would overdraw by more than `overdraft`. */
static inline bool allowance_spend(struct allowance *allowance, uint64_t bytes, int64_t overdraft)
{
    uint64_t spent = atomic_fetch_add(&allowance->spent, bytes) + bytes;
    if ((int64_t)(allowance->allowed - spent) >= -overdraft)
        return true;
    allowance_refund(allowance, bytes);
    return false;
}

/* The daemon's handle on a budget. A new budget allows nothing. */
struct shared_budget {
    struct disk_budget *budget;
    int fd;
};

/* Takes `inherited_fd`, which is a budget that an earlier daemon made, or -1 for a new one. */
int shared_budget_open(int inherited_fd, struct shared_budget *out, struct err *e);
void shared_budget_close(struct shared_budget *shared);
