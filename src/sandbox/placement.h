/*
 * placement.h: which host should answer a request.
 *
 * These only advise: the host that acts checks again inside its transaction. With one host, or
 * for an object that does not exist, the answer is always "here".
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
/* The host that runs the sandbox or keeps its disk; failing that, if `may_start`, one with room. */
int placement_of_sandbox(struct service *service, const char *project, const char *name,
                         bool may_start, struct destination *out, struct err *e);
/* A host with room whose runtime fits the snapshot ("" for none), preferably one that has read it.
 */
int placement_for_start(struct service *service, const char *project, const char *snapshot_id,
                        int64_t memory_mb, struct destination *out, struct err *e);
