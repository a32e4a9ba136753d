/* file_builtins.h: the built-ins that guest/file_wire.h describes. */
#pragma once

#include "agent/builtin.h"

extern const struct builtin file_builtins[], drive_builtins[];

/* Sends a regular file as the output. `fd` is the outcome of opening `path`. */
int send_file(int fd, const char *path, struct err *e);
/* Reports the entries of a directory, which have that depth, and those beneath them. */
int list_beneath(const char *directory, unsigned depth, unsigned most_depth, struct err *e);
/* Fails with "the path PATH WHAT", as the caller's mistake. */
int refuse_kind(const char *path, const char *what, struct err *e);
