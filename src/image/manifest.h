/* manifest.h: finds one image's config and layers in an OCI layout or a `docker save` archive. */
#pragma once

#include "image/bundle.h"

/* This machine's architecture, as container images name it. */
#if defined(__x86_64__)
#define IMAGE_ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define IMAGE_ARCHITECTURE "arm64"
#else
#error "Firsthand runs on x86-64 and AArch64"
#endif

bool bundle_is_container_image(const struct bundle *bundle);

#define MANIFEST_MAX_LAYERS 1024

struct manifest {
    struct blob_name config;
    struct blob_name *layers; /* the lowest first */
    size_t layer_count;
    json_t *document; /* into which the paths point */
};

/* `tag` chooses among several images, and may be NULL if only one runs on this machine. */
int manifest_find(const struct bundle *bundle, const char *tag, struct manifest *out,
                  struct err *e);
void manifest_free(struct manifest *manifest);

/* These are the steps of manifest_find, for documents that come from a registry. */
int manifest_choose(const json_t *index, const char *tag, struct blob_name *out, struct err *e);
int manifest_read(json_t *document, struct manifest *out, struct err *e);

/* Refuses an image's configuration if it is not for this machine. */
int manifest_check_platform(const json_t *image, struct err *e);
