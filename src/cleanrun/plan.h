/* plan.h: a request for a clean run, checked. Only the plan is used, and only it is signed. */
#pragma once

#include "base/clock.h"
#include "base/units.h"
#include "guest/commands.h"
#include "sandbox/spec.h"

#define PLAN_MAX_COPIES 32
#define PLAN_MAX_INPUT MIB
/* For all of a run's copies together. Clients wait five minutes for a reply's headers. */
#define PLAN_COPY_TIME_MS (4 * MINUTE_MS)
#define PLAN_COPY_BYTES (4 * GIB)

struct copy {
    const char *snapshot, *path, *target;
};

struct run_plan {
    json_t *kept;                /* the members of the request that the texts below point into */
    struct sandbox_spec sandbox; /* its texts are needed only until the run has started */
    struct copy copies[PLAN_MAX_COPIES];
    size_t copy_count;
    struct command_spec command;
    struct buf input;
    bool as_base64;
};

static inline void plan_free(struct run_plan *plan)
{
    json_decref(TAKE(plan->kept));
    sandbox_spec_clear(&plan->sandbox);
    buf_free(&plan->input);
}
