/* files.h: file operations that several built-ins share. They follow symbolic links. */
#pragma once

#include "base/err.h"

/* A listener is called for each directory that make_directories has made. */
typedef int directory_listener(void *context, const char *path, struct err *e);
/* Works like mkdir -p. `made` may be NULL. */
int make_directories(const char *path, directory_listener *made, void *context, struct err *e);
/* This listener gives each directory to the `struct account` that is its context. */
directory_listener give_to_user;

/* Copies to the end of `from`. Returns 0 or a negative errno, and leaves errno set. */
int copy_contents(int from, int to);
