/*
 * settings.h: a sandbox's settings, from the bodies of create, fork and update requests.
 *
 * All three pass through the one check here, and only its result is stored and used. It is a JSON
 * object with the API's own keys, `resources` flattened to `vcpus` and `memory`.
 */
#pragma once

#include "base/clock.h"
#include "base/json.h"

#define MAX_SESSION_TIMEOUT (24 * HOUR_MS)
#define MAX_SNAPSHOT_LIFETIME (36500 * DAY_MS)
#define ENV_MAX_VARIABLES 1024
#define DEFAULT_REGION "iad1"

enum settings_use { FOR_CREATE = 1, FOR_FORK = 2, FOR_UPDATE = 4 };

/* `base` is the settings so far, or NULL for the defaults. Every failure is a refusal. */
int settings_apply(const json_t *base, const json_t *body, enum settings_use use, bool has_network,
                   json_t **out, struct err *e);

/* A policy in its request form; without a network, only deny-all is accepted. */
int settings_parse_policy(const json_t *request, bool has_network, json_t **out, struct err *e);
/* An object of strings, or NULL. */
int settings_check_env(const json_t *env, struct err *e);
