/*
 * project_keys.h: a project's certificate authority, and the key that signs its sandboxes' tokens.
 *
 * Each is made when it is first needed, and is stored sealed. Neither leaves the daemon.
 */
#pragma once

#include "service/service.h"

/* Gives the root, as certified_key_to_json writes it. */
int project_authority(struct service *service, const struct project_row *project, json_t **out,
                      struct err *e);

/* Gives a JWT with these claims, signed with RS256. */
int project_sign_token(struct service *service, const struct project_row *project,
                       const json_t *claims, json_t **out, struct err *e);
/* Gives the JWK set for those tokens. It is empty for a project that is unknown, or has none. */
int project_token_keys(struct service *service, const char *project_id, json_t **out,
                       struct err *e);
