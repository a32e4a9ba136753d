/*
 * project_images.h: a project's own images, each a name for one of its snapshots, with settings.
 *
 * Removing or replacing one changes only what its name means. Its row stays, and keeps its snapshot
 * from expiring, while a sandbox or a snapshot still takes its settings from it.
 *
 * Trust: the settings come from a tenant's request, a Dockerfile's text or a configuration whose
 *        digest the host has checked. Every lookup names the project.
 */
#pragma once

#include "records/page.h"
#include "service/service.h"

/* Gives `name` as it is stored, which is without ":latest". Refuses one that is malformed. */
int project_image_name(const char *name, char out[static IMAGE_NAME_SIZE], struct err *e);

/* Returns 1, or 0 if the project has no image of that name. */
int project_image_find(struct service *service, const char *project, const char *name,
                       struct project_image_row *out, struct err *e);
/* Gives the settings that a snapshot's sandboxes have: its project image's, or its base image's. */
int project_image_config_of(struct service *service, const struct snapshot_row *snapshot,
                            json_t **out, struct err *e);

/* Refuses a new name if the quota is full. This only saves work: project_image_put decides. */
int project_image_check_room(struct service *service, const struct project_row *project,
                             const char *name, struct err *e);
/* Makes `name` mean the snapshot, with settings as image/config.h describes them. */
int project_image_put(struct service *service, const char *project, const char *name,
                      const char *snapshot, json_t *config, struct project_image_row *out,
                      struct err *e);
/*
 * The same, and the snapshot then takes its settings from the new image. It lets go of the one that
 * it came from, or each snapshot in a line of them would keep all those before it.
 */
int project_image_adopt(struct service *service, const char *project, const char *name,
                        const char *snapshot, json_t *config, struct project_image_row *out,
                        struct err *e);
/*
 * Gives the snapshot all of a list of names, or none. With a `build_id`, that build must still run.
 */
int project_images_put(struct service *service, const char *project, const json_t *names,
                       const char *snapshot, json_t *config, const char *build_id, struct err *e);
int project_image_remove(struct service *service, const char *project, const char *name,
                         struct err *e);
/* Visits the project's named images, in the order of their names. */
int project_images_list(struct service *service, const char *project,
                        const struct page_request *page, struct buf *next, struct err *e);

/* An image is "taken" if its snapshot is one that was asked of a sandbox, and no build's. */
struct image_filter {
    const char *name; /* this name, and those that go on from it with a colon; or NULL */
    bool only_taken;
    const char *sandbox; /* with `only_taken`, the name of that sandbox; or NULL */
};

/* Visits some of the project's named images, in the order of their age. */
int project_images_search(struct service *service, const char *project,
                          const struct image_filter *filter, const struct page_request *page,
                          struct buf *next, struct err *e);
/* Makes the name of each image that is not taken a key of the object `names`. */
int project_images_collect_built(struct service *service, const char *project, json_t *names,
                                 struct err *e);

/* Forgets the images that have no name and no user, so that their snapshots can expire again. */
int project_images_sweep(struct service *service, struct err *e);
