/* placements.h: the usual answers to where a route must run. */
#pragma once

#include "api/route.h"

/* The route needs only the records and the store, which every host shares. */
placement any_host;
/* The route is about the host that takes the request. */
#define this_host any_host
/* The host that runs the path's {session}, or holds its logs. */
placement session_host;
/* The host that runs the sandbox that the path's {name} names, or has its unsaved disk. */
placement sandbox_host;

/* For an API's own placements: chooses for the sandbox that the path's {name} names. */
int choose_for_sandbox(const struct request *request, enum sandbox_need need,
                       struct host_choice *out, struct err *e);
/* Chooses a host for a new session. */
int choose_for_start(const struct request *request, const struct start_needs *needs,
                     struct host_choice *out, struct err *e);
/* Chooses a host with room whose runtime can mount all of the snapshots. Any may be NULL. */
int choose_with_room(const struct request *request, const char *const *snapshots, size_t count,
                     int64_t memory_mb, struct host_choice *out, struct err *e);
