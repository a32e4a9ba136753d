/* build_context.h: the body of a build's request, made from local files as it is sent. */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "dockerfile/ignore.h"

/* Set `root_fd` and `file_fd` to -1, and zero the rest. */
struct build_body {
    json_t *lines; /* the options, and then the entries */
    int root_fd;
    size_t next_line;
    struct buf pending;
    int file_fd; /* whose content follows `pending` */
    uint64_t file_left, total;
};

int build_body_begin(struct build_body *body, json_t *options, struct err *e);
/*
 * Lists a directory, without following the links in it. Special files are left out with a notice.
 */
int build_body_add_directory(struct build_body *body, const char *path,
                             const struct ignore_rules *ignored, struct err *e);
/* Makes one open file the whole context. Takes `fd`. */
int build_body_add_file(struct build_body *body, const char *name, int fd, struct err *e);

/* Returns the count of the next bytes, 0 at the end, or a failure. */
ssize_t build_body_read(struct build_body *body, void *out, size_t size, struct err *e);
void build_body_free(struct build_body *body);
