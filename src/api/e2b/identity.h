/*
 * identity.h: the ids, tokens and domain by which E2B's clients know a sandbox.
 *
 * An id is "e2b" and the random digits of the sandbox's own id, and is also its name. So a request
 * that names no project finds the sandbox, and no sandbox of another API can pass for one of these:
 * a tenant chooses names, but never ids.
 *
 * Trust: a token is a MAC of an object's id. None is stored, and none enters a guest.
 */
#pragma once

#include "api/route.h"
#include "base/hex.h"
#include "service/service.h"

#define E2B_ID_PREFIX "e2b"
#define E2B_TOKEN_SIZE HEX_SIZE(HASH_BYTES)

void e2b_id_of(const char *sandbox_id, char out[static ID_SIZE]);
/* Returns false if the text is no id of this form. */
bool e2b_id_parse(const char *text, size_t length, char sandbox_id[static ID_SIZE]);
bool e2b_owns(const struct sandbox_row *sandbox);

/* What a sandbox's tokens are for. An Idempotency-Key can give an old id again, but not this. */
#define E2B_SUBJECT_SIZE (ID_SIZE + 24)
const char *e2b_subject(const char *sandbox_id, int64_t created_at,
                        char out[static E2B_SUBJECT_SIZE]);

enum e2b_token { TOKEN_FOR_ENVD, TOKEN_FOR_TRAFFIC, TOKEN_FOR_VOLUME };

int e2b_token_make(struct service *service, enum e2b_token use, const char *object_id,
                   char out[static E2B_TOKEN_SIZE], struct err *e);
/* Returns 1 if `given`, which may be NULL, is that token, and otherwise 0. */
int e2b_token_matches(struct service *service, enum e2b_token use, const char *object_id,
                      const char *given, struct err *e);

/* Returns the domain under which this client reaches sandboxes' ports. */
json_t *e2b_domain(const struct request *request);
