/* run.h: the instruction RUN. */
#pragma once

#include "build/stage.h"

instruction_handler run_command;
/* The same for a program and its arguments, with a user and a directory for it alone. */
int run_program(struct stage *stage, json_t *argv, const char *user, const char *workdir,
                struct err *e); /* takes `argv` */

/* Whether a build argument is one of those that every RUN gets, and that no cache key holds. */
bool is_proxy_variable(const char *name);
