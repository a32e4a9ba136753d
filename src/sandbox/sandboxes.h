/*
 * sandboxes.h: what a tenant does with a sandbox, by its name.
 *
 * Bodies are the API's own. `project` is always the id from the caller's token.
 */
#pragma once

#include "service/service.h"

/* A sandbox and its latest session, as they were at the end of an operation. */
struct sandbox_view {
    struct sandbox_row sandbox;
    struct session_row session;
    bool admitted; /* the call went as far as a guest or a disk, even if it then failed */
    bool resumed;
    bool files_discarded; /* by the stop before this resume, since the sandbox is not persistent */
    char lost_session[ID_SIZE]; /* the one that this resume replaces, if its host was lost */
};

void sandbox_view_clear(struct sandbox_view *view);

int sandbox_create(struct service *service, const char *project, const json_t *body,
                   struct sandbox_view *out, struct err *e);
/* For sealed.c. */
int sandbox_create_sealed(struct service *service, const char *project, const json_t *body,
                          struct sandbox_view *out, struct err *e);
int sandbox_fork(struct service *service, const char *project, const char *name, const json_t *body,
                 struct sandbox_view *out, struct err *e);
int sandbox_get(struct service *service, const char *project, const char *name,
                struct sandbox_view *out, struct err *e);
/*
 * Waits for a stop in progress, and replaces a session whose guest is gone. Callers that arrive
 * together share one new session.
 */
int sandbox_resume(struct service *service, const char *project, const char *name,
                   struct sandbox_view *out, struct err *e);
int sandbox_update(struct service *service, const char *project, const char *name,
                   const json_t *body, struct sandbox_view *out, struct err *e);
int sandbox_delete(struct service *service, const char *project, const char *name,
                   bool with_unused_snapshots, struct sandbox_view *out, struct err *e);

/* Reads both rows again, by the sandbox's id. */
int sandbox_view_refresh(struct service *service, struct sandbox_view *view, struct err *e);

/* The refusal when another host has taken the sandbox since the request was sent here. */
#define err_moved(e)                                                                               \
    err_refuse(e, -EAGAIN, "unavailable", "the sandbox is busy on another host; try again")
