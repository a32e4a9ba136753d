/*
 * registry.h: one repository of a container registry, read for a tenant.
 *
 * Trust: the tenant's password goes to its registry, and to the token service that this registry
 *        itself names. Each document but a tag's first, and each blob, is checked against its
 *        digest and size, so the tag's manifest decides everything else.
 */
#pragma once

#include "fetch/fetch.h"
#include "fetch/reference.h"
#include "image/manifest.h"

#define REGISTRY_MAX_DOCUMENT (4u << 20)

/* Set the first three members, and zero the rest. */
struct registry {
    const struct fetcher *fetcher;
    struct reference reference;
    const json_t *access; /* {"username", "password", "insecure"}, each optional; may be NULL */
    bool uses_http;
    struct buf authorization;
};

void registry_close(struct registry *registry);

/* Finds the image for this machine, and gives its configuration's whole document. */
int registry_find_image(struct registry *registry, struct manifest *manifest, json_t **config,
                        struct err *e);
/* The sink may have had some or all of the bytes even if this fails. */
int registry_get_blob(struct registry *registry, const struct blob_name *name,
                      struct fetch_sink sink, struct err *e);
