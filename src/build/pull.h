/*
 * pull.h: a registry's image as a chain of steps, one for each layer.
 *
 * Trust: the settings come from the configuration whose digest the host has checked, and each layer
 *        is checked before any guest sees it. A guest unpacks it onto a disk that the host has
 *        formatted. A pull that fails leaves none of its snapshots.
 */
#pragma once

#include "build/state.h"

int pull_image(struct build *build, const char *reference, struct build_disk *disk, json_t **config,
               struct err *e);
