/*
 * carry.h: moves one path from a reader's disk into a sandbox.
 *
 * Trust: the reader's archive passes through as hearsay: counted, and never read. The receiving
 *        agent confines it (agent/place.h), before anything that was copied can run.
 */
#pragma once

#include "cleanrun/plan.h"

/* What is left for all of a run's copies. */
struct copy_budget {
    uint64_t bytes;
    int64_t deadline; /* on the steady clock */
};

/* Refuses with REFUSED_COPY_FAILED. */
int carry(struct guest *reader, const struct copy *copy, struct guest *sandbox,
          struct copy_budget *left, struct err *e);
