/* environment.h: the limits on the variables that an image or a sandbox gives to its commands. */
#pragma once

#include "base/json.h"

#define ENV_MAX_VARIABLES 1024

/* `env` is an object of strings, or NULL. Every failure is a refusal. */
int environment_check(const json_t *env, struct err *e);
