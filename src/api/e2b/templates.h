/* templates.h: what a template's name means. A template is an image, the project's or the host's.
 */
#pragma once

#include "api/route.h"
#include "sandbox/spec.h"

struct e2b_template {
    char id[IMAGE_NAME_SIZE], alias[IMAGE_NAME_SIZE]; /* as clients see them; the alias may be "" */
    char image[IMAGE_NAME_SIZE];
    char snapshot[ID_SIZE]; /* empty for one of the host's images */
    bool is_stock;          /* it stands in for one of E2B's own, whose user is `user` */
    int64_t vcpus, memory_mb;
    uint64_t disk_size;
};

/* Refuses with -ENOENT. */
int e2b_template_find(const struct request *request, const char *reference,
                      struct e2b_template *out, struct err *e);
/* Makes the spec start from the template, which must outlast it. */
void e2b_template_apply(const struct e2b_template *template, struct sandbox_spec *spec);
