/*
 * settings.h: the instructions that change an image's settings, and no file.
 *
 * Trust: each reads only the Dockerfile's text and the request's arguments. No guest is asked.
 */
#pragma once

#include "build/stage.h"

instruction_handler set_cmd, set_entrypoint, set_env, set_healthcheck, set_label, set_maintainer,
    set_onbuild, set_ports, set_shell, set_stop_signal, set_user;

/* `defaults` holds the values from before the first FROM. The names are added to `declared`. */
int set_args(struct stage *stage, const struct instruction *instruction, const json_t *defaults,
             json_t *declared, struct err *e);

/* Adds `item` to a list in the stage's settings, unless it is there. */
int settings_add_once(struct stage *stage, const char *key, const char *item, struct err *e);
