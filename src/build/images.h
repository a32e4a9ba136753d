/* images.h: what an image's name means to a build, and how a build gives one. */
#pragma once

#include "build/state.h"

/*
 * Looks for `name` as "scratch", among the project's images, among the operator's, and then in its
 * registry. What it pulls becomes the project's under that name. The caller may change `config`.
 */
int build_find_image(struct build *build, const char *name, struct build_disk *disk,
                     json_t **config, struct err *e);
/* A project's image is a snapshot, so a disk that no step has changed gets an empty step. */
int build_ensure_snapshot(struct build *build, struct build_disk *disk, struct err *e);
/* Makes it the project's image of that name. */
int build_name_image(struct build *build, const char *name, struct build_disk *disk, json_t *config,
                     struct project_image_row *out, struct err *e);
