/* vercel.h: Vercel's Sandbox API, with Firsthand's additions under the same paths. */
#pragma once

#include "api/placements.h"
#include "api/scopes.h"

extern const struct api vercel_api;

#define SANDBOX_PATH "/v2/sandboxes/{name}"
#define SESSION_PATH "/v2/sandboxes/sessions/{session}"
#define SNAPSHOT_PATH "/v2/sandboxes/snapshots/{snapshot}"

int vercel_authenticate(struct request *request, enum access access, struct err *e);
void vercel_describe_error(const struct err *failure, struct api_error *out);
/* Refuses a `projectId` or `teamId` that is not the token's. */
int vercel_check_scope(const struct request *request, struct err *e);

struct list_query;
/* Reads the `status` by which a list of sandboxes is filtered. */
int vercel_read_status(const struct request *request, struct list_query *query, struct err *e);

/* Each file has a table of its own routes. */
extern const struct route vercel_sandbox_routes[], vercel_list_routes[], vercel_session_routes[],
    vercel_command_routes[], vercel_file_routes[], vercel_shell_routes[], vercel_telemetry_routes[],
    vercel_snapshot_routes[], vercel_snapshot_tree_routes[], vercel_snapshot_file_routes[],
    vercel_import_routes[], vercel_drive_routes[], vercel_sdk1_list_routes[];
