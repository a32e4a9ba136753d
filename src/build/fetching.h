/* fetching.h: an empty sandbox under the build's network policy, through which the host fetches. */
#pragma once

#include "build/step.h"
#include "fetch/fetch.h"

struct fetching {
    struct exclusive_sandbox sandbox;
    struct fetcher fetcher;
};

/* Call fetching_close even after a failure. It may be called twice. */
int fetching_open(struct build *build, struct fetching *out, struct err *e);
void fetching_close(struct fetching *fetching);

/* Fetches a URL into the build's scratch file, with no credentials but those in the URL. */
int fetch_url(struct build *build, const char *url, struct scratch_file *out, struct err *e);
