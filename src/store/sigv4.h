/*
 * sigv4.h: AWS Signature Version 4, for S3.
 *
 * libcurl has a signer, but before 8.5 it signs queries wrongly, and it cannot be given the time,
 * which is how a skewed clock is corrected.
 */
#pragma once

#include <time.h>

#include "base/buf.h"

#define SIGV4_TIME_SIZE sizeof "20130524T000000Z"
#define SIGV4_HASH_SIZE 65

struct sigv4_identity {
    char key_id[256], secret[256], region[64];
    char session_token[8192]; /* empty unless the credentials are temporary */
};

void sigv4_identity_wipe(struct sigv4_identity *identity);

struct sigv4_header {
    const char *name;  /* in lower case */
    const char *value; /* NULL leaves the header out */
};

struct sigv4_request {
    const char *method;
    const char *path;                   /* encoded */
    const char *query;                  /* encoded, and sorted by name */
    const struct sigv4_header *headers; /* sorted by name */
    size_t header_count;
    const char *time, *body_hash;
};

/* Returns `out`. */
const char *sigv4_time(char out[static SIGV4_TIME_SIZE], time_t when);
int sigv4_hash(char out[static SIGV4_HASH_SIZE], const void *bytes, size_t length, struct err *e);

/* Appends "name=value" to a query, encoded as the signature needs it. NULL appends nothing. */
void sigv4_add_parameter(struct buf *query, const char *name, const char *value);

/* Appends the value of the Authorization header. */
int sigv4_authorize(const struct sigv4_identity *identity, const struct sigv4_request *request,
                    struct buf *out, struct err *e);
