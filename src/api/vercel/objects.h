/*
 * objects.h: rows as the API's JSON objects. Each returns a new value, or NULL for want of memory.
 *
 * An absent field is left out, never null. Nothing here is the guest's word.
 */
#pragma once

#include "api/route.h"
#include "service/service.h"

json_t *sandbox_json(const struct sandbox_row *sandbox);
json_t *session_json(const struct session_row *session);
/*
 * The same, with `usage` if it runs. That differs each time, so it is kept out of the replies that
 * a program may compare to see whether a sandbox has changed.
 */
json_t *measured_session_json(struct service *service, const struct session_row *session);
json_t *snapshot_json(const struct snapshot_row *snapshot);
/* Takes a row of drive_view. */
json_t *drive_json(const struct drive_row *drive);
const char *drive_region(const struct drive_row *drive);

int routes_json(const struct request *request, const char *sandbox_id, json_t **out, struct err *e);
