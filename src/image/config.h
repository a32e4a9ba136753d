/*
 * config.h: an image's settings, each optional. "env", "user" and "workdir" say how commands start.
 * "provides" is the operator's word on the versions that it has, such as {"node": "24"}.
 */
#pragma once

#include "base/json.h"

/* The limit applies to the config as JSON text. */
#define IMAGE_CONFIG_MAX_BYTES (256u << 10)

/* Adds NAME=VALUE to `map`, which is "env" or "provides". */
int image_config_assign(json_t *config, const char *map, const char *assignment, struct err *e);
/* Takes Env, User and WorkingDir from a container image's "config" object, which may be NULL. */
int image_config_adopt(json_t *config, const json_t *container_config, struct err *e);
/* Refuses what no command could start with. */
int image_config_check(const json_t *config, struct err *e);
