/*
 * config.h: an image's settings, each optional. "env", "user" and "workdir" say how commands start.
 * "start" and "ready" are the commands for each boot, each a script or a list of a program and its
 * arguments. "provides" is the operator's word on the versions that it has, such as {"node": "24"}.
 *
 * A project's own image has no "provides". It keeps what a Dockerfile says for later builds and for
 * people to read: "entrypoint", "cmd", "shell", "labels", "ports", "volumes", "stopSignal",
 * "author" and "onBuild". One that was pulled has its reference in "pulledFrom".
 *
 * One that a recipe made (build/recipe.h) has its "buildId", the "buildEnv" that its steps set, and
 * the "vcpus" and "memoryMB" that it is meant for.
 */
#pragma once

#include "base/json.h"

/* The limit applies to the config as JSON text. */
#define IMAGE_CONFIG_MAX_BYTES (256u << 10)
#define IMAGE_CONFIG_MAX_ITEMS 1024 /* in each list or map */

/* Adds NAME=VALUE to `map`, which is "env" or "provides". */
int image_config_assign(json_t *config, const char *map, const char *assignment, struct err *e);
/* Takes Env, User and WorkingDir from a container image's "config" object, which may be NULL. */
int image_config_adopt(json_t *config, const json_t *container_config, struct err *e);
/* The same for a project's own image, which takes all that it has a setting for. */
int image_config_adopt_own(json_t *config, const json_t *container_config, struct err *e);
/* Sets "start" from "entrypoint" and "cmd", as Docker joins them. */
int image_config_derive_start(json_t *config, struct err *e);
/* Applies `changes`, which may be NULL. A map is merged, and null removes a setting. */
int image_config_override(json_t *config, json_t *changes, struct err *e);
/* Refuses what no command could start with. */
int image_config_check(const json_t *config, struct err *e);
/* The same, for a project's own image. */
int image_config_check_own(const json_t *config, struct err *e);
