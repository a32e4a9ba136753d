/*
 * tar_output.h: the parts of a GNU tar archive, on standard output.
 *
 * libarchive's writers cannot be linked statically without every library that any of them uses.
 */
#pragma once

#include <sys/stat.h>

#include "base/err.h"

void tar_begin(void);
/* `type` is the header's own letter. `link` is "" for all but a link. */
void tar_put_entry(char type, const char *path, const char *link, const struct stat *about);
/* This follows the entry of a regular file. `path` is for messages. */
int tar_put_content(int fd, const char *path, const struct stat *about, struct err *e);
/* Gives the next entry the extended attributes of the file at `path`. */
void tar_put_xattrs(const char *path);
int tar_end(struct err *e);
