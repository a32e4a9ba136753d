/* Keeps track of the requests that the end of this process would cut short. */
#include "base/clock.h"
#include "base/pause_point.h"
#include "http/state.h"

/* A request that has run for this long is not expected to end soon. */
enum { BRIEF_REQUEST_MS = SECOND_MS };

bool drain_admit(struct request *request)
{
    struct drain *drain = &request->server->drain;
    LOCKED(&drain->lock);
    if (drain->refuses_requests)
        return false;
    request->is_awaited = request->terms.is_accounted;
    if (request->is_awaited)
        LIST_INSERT_HEAD(&drain->awaited, request, awaited_link);
    return true;
}

void request_allow_cutting(struct request *request)
{
    if (!request->is_awaited)
        return;
    LOCKED(&request->server->drain.lock);
    LIST_REMOVE(request, awaited_link);
    request->is_awaited = false;
}

void server_stop_accepting(struct server *server)
{
    server->drain.has_begun = true;
    server->drain.listen_fd = MHD_quiesce_daemon(server->daemon);
}

void server_refuse_requests(struct server *server)
{
    pause_point("drain-before-refusing");
    LOCKED(&server->drain.lock);
    server->drain.refuses_requests = true;
    /* Their clients then make new connections, which wait for the next daemon. */
    idle_connections_close(&server->idle);
}

static bool is_long(const struct request *request, int64_t now)
{
    return request->terms.body == BODY_IS_STREAMED || request->is_replying ||
           now - request->started_at > BRIEF_REQUEST_MS;
}

void server_add_load(struct server *server, struct server_load *load)
{
    int64_t now = clock_steady_ms();
    load->connections += server->idle.open_count;
    LOCKED(&server->drain.lock);
    for (const struct request *request = LIST_FIRST(&server->drain.awaited); request;
         request = LIST_NEXT(request, awaited_link)) {
        load->requests++;
        load->long_requests += is_long(request, now);
    }
}
