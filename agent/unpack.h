/*
 * unpack.h: the archive of an upload or a source becomes files, all of them or none.
 *
 * It is read as an image's archive is, so the same formats and compressions work everywhere.
 */
#pragma once

#include "base/err.h"

/* Makes `directory` if it is missing. */
int unpack_archive(int fd, const char *directory, struct err *e);
