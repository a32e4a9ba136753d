/*
 * unpack.h: an upload's archive becomes files, all of them or none.
 *
 * Each entry is written under a temporary name beside its place. Only when the archive has ended
 * whole are they renamed; after a failure they and the new directories are removed again.
 */
#pragma once

#include "base/err.h"

/* Takes `fd`. Makes `directory` if it is missing. */
int unpack_archive(int fd, const char *directory, struct err *e);
