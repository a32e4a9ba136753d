/*
 * scoped.h: what a token with a limited scope may find, make and change.
 *
 * What lies outside the scope is refused exactly as if it did not exist. With the whole project as
 * its scope, each check passes at once.
 */
#pragma once

#include "project/scope.h"
#include "sandbox/spec.h"

/* As sandbox_find. */
int scope_find_sandbox(struct service *service, const char *project, const struct scope *scope,
                       const char *name, struct sandbox_row *out, struct err *e);
int scope_check_session(struct service *service, const char *project, const struct scope *scope,
                        const char *id, struct err *e);
int scope_check_snapshot(struct service *service, const char *project, const struct scope *scope,
                         const char *id, struct err *e);
/* Also refuses a snapshot that a sandbox outside the scope starts from, and would miss. */
int scope_check_snapshot_deletion(struct service *service, const char *project,
                                  const struct scope *scope, const char *id, struct err *e);

/* Refuses a change to a setting by which the project's owner confines a sandbox. */
int scope_check_patch(const struct scope *scope, const struct settings_patch *patch, struct err *e);
/* Refuses a new sandbox that would have more than the scope was given. */
int scope_check_spec(struct service *service, const char *project, const struct scope *scope,
                     const struct sandbox_spec *spec, bool is_fork, struct err *e);
/* Gives a sandbox that is not a fork the scope's tag, and no network. */
int scope_confine(const struct scope *scope, struct sandbox_settings *settings, struct err *e);
