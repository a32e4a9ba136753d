/*
 * config_file.h: a file of `name = value` lines, whose names are a command's flags.
 *
 * A switch takes yes or no. `#` starts a comment at the start of a word. Quotes around a value keep
 * its spaces and `#`. Only a repeatable flag may be set twice.
 */
#pragma once

#include "base/buf.h"
#include "command/command.h"

#define CONFIG_FILE_MAX_SETTINGS 1024

struct config_file {
    const char *path;
    struct buf text; /* the values point into it */
    struct config_setting {
        struct given_flag given; /* a switch that is off has no value */
        unsigned line;
    } settings[CONFIG_FILE_MAX_SETTINGS];
    size_t count;
};

/* A mistake in the file is a wrong call, whose text names the line. */
int config_file_read(const char *path, const struct flag *flags, struct config_file *out,
                     struct err *e);
void config_file_free(struct config_file *file);

/* Returns the line that `value` points into, or 0 if it is not one of this file's values. */
unsigned config_file_line_of(const struct config_file *file, const char *value);
