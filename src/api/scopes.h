/*
 * scopes.h: the usual answers to how a route treats a token with a limited scope.
 *
 * A route gives one as its `scoped`. A route that gives none refuses every such token.
 */
#pragma once

#include "api/route.h"

/* The path's {name}, {session} or {snapshot} must be in the scope. */
scope_guard sandbox_in_scope, session_in_scope, snapshot_in_scope;
/* The handler keeps to request_scope by itself, or shows nothing of the project. */
scope_guard handler_keeps_scope;

/* For a snapshot that the request names elsewhere than in its path. */
int request_check_snapshot(const struct request *request, const char *id, struct err *e);

/* Applies the route's guard, if the token's scope is limited. */
int authorise_scope(const struct request *request, struct err *e);
