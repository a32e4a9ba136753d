/*
 * stages.h: carries out a Dockerfile. A stage is built when it is first needed, and only then.
 *
 * Trust: this file and those that it calls for settings and keys are compiled without hearsay.
 */
#pragma once

#include "build/stage.h"

/* Gives the stage that image's disk, settings and variables. */
int stage_begin_with_image(struct stage *stage, const char *name, struct err *e);

/* Gives the target stage's disk and settings. */
int stages_build(struct build *build, struct build_disk *disk, json_t **config, struct err *e);
