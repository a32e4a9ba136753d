/*
 * runner.h: runs the user's command once, under a plan that `mark` finds in the marks file.
 *
 * Whatever the file held before stays, and nothing is left in it afterwards.
 */
#pragma once

#include "audit/mark/marks.h"

enum { RUN_TIMED_OUT = 256 }; /* in place of an exit status */

/* The caller sets the first three members, and both descriptors to -1. */
struct runner {
    const char *marks_path;
    char *const *argv;
    int64_t timeout_ms;
    int marks_fd, output_fd;
    off_t own_start; /* where the probe's lines begin */
};

int runner_open(struct runner *runner, struct err *e);
void runner_close(struct runner *runner);

/* Returns the exit status, and what `mark` answered. Free `answers` even after a failure. */
int runner_run(struct runner *runner, json_t *replacements, struct marks *answers, struct err *e);

/* Prints the end of the last run's output on standard error. */
void runner_show_output(const struct runner *runner);
