/*
 * s3_body.h: what a request to S3 sends, and its checksums.
 *
 * A body in a file is read in small steps and never mapped, so uploads do not add to the daemon's
 * memory however many of them run.
 */
#pragma once

#include <sys/types.h>

#include "store/sigv4.h"

struct s3_body {
    size_t length;
    const void *bytes; /* if NULL, the body is the start of the file `fd` */
    int fd;
};

struct s3_checksums {
    char sha256[SIGV4_HASH_SIZE]; /* in hex, for the signature */
    char md5[25];                 /* in base64, for Content-MD5 */
};

/* Copies up to `size` bytes from `offset` on. Returns how many, or -1 with errno set. */
ssize_t s3_body_read(const struct s3_body *body, size_t offset, void *out, size_t size);
int s3_body_checksums(const struct s3_body *body, struct s3_checksums *out, struct err *e);
