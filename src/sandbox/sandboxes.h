/*
 * sandboxes.h: what a tenant does with a sandbox, by its name.
 *
 * `project` is always the id from the caller's token.
 */
#pragma once

#include "project/scope.h"
#include "sandbox/spec.h"

/* A sandbox and its latest session, as they were at the end of an operation. */
struct sandbox_view {
    /* The caller sets this to its token's, and the operation keeps to it. See sandbox/scoped.h. */
    const struct scope *scope;
    struct sandbox_row sandbox;
    struct session_row session;
    bool admitted; /* the call went as far as a guest or a disk, even if it then failed */
    bool resumed;
    bool files_discarded; /* by the stop before this resume, since the sandbox is not persistent */
    char lost_session[ID_SIZE]; /* the one that this resume replaces, if its host was lost */
    char image_warning[256];    /* says so if a stock name got another version than it names */
};

void sandbox_view_clear(struct sandbox_view *view);

int sandbox_create(struct service *service, const char *project, const struct sandbox_spec *spec,
                   struct sandbox_view *out, struct err *e);

int sandbox_fork(struct service *service, const char *project, const char *name,
                 const struct sandbox_spec *spec, struct sandbox_view *out, struct err *e);
int sandbox_get(struct service *service, const char *project, const char *name,
                struct sandbox_view *out, struct err *e);
/*
 * Waits for a stop in progress, and replaces a session whose guest is gone. Callers that arrive
 * together share one new session.
 */
int sandbox_resume(struct service *service, const char *project, const char *name, bool from_disk,
                   struct sandbox_view *out, struct err *e);
/* The same for a visit to an exposed port, which wake_rules.h may refuse. */
int sandbox_wake(struct service *service, const char *project, const char *name,
                 struct sandbox_view *out, struct err *e);
/* Stops the sandbox as its tenant could. No visit wakes it until its tenant has resumed it. */
int sandbox_stop_for_operator(struct service *service, const char *project, const char *name,
                              struct sandbox_view *out, struct err *e);
/* `snapshot` becomes the one that the next session starts from, unless it is NULL. */
int sandbox_update(struct service *service, const char *project, const char *name,
                   const struct settings_patch *patch, const char *snapshot,
                   struct sandbox_view *out, struct err *e);
int sandbox_delete(struct service *service, const char *project, const char *name,
                   bool with_unused_snapshots, struct sandbox_view *out, struct err *e);

/* Deletes it with the snapshots of its stops and forks that nothing else uses. */
int sandbox_discard(struct service *service, const char *project, const char *name, struct err *e);

/* An expired sandbox is one whose `delete_at` has come. It cannot be resumed. */
bool sandbox_is_expired(const struct sandbox_row *sandbox);
/* A periodic job that deletes some of those, with the unused snapshots that the host made. */
int sandboxes_delete_expired(struct service *service, struct err *e);

/* Reads both rows again, by the sandbox's id. */
int sandbox_view_refresh(struct service *service, struct sandbox_view *view, struct err *e);

/* The refusal when another host has taken the sandbox since the request was sent here. */
#define err_moved(e)                                                                               \
    err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE, "the sandbox is busy on another host; try again")
