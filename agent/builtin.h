/*
 * builtin.h: the parts of the agent that run like programs, on any image.
 *
 * Each has a process of its own with standard input and output, and the user that its task names.
 */
#pragma once

#include "agent/task.h"

struct builtin {
    const char *name;
    size_t least_arguments;
    int (*run)(const struct task *task, struct err *e);
};

int builtin_run(const struct task *task, struct err *e);
