/* files.h: the console's files, which embed.py compiles into the program. */
#pragma once

#include <stddef.h>

struct console_file {
    const char *name, *content_type;
    const char *etag; /* a hash of the bytes, in quotes */
    const char *bytes;
    size_t length;
};

/* Ended by an entry with no name. A build without the console has no other. */
extern const struct console_file console_files[];
