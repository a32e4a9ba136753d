/* config.h: how commands start in an image: {"env": {...}, "user", "workdir"}, each optional. */
#pragma once

#include "base/json.h"

/* The limit applies to the config as JSON text. */
#define IMAGE_CONFIG_MAX_BYTES (256u << 10)

/* `assignment` is NAME=VALUE. */
int image_config_set_env(json_t *config, const char *assignment, struct err *e);
/* Takes Env, User and WorkingDir from a container image's "config" object, which may be NULL. */
int image_config_adopt(json_t *config, const json_t *container_config, struct err *e);
/* Refuses what no command could start with. */
int image_config_check(const json_t *config, struct err *e);
