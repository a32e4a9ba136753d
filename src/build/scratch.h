/*
 * scratch.h: the bytes that a build has received or fetched, in one unnamed file.
 *
 * Trust: the host hashes each file as it arrives, and reads nothing in it. Every byte counts
 * against the project's quota until the build ends.
 */
#pragma once

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "project/tenant.h"

struct scratch_file {
    uint64_t offset, size;
    uint8_t digest[SHA256_DIGEST_LENGTH];
};

struct scratch {
    const struct project_row *project;
    struct tenant *tenant;
    int fd;
    uint64_t file_start, end;
    EVP_MD_CTX *hash;
};

/* `project` must outlive it. Call scratch_close even after a failure; twice does no harm. */
int scratch_open(struct scratch *scratch, struct service *service,
                 const struct project_row *project, struct tenant *tenant, struct err *e);
void scratch_close(struct scratch *scratch);

/* Adds to the file that is being written. This suits a fetch_sink. */
int scratch_write(void *scratch, const void *bytes, size_t length, struct err *e);
/* Ends that file, and begins the next. */
int scratch_end_file(struct scratch *scratch, struct scratch_file *out, struct err *e);

typedef int byte_sink(void *state, const void *bytes, size_t length, struct err *e);
int scratch_read(const struct scratch *scratch, const struct scratch_file *file, byte_sink *take,
                 void *state, struct err *e);
