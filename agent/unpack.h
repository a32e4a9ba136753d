/*
 * unpack.h: the archive of an upload or a source becomes files, all of them or none.
 *
 * It is read as an image's archive is, so the same formats and compressions work everywhere.
 */
#pragma once

#include "image/tar_stream.h"

/* Makes `directory` if it is missing. */
int unpack_archive(int fd, const char *directory, struct err *e);
/* Writes the current entry's content to `fd`. `path` is for messages. */
int unpack_content(struct tar_stream *stream, int fd, const char *path, struct err *e);
