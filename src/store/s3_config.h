/*
 * s3_config.h: where a bucket is and who we are to it, from its URL and the standard AWS settings.
 *
 * A setting comes from the URL's query, else the environment, else the profile in the shared
 * credentials file, else that in the config file. No metadata service is ever asked.
 */
#pragma once

#include "store/sigv4.h"
#include "store/store.h"

struct s3_config {
    struct sigv4_identity identity;
    char bucket[64];
    char prefix[STORE_KEY_SIZE]; /* empty, or ends in '/' */
    char endpoint[272];          /* its URL; empty for Amazon's own */
    bool secure, path_style;
    char host[384]; /* as in the Host header: with the port, and the bucket unless path_style */
    struct buf ca_bundle; /* empty: the system's */
    int64_t timeout_ms;   /* how long a request is retried */
};

/* `out` starts zeroed, and needs s3_config_free even after a failure. */
int s3_config_load(const char *url, struct s3_config *out, struct err *e);
void s3_config_free(struct s3_config *config);

/* Overwrites all of the identity but its region, and may do so even if it fails. */
int s3_config_reload_credentials(struct sigv4_identity *identity, struct err *e);
