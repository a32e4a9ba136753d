/* files.h: file operations that several built-ins share. They follow symbolic links. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/err.h"

/* A listener is called for each directory that make_directories has made. */
typedef int directory_listener(void *context, const char *path, struct err *e);
/* Works like mkdir -p. `made` may be NULL. */
int make_directories(const char *path, directory_listener *made, void *context, struct err *e);
/* This listener gives each directory to the `struct account` that is its context. */
directory_listener give_to_user;

/* Copies to the end of `from`. Returns 0 or a negative errno, and leaves errno set. */
int copy_contents(int from, int to);

bool is_directory(const char *path);
/* For these two, `path` is absolute and has no slash at its end. */
void path_parent(const char *path, char out[static PATH_MAX]);
/* Removes a file, a link or a whole directory. A missing one is no failure. */
int remove_path(const char *path, struct err *e);
