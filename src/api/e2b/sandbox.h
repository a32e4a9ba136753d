/*
 * sandbox.h: a sandbox as E2B's clients see it: running, paused, or not there at all.
 *
 * What only this API reads is in one annotation, as the text of a JSON object: the sandbox's notes.
 *
 *   templateID, alias, diskSizeMB   of the template that it came from
 *   network, allowInternetAccess    as they were asked for, less any secret
 *   request                         the digest of a create that had an Idempotency-Key
 *
 * Trust: all of it comes from the records and the host's clock. A silent guest changes none of it.
 */
#pragma once

#include "api/route.h"
#include "sandbox/sandboxes.h"

#define E2B_ENVD_VERSION "0.6.4"
#define E2B_MAX_TIMEOUT_S (MAX_SESSION_TIMEOUT / SECOND_MS)

#define AUTO_SANDBOX_VIEW AUTO(sandbox_view_clear)

/* Returns NULL if memory ran out. */
json_t *e2b_notes(const struct sandbox_row *sandbox);
int e2b_set_notes(struct settings_patch *patch, const json_t *notes, struct err *e);

/* Returns false for a sandbox of another API, and for one that has been or is being killed. */
bool e2b_sandbox_exists(const struct sandbox_view *view);
bool e2b_sandbox_runs(const struct sandbox_view *view);
#define err_no_sandbox(e) err_not_found(e, "The sandbox was not found")
/* Finds the project's sandbox that the path's {name} names. */
int e2b_sandbox_get(const struct request *request, struct sandbox_view *out, struct err *e);
/* The same, but a paused one is refused with 409. */
int e2b_sandbox_get_running(const struct request *request, struct sandbox_view *out, struct err *e);

/* These give the objects Sandbox, ListedSandbox and SandboxDetail. The first has the tokens. */
int e2b_sandbox_json(const struct request *request, const struct sandbox_row *sandbox, json_t **out,
                     struct err *e);
json_t *e2b_listed_json(const struct sandbox_row *sandbox);
int e2b_detail_json(const struct request *request, const struct sandbox_view *view, json_t **out,
                    struct err *e);
int e2b_reply_sandbox(struct request *request, unsigned status, const struct sandbox_row *sandbox,
                      struct err *e);
