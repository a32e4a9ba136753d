/* plan.h: a request for a clean run, checked. Only the plan is used, and only it is signed. */
#pragma once

#include "base/clock.h"
#include "base/units.h"
#include "guest/commands.h"
#include "sandbox/spec.h"

#define PLAN_MAX_COPIES 32
#define PLAN_MAX_OUTPUTS 32
#define PLAN_MAX_INPUT MIB
/*
 * These hold for all of a run's copies together, and again for its outputs. Clients wait five
 * minutes for a reply's headers.
 */
#define PLAN_COPY_TIME_MS (4 * MINUTE_MS)
#define PLAN_COPY_BYTES (4 * GIB)

struct copy {
    const char *snapshot, *path, *target;
    const json_t *exclude; /* a list of patterns, or NULL */
};

struct run_output {
    const char *path; /* absolute, or from the command's directory */
    const json_t *exclude;
};

struct run_plan {
    json_t *kept;                /* the members of the request that the texts below point into */
    struct sandbox_spec sandbox; /* its texts are needed only until the run has started */
    struct copy copies[PLAN_MAX_COPIES];
    size_t copy_count;
    struct run_output outputs[PLAN_MAX_OUTPUTS];
    size_t output_count;
    bool wants_digests;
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
