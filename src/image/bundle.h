/*
 * bundle.h: the files of an OCI layout or a `docker save` archive, checked against their digests.
 *
 * Trust: paths and digests come from the bundle's own documents. A path cannot leave the bundle.
 */
#pragma once

#include "base/json.h"
#include "image/digest.h"
#include "image/rootfs.h"

struct bundle {
    struct rootfs *unpacked; /* an archive's files; NULL for a directory */
    int directory_fd;
};

/* A file of the bundle, and what is declared about it. */
struct blob_name {
    const char *path;              /* NULL: where an OCI layout keeps `digest` */
    char digest[DIGEST_TEXT_SIZE]; /* empty: none is declared */
    int64_t size;                  /* negative: none is declared */
};

#define UNDECLARED(file) ((struct blob_name){.path = (file), .size = -1})

bool bundle_has(const struct bundle *bundle, const char *path);

/* Reads the whole file once, to check it. The descriptor in `out` is the caller's to close. */
int bundle_open(const struct bundle *bundle, struct blob_name name, struct span *out,
                struct err *e);
int bundle_read_json(const struct bundle *bundle, struct blob_name name, json_t **out,
                     struct err *e);
