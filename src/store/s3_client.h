/*
 * s3_client.h: signed requests to one bucket, retried until they have a definite reply.
 *
 * Trust:   a reply is bounded and checked for its form; redirects are not followed.
 * Threads: safe to share. Connections are kept and reused.
 * Errors:  -ENOENT no such key (never a missing bucket), -ESTALE another version, -ENOSPC full,
 *          -EACCES refused, -EFBIG past `limit`, -EAGAIN still failing after every retry.
 */
#pragma once

#include "base/json.h"
#include "store/backend.h"
#include "store/s3_body.h"
#include "store/s3_config.h"

struct s3_client;

/* `config` must outlive the client. */
int s3_client_open(const struct s3_config *config, struct s3_client **out, struct err *e);
/* Makes every request, running or to come, fail soon with -ECANCELED. */
void s3_client_cancel(struct s3_client *client);
void s3_client_close(struct s3_client *client);

struct s3_request {
    const char *method;
    const char *key;         /* without the store's prefix; NULL for the bucket itself */
    const struct buf *query; /* from sigv4_add_parameter, in order of name */
    struct s3_body body;
    const char *if_match, *range;

    /* What a success brings: at most one of these. */
    const char *result_name; /* XML with this root */
    void *into;              /* exactly `limit` bytes, which go here */
    size_t limit;            /* without `into`: at most so many, in the response's body */
};

struct s3_response {
    long status;
    char version[STORE_VERSION_SIZE]; /* the ETag; empty if there is none that we could send back */
    char content_range[96];
    int64_t content_length; /* -1 if unknown */
    time_t date;            /* the server's clock; -1 if unknown */
    struct buf body;
    json_t *result;
};

/* `response` starts zeroed, or holds an earlier one, which is released. */
int s3_send(struct s3_client *client, const struct s3_request *request,
            struct s3_response *response, struct err *e);
void s3_response_free(struct s3_response *response);
#define AUTO_RESPONSE AUTO(s3_response_free)

/* A valid version is not empty, and is safe in a header. */
bool s3_version_is_valid(const char *version);
