/*
 * templates.h: what a template's name means.
 *
 * A template is the project's images of one name: `name:tag` is the image of that name, and the tag
 * `default` is the bare name. Its name is also its id. The host's images serve as templates too.
 */
#pragma once

#include "api/e2b/reference.h"
#include "api/route.h"
#include "sandbox/spec.h"

#define E2B_DEFAULT_VCPUS 2
#define E2B_DEFAULT_MEMORY_MB 1024
#define E2B_MAX_TAGS 32 /* in one request */

struct e2b_template {
    char id[IMAGE_NAME_SIZE], alias[IMAGE_NAME_SIZE]; /* as clients see them; the alias may be "" */
    char image[IMAGE_NAME_SIZE];
    char snapshot[ID_SIZE]; /* empty for one of the host's images */
    bool is_stock;          /* it stands in for one of E2B's own, whose user is `user` */
    int64_t vcpus, memory_mb;
    uint64_t disk_size;
};

/* The reference's tag may also be the id of a build that has one. Refuses with -ENOENT. */
int e2b_template_find(const struct request *request, const char *reference,
                      struct e2b_template *out, struct err *e);
/* Makes the spec start from the template, which must outlast it. */
void e2b_template_apply(const struct e2b_template *template, struct sandbox_spec *spec);
int e2b_refuse_template(const char *reference, struct err *e);

/* An image that no recipe built gets an id that follows from its snapshot's. */
json_t *e2b_build_id(const struct project_image_row *image);
/*
 * Gives a list of the project's images under a name, the newest first, each as
 * {"tag", "buildID", "createdAt", "cpuCount", "memoryMB", "diskSizeMB", "image"}.
 */
int e2b_template_tags(const struct request *request, const char *name, json_t **out, struct err *e);
