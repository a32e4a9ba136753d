/* tenant.h: the steps that the commands on sandboxes and snapshots have in common. */
#pragma once

#include "client/client.h"

/* A client_call that shows `label` at a terminal if it takes a while. */
int tenant_call_slow(struct client *client, const char *label, const char *method, const char *path,
                     const json_t *body, json_t **reply, struct err *e);

/* Each of these gives the API's envelope: {sandbox, session, routes}. */
int tenant_create(const struct call *call, struct client *client, const json_t *settings,
                  json_t **envelope, struct err *e);
int tenant_find(struct client *client, const char *name, json_t **envelope, struct err *e);
int tenant_find_with_usage(struct client *client, const char *name, json_t **envelope,
                           struct err *e);
/* Resumes the sandbox, unless it is running. */
int tenant_resume(struct client *client, const char *name, json_t **envelope, struct err *e);

/* `reply` may be NULL. */
int tenant_resume_from_disk(struct client *client, const char *name, json_t **envelope,
                            struct err *e);
int tenant_stop(struct client *client, const json_t *envelope, json_t **reply, struct err *e);

/* Stops the sandbox if `keep` is set, and otherwise removes it. Shows no progress. */
int tenant_stop_or_remove(struct client *client, const json_t *envelope, bool keep, struct err *e);

/* Returns the Sandbox, with the envelope's other members, such as its session, added to it. */
json_t *envelope_flatten(const json_t *envelope);
const char *envelope_name(const json_t *envelope);
const char *envelope_session_id(const json_t *envelope);
bool envelope_is_running(const json_t *envelope);

/* Says so on standard error if a stock name got another version than it names. */
void warn_of_image(const json_t *reply);
/* Says so if a session was to have its snapshot's processes, and has booted instead. */
void warn_of_boot(const json_t *envelope);
/* Prints the URL of each exposed port on standard error. */
void envelope_announce_routes(const json_t *envelope);

/* Adds a pointer to `firsthand LISTING` if the failure is that something was not found. */
int suggest_listing(struct err *e, const char *listing);

typedef int item_action(const struct call *call, struct client *client, const char *item,
                        json_t **record, struct err *e);
/*
 * Acts on each of `items`, an array of strings, and goes on after a failure. Prints each that
 * succeeded, or with --json their records. Returns an exit status.
 */
int tenant_each(const struct call *call, struct client *client, const json_t *items,
                item_action *act, struct err *e);
/* Calls tenant_each on the call's operands, with a client of its own. */
int tenant_each_operand(const struct call *call, item_action *act, struct err *e);
