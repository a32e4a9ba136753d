/*
 * idempotency.h: a create that is repeated with the same Idempotency-Key.
 *
 * The sandbox's id follows from the project and the key, under a MAC. So the records' own rule that
 * an id is unique decides between two such creates, on any hosts, and nothing else is stored.
 */
#pragma once

#include "api/e2b/create_request.h"
#include "sandbox/sandboxes.h"

/*
 * Fills in `create->id`, and notes the request's digest. Returns 1, with the sandbox, if an earlier
 * create has made it, and otherwise 0. Without a key the id is random.
 */
int e2b_choose_id(const struct request *request, struct e2b_create *create,
                  struct sandbox_view *earlier, struct err *e);
