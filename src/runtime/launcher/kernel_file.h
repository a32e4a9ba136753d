/* kernel_file.h: the one-line files of /proc, /sys and cgroups, and other files with no disk. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"

int kernel_file_write(const char *directory, const char *name, const char *text, struct err *e);
/* Returns the number after `label` in the file, past `skipped` other numbers, or else 0. */
uint64_t kernel_file_number(const char *directory, const char *name, const char *label,
                            unsigned skipped);

/* Returns the process that a pidfd is of, or a number below 1 if it has gone. */
pid_t kernel_file_pid_of(int pidfd);

/* Whether a file's filesystem keeps it in memory alone, as tmpfs does. */
bool kernel_file_is_in_memory(int fd);
