/*
 * s3_credentials.h: the identity that requests are signed with, kept fresh from the AWS files.
 *
 * Temporary credentials expire and lasting ones are rotated, while the daemon goes on running.
 *
 * Threads: safe to share.
 */
#pragma once

#include <pthread.h>

#include "store/s3_config.h"

struct s3_credentials {
    pthread_mutex_t lock;
    struct sigv4_identity identity;
    unsigned generation;
};

/* Returns the generation of what it gave. Wipe `out` after use. */
unsigned s3_credentials_get(struct s3_credentials *credentials, struct sigv4_identity *out);
/* Reads the files again after a refusal, and says whether there is a newer generation to try. */
bool s3_credentials_renew(struct s3_credentials *credentials, unsigned refused_generation);
