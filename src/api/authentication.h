/* authentication.h: the steps from which an API's `authenticate` is made. */
#pragma once

#include "api/route.h"

/* Returns the token of an `Authorization: Bearer` header, or NULL. */
const char *request_bearer_token(const struct request *request);

/*
 * Finds the token's project, and counts the request against its quotas. Without a token, the
 * operator acts in the default project and anyone else is refused. A token with a limited scope
 * must pass the route's guard, so no API can forget that.
 */
int authenticate_tenant(struct request *request, const char *token, struct err *e);
/*
 * For ACCESS_HOLDER, once the API has checked the secret: counts the request against the quotas of
 * the object's project.
 */
int authenticate_holder(struct request *request, const char *project, struct err *e);
/*
 * For a reply that lasts: checks the request's bearer token again, and refuses if it has since been
 * revoked or has expired. It counts against no quota.
 */
int request_reauthenticate(const struct request *request, struct err *e);
/* Refuses a tenant whose token is read-only. */
int authorise_write(const struct request *request, struct err *e);

/* Admits whoever may use this listener's own routes: on the admin listener, that takes `token`. */
int authenticate_operator(struct request *request, const char *token, struct err *e);
