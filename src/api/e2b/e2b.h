/*
 * e2b.h: E2B's API. It has three surfaces, which its clients may all send to one address:
 *
 *   REST     sandboxes, templates, volumes and secrets, under a project's token
 *   envd     one sandbox's commands and files, under that sandbox's token
 *   traffic  requests for any other port of a sandbox
 *
 * E2B serves envd from inside the guest. Here the host serves it, so no token enters a guest.
 */
#pragma once

#include "api/placements.h"

/* List them in this order: the first that takes a request serves it. */
extern const struct api e2b_traffic_api, e2b_envd_api, e2b_volume_content_api, e2b_upload_api,
    e2b_api;

#define E2B_SANDBOX_PATH "/sandboxes/{name}"

/* Each file has a table of its own routes. */
extern const struct route e2b_create_routes[], e2b_sandbox_routes[], e2b_list_routes[],
    e2b_metrics_routes[], e2b_process_routes[], e2b_file_routes[], e2b_filesystem_routes[],
    e2b_watch_routes[];
extern const struct route e2b_secret_routes[], e2b_volume_routes[];
extern const struct route e2b_template_routes[], e2b_tag_routes[], e2b_build_routes[],
    e2b_upload_routes[], e2b_snapshot_routes[];
