/*
 * fetch.h: a GET on a tenant's behalf, whose every connection is made from inside a sandbox.
 *
 * So the sandbox's policy and the closed ranges judge each address, those of redirects too. TLS
 * ends in firsthand-fetch, on the host, so the guest sees no credential that is sent over HTTPS.
 *
 * Trust:  the response is a stranger's. Callers bound it, and check it against a digest or treat it
 *         as the tenant's own input.
 * Errors: all that the server or the guest can cause are refusals. None quotes a URL's path or
 *         query, which may hold a signature.
 */
#pragma once

#include "guest/guest.h"

#define FETCH_MAX_REDIRECTS 10
#define FETCH_SILENCE_MS (2 * MINUTE_MS)

struct fetcher {
    struct guest *guest;
    int program_fd; /* of firsthand-fetch */
    void *state;
    /* This is called several times a second. Its failure ends the fetch. */
    int (*check)(void *state, struct err *e);
};

struct fetch_sink {
    void *state;
    int (*write)(void *state, const void *bytes, size_t length, struct err *e);
};

struct fetch_request {
    const char *url;
    const char *accept;        /* may be NULL */
    const char *authorization; /* goes only to the URL's own origin; may be NULL */
    bool insecure;             /* certificates are not checked, and HTTPS may redirect to HTTP */
    struct fetch_sink sink;    /* gets the body of a 200 */
};

struct fetch_result {
    int status;
    char challenge[2048]; /* WWW-Authenticate, unless another origin sent it */
};

int fetch_get(const struct fetcher *fetcher, const struct fetch_request *request,
              struct fetch_result *out, struct err *e);

/* A sink's state that keeps up to `limit` bytes in memory. */
struct fetched_text {
    struct buf text;
    size_t limit;
};

int fetched_text_write(void *fetched, const void *bytes, size_t length, struct err *e);
void fetched_text_free(struct fetched_text *fetched);

#define err_fetch(e, ...) err_refuse(e, -EINVAL, REFUSED_BUILD_FAILED, __VA_ARGS__)
