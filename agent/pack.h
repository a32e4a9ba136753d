/*
 * pack.h: writes a file or a tree as a GNU tar archive, on standard output.
 *
 * Symbolic links are stored, never followed. Each name of a hard-linked file is stored whole.
 * Devices, pipes and sockets are left out, as are extended attributes and whatever is deleted
 * before its turn comes.
 */
#pragma once

#include "base/err.h"
#include "base/exclusions.h"

/* `name` in the directory `parent_fd` becomes `top` in the archive. */
int pack_tree(int parent_fd, const char *name, const char *top, const struct exclusions *exclusions,
              struct err *e);
