/* reference.h: a container image's name, such as "node:24" or "host:5000/team/app@sha256:...". */
#pragma once

#include "image/digest.h"

#define DOCKER_HUB "docker.io"

struct reference {
    char registry[264];             /* in lower case, with its port if it has one */
    char repository[264];           /* these two are safe in a URL's path */
    char version[DIGEST_TEXT_SIZE]; /* the digest if there is one, and else the tag */
};

/* A name with no registry is Docker Hub's. One that is malformed is a refusal. */
int reference_parse(const char *text, struct reference *out, struct err *e);
