/*
 * stages.h: carries out a Dockerfile. A stage is built when it is first needed, and only then.
 *
 * Trust: this file and those that it calls for settings and keys are compiled without hearsay.
 */
#pragma once

#include "build/state.h"

/* Gives the target stage's disk and settings. */
int stages_build(struct build *build, struct build_disk *disk, json_t **config, struct err *e);
