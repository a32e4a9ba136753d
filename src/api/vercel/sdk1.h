/*
 * sdk1.h: what is different for version 1 of Vercel's SDK.
 *
 * What it calls a sandbox is a session: it has no name, and is never resumed. Its routes lie in the
 * same tables as the later ones and share their handlers, which ask here for the objects to show.
 * Fields that it does not know stay in them.
 */
#pragma once

#include "api/route.h"
#include "sandbox/spec.h"

#define SDK1_PATH "/v1/sandboxes"
#define SDK1_SESSION_PATH SDK1_PATH "/{session}"
#define SDK1_SNAPSHOT_PATH SDK1_PATH "/snapshots/{snapshot}"

bool is_from_sdk1(const struct request *request);
/* Completes the settings of a sandbox that it creates. */
void sdk1_add_defaults(struct settings_patch *settings);

/* These give an object in the shape that the request's version expects. */
int session_json_for(const struct request *request, const struct session_row *session, json_t **out,
                     struct err *e);
json_t *snapshot_json_for(const struct request *request, const struct snapshot_row *snapshot);
/* Returns the `sandboxId` of the request's Command objects, or NULL if they have none. */
const char *command_sandbox_id(const struct request *request);

/* Replies with the session, and with `more`, an object of further members that it takes. */
int reply_session(struct request *request, const struct session_row *session, json_t *more,
                  struct err *e);
/* The same with the routes of its sandbox. */
int reply_session_and_routes(struct request *request, const struct session_row *session,
                             struct err *e);
