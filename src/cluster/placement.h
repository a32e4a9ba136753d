/*
 * placement.h: which host should answer a request.
 *
 * These only advise: the host that acts checks again inside its transaction. For an object that
 * does not exist, the answer is always "here".
 */
#pragma once

#include "records/rows.h"

struct service;

struct destination {
    char node[ID_SIZE];         /* empty: this host */
    char address[ADDRESS_SIZE]; /* its tenants' listener, such as http://10.0.0.5:7420 */
};

/* The host that runs the session, or holds its logs. */
int placement_of_session(struct service *service, const char *project, const char *session_id,
                         struct destination *out, struct err *e);

enum sandbox_need {
    NEED_ITS_HOST,         /* the one that runs it or keeps its disk, if any does */
    NEED_ITS_HOST_OR_ROOM, /* to resume it, or to fork it live */
    NEED_ROOM_FOR_COPY,    /* to fork its current snapshot */
};

int placement_of_sandbox(struct service *service, const char *project, const char *name,
                         enum sandbox_need need, struct destination *out, struct err *e);
/* Chooses a host with room whose runtime fits the snapshot, which is "" for none. */
int placement_for_start(struct service *service, const char *project, const char *snapshot_id,
                        int64_t memory_mb, struct destination *out, struct err *e);
