/* What anyone, or any tenant, may ask of a host: its health, its keys and its boundary. */
#include "api/native/native.h"
#include "api/scopes.h"
#include "guest/boundary.h"
#include "proxy/preview.h"
#include "proxy/preview_forward.h"
#include "sandbox/admission.h"

static int get_health(struct request *request, struct err *e)
{
    return reply_json(request, json_pack("{ss ss}", "status", "ok", "version", FIRSTHAND_VERSION),
                      e);
}

/*
 * Anyone may ask, and a check takes a connection to the database. So one check runs at a time, and
 * it answers for everyone who asked before it began.
 */
static int check_ready_in_turn(struct service *service, struct err *e)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic uint64_t checks_begun;
    static struct err failure;
    static int result;
    uint64_t begun_before_us = checks_begun;
    LOCKED(&lock);
    if (checks_begun == begun_before_us) {
        checks_begun++;
        result = admission_check_ready(service, &failure);
    }
    *e = failure;
    return result;
}

static int get_readiness(struct request *request, struct err *e)
{
    if (check_ready_in_turn(request_service(request), e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{ss}", "status", "ready"), e);
}

static int get_keys(struct request *request, struct err *e)
{
    return reply_json(request, keyring_public_keys(request_service(request)->keyring), e);
}

static int get_boundary(struct request *request, struct err *e)
{
    return reply_json(request, boundary_describe(), e);
}

static int accept_tunnel(struct request *request, struct err *e)
{
    return preview_accept_tunnel(request_service(request), request, e);
}

const struct route native_host_routes[] = {
    {"GET", "/health", get_health, ACCESS_PUBLIC, this_host, .answers_head = true},
    {"GET", "/ready", get_readiness, ACCESS_PUBLIC, this_host, .answers_head = true},
    {"GET", "/v1/keys", get_keys, ACCESS_PUBLIC, this_host, .answers_head = true},
    {"GET", "/v1/boundary", get_boundary, ACCESS_READ, any_host, .answers_head = true,
     .scoped = handler_keeps_scope},
    {"GET", PORT_TUNNEL_PATH, accept_tunnel, ACCESS_PUBLIC, .runs_on = this_host},
    {0},
};
