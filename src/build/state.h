/* state.h: what the parts of one build share. */
#pragma once

#include "build/context.h"
#include "build/events.h"
#include "build/request.h"
#include "snapshot/record.h"

struct build {
    struct service *service;
    struct project_row project;
    struct tenant *tenant; /* set while the build counts against the project's quota */
    struct build_request request;
    struct dockerfile dockerfile;
    struct scratch scratch;
    struct context context;
    struct build_events *events;
    int64_t budget;                 /* the work that expansions and wildcards may still take */
    struct project_image_row image; /* the result */
    struct build_row row;           /* unless it is a recipe's, whose row is background.c's */
    pthread_t thread;
    bool has_thread;
};

/* A disk between two steps: a snapshot, or an image on which no step has run yet. */
struct build_disk {
    char snapshot[ID_SIZE], image[ID_SIZE];
    char checksum[CHECKSUM_SIZE];
};

#define err_build(e, ...) err_refuse(e, -EINVAL, REFUSED_BUILD_FAILED, __VA_ARGS__)
