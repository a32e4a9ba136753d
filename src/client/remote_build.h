/*
 * remote_build.h: runs a build or a pull in the daemon, and shows its steps on standard error.
 *
 * Ending this program ends its request, and so cancels the build.
 */
#pragma once

#include "client/build_context.h"
#include "client/client.h"
#include "command/output.h"

extern const struct column project_image_columns[];

#define FLAG_REGISTRY_AUTH                                                                         \
    FLAG("registry-auth", "FILE", .help = "use the logins in a file such as Docker's config.json")

/* Sets "registries" from --registry-auth and from each --insecure-registry. */
int remote_build_read_registries(const struct call *call, json_t *options, struct err *e);
int remote_build_allow_insecure(json_t *options, const char *registry, struct err *e);

/* Both print the image that results. The first shows no steps if `is_quiet`. */
int remote_build_run(const struct call *call, struct client *client, struct build_body *body,
                     bool is_quiet, struct err *e);
int remote_pull_run(const struct call *call, struct client *client, const json_t *options,
                    struct err *e);
