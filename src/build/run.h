/* run.h: the instruction RUN. */
#pragma once

#include "build/stage.h"

instruction_handler run_command;

/* Whether a build argument is one of those that every RUN gets, and that no cache key holds. */
bool is_proxy_variable(const char *name);
