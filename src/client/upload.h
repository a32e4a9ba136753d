/* upload.h: sends an archive, or a local file or tree as one that is made on the way. */
#pragma once

#include "client/client.h"

/*
 * `target` is the absolute path that `source` will have in the sandbox. Links inside a tree are
 * copied as links. Special files are left out, each with a notice. `excluded` has patterns
 * for base/exclusions.h, and ends with NULL.
 */
int upload_tree(struct client *client, const char *session_id, const char *source,
                const char *target, const char *const *excluded, struct err *e);

struct file_upload {
    const char *target; /* an absolute path in the sandbox */
    mode_t mode;
    const struct buf *content;
    int (*tick)(void *state, struct err *e); /* as in a client_request */
    void *state;
};

/* Makes a file of bytes that are in memory. */
int upload_file(struct client *client, const char *session_id, const struct file_upload *file,
                struct err *e);

/*
 * Posts the file `name`, or standard input for "-", to `path`. `header` and `reply` may be NULL. A
 * directory is -EISDIR.
 */
int upload_archive(struct client *client, const char *name, const char *path, const char *header,
                   json_t **reply, struct err *e);
