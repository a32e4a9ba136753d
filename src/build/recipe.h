/*
 * recipe.h: carries out a build whose steps came as data, as those of E2B's templates do.
 *
 * No text is parsed into instructions, so none can become another. The steps take a Dockerfile's
 * sandboxes and cache, but differ in meaning: a RUN has a login shell, an ENV reaches only later
 * steps and the start command, a USER makes its account, and a COPY unpacks an upload.
 *
 * Its events number the base as 0, the steps from 1, and the finish as one more.
 *
 * Trust: the settings come from the recipe and the base's settings. No guest is asked for any.
 */
#pragma once

#include "build/state.h"

/* The words for each enum recipe_verb, and then NULL. */
extern const char *const recipe_verbs[];

/* Refuses a step that no build could honour. */
int recipe_check_step(const struct recipe_step *step, struct err *e);
/* Builds the request's recipe, and gives the result its names. */
int recipe_build(struct build *build, struct err *e);
