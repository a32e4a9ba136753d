/* create_request.h: the body of a create, as a spec. */
#pragma once

#include "api/e2b/templates.h"

/* The limits of `pausedRetentionSeconds`. */
#define E2B_RETENTION_FIELD(name)                                                                  \
    {                                                                                              \
        name, FIELD_INTEGER, 1, MAX_SNAPSHOT_LIFETIME / SECOND_MS, .nullable = true                \
    }

/* It starts as zeros. */
struct e2b_create {
    struct sandbox_spec spec;
    struct e2b_template template;
    json_t *notes;
    int64_t timeout_ms;
    char id[ID_SIZE], name[ID_SIZE];
};

void e2b_create_clear(struct e2b_create *create);

int e2b_read_create(const struct request *request, int64_t default_timeout_ms,
                    struct e2b_create *out, struct err *e);
/*
 * Gives the spec the id in `create->id`, its name and its timeout, and the variables that say which
 * sandbox it is, on top of `env`.
 */
int e2b_create_identify(struct e2b_create *create, json_t *env, struct err *e);
