/*
 * images.h: the operator's base images, by name.
 *
 * Removing or replacing an image changes only what its name means: the blocks stay while a
 * sandbox or a snapshot uses them.
 */
#pragma once

#include "service/service.h"

/*
 * Stores a raw ext4 disk that the host made. `config` is {"env": {...}, "user", "workdir",
 * "start", "ready", "provides"}, each optional. `out` is {"id", "name", "checksum", "diskSize",
 * "storedBytes", "config", "createdAt"}.
 */
int image_register(struct service *service, const char *name, int disk_fd, const json_t *config,
                   json_t **out, struct err *e);
/* A list of the same objects. */
int images_list(struct service *service, json_t **out, struct err *e);
/* Returns 1, or 0 if no image has that name. */
int image_find(struct service *service, const char *name, struct image_row *out, struct err *e);

/* An image that the host makes for itself has a name that starts with this, and is in no list. */
#define IMAGE_HIDDEN_PREFIX "#"
int image_register_hidden(struct service *service, const char *name, int disk_fd, struct err *e);
int image_find_hidden(struct service *service, const char *name, struct image_row *out,
                      struct err *e);
bool image_is_listed(const struct image_row *image);

/* A name that stands for whichever image provides a version of a tool, or else for the default. */
struct image_alias {
    bool is_set;
    char tool[16], version[16]; /* the version is empty if any will do */
};

/* Returns 1, or 0 if there is not even a default image. */
int image_find_for_alias(struct service *service, const struct image_alias *alias,
                         struct image_row *out, struct err *e);
/* Returns the version of the tool that the operator says the image has, or NULL. */
const char *image_provided_version(const struct image_row *image, const char *tool);

int image_remove(struct service *service, const char *name, struct err *e);

/* Refuses a name that is not 1 to 255 of letters, digits and "._-/:@". */
int image_check_name(const char *name, struct err *e);

/* Refuses settings that a project's own image cannot have. */
int image_check_settings(const json_t *config, struct err *e);

/* An unnamed file in the data directory, for a disk on its way in. Returns the descriptor. */
int image_open_scratch(struct service *service, struct err *e);
