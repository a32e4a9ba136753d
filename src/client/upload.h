/* upload.h: sends a local file or tree into a sandbox, as a tar stream made on the way. */
#pragma once

#include "client/client.h"

/*
 * `target` is the absolute path that `source` will have in the sandbox. Links inside a tree are
 * copied as links. Special files are left out, each with a notice.
 */
int upload_tree(struct client *client, const char *session_id, const char *source,
                const char *target, struct err *e);
