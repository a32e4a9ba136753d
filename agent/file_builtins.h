/* file_builtins.h: the built-ins that guest/file_wire.h describes. */
#pragma once

#include "agent/builtin.h"

extern const struct builtin file_builtins[];

/* Sends a regular file as the output. `fd` is the outcome of opening `path`. */
int send_file(int fd, const char *path, struct err *e);
