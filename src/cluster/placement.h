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

/* That host, unless it has gone. */
int placement_of_node(struct service *service, const char *id, struct destination *out,
                      struct err *e);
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
/* The same with `mounts` in place of the sandbox's own, which a fork does not get. */
int placement_of_fork(struct service *service, const char *project, const char *name,
                      enum sandbox_need need, const struct mount_list *mounts,
                      struct destination *out, struct err *e);

struct start_needs {
    const char *snapshot_id; /* "" for none */
    int64_t memory_mb;
    const struct mount_list *mounts; /* NULL for none */
};

/* Chooses a host with room whose runtime fits the snapshot and the drives. */
int placement_for_start(struct service *service, const char *project,
                        const struct start_needs *needs, struct destination *out, struct err *e);
