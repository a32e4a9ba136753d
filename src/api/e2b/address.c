#include "api/e2b/address.h"

#include <string.h>

#include "api/e2b/identity.h"
#include "base/text.h"
#include "project/activity.h"
#include "proxy/preview_forward.h"
#include "sandbox/sandbox_rows.h"
#include "sandbox/sandboxes.h"
#include "sandbox/wake.h"

#define ID_HEADER "E2b-Sandbox-Id"

static uint16_t read_port(const char *text, size_t length)
{
    char digits[8];
    uint64_t port;
    bool is_number = length < sizeof digits && TEXT_FORMAT(digits, "%.*s", (int)length, text) &&
                     text_to_u64(digits, &port);
    return is_number && port <= UINT16_MAX ? (uint16_t)port : 0;
}

/* The API's own name could look like one of these, so it takes envd's port or an id of ours. */
static bool parse_host(const char *host, struct e2b_address *out)
{
    size_t digits = strspn(host, "0123456789");
    if (host[digits] != '-' || !(out->port = read_port(host, digits)))
        return false;
    const char *id = host + digits + 1;
    if (e2b_id_parse(id, strcspn(id, ".:"), out->sandbox_id))
        return true;
    *out->sandbox_id = '\0';
    return out->port == ENVD_PORT;
}

bool e2b_address_parse(const char *host, const char *id, const char *port, struct e2b_address *out)
{
    if (host && parse_host(host, out))
        return true;
    if (!id || !e2b_id_parse(id, strlen(id), out->sandbox_id))
        *out->sandbox_id = '\0';
    out->port = port ? read_port(port, strlen(port)) : ENVD_PORT;
    return id != NULL;
}

bool e2b_address_of(const struct request *request, struct e2b_address *out)
{
    return e2b_address_parse(request_header(request, "Host"), request_header(request, ID_HEADER),
                             request_header(request, "E2b-Sandbox-Port"), out);
}

static void target_free(void *kept)
{
    struct e2b_target *target = kept;
    sandbox_row_clear(&target->sandbox);
    share_give_back_drop(&target->share);
    free(target);
}

int e2b_target_find(struct request *request, const struct e2b_address *address,
                    struct e2b_target **out, struct err *e)
{
    struct e2b_target *target = *out = calloc(1, sizeof *target);
    if (!target)
        return err_no_memory(e);
    request_keep(request, target, target_free);
    target->port = address->port;
    int found =
        sandbox_find_by_id(request_service(request), address->sandbox_id, &target->sandbox, e);
    if (found < 0)
        return found;
    return found && e2b_owns(&target->sandbox) && !sandbox_is_expired(&target->sandbox)
               ? 0
               : err_not_running(e);
}

struct e2b_target *e2b_target(const struct request *request)
{
    return request_kept(request);
}

static struct port_target port_of(const struct e2b_target *target)
{
    struct port_target port;
    port_target_of(&target->sandbox, target->port == ENVD_PORT ? 0 : target->port, &port);
    return port;
}

int e2b_target_host(const struct request *request, struct host_choice *out, struct err *e)
{
    const struct port_target port = port_of(e2b_target(request));
    out->may_run_here = port.wakes;
    return preview_placement(request_service(request), &port, &out->destination, e);
}

static bool pause_for_wake(void *request)
{
    enum { PAUSE_MS = 25 };
    clock_sleep_ms(PAUSE_MS);
    return !request_is_abandoned(request);
}

int e2b_target_hold(struct request *request, struct live_session **out, struct err *e)
{
    struct service *service = request_service(request);
    struct sandbox_row *sandbox = &e2b_target(request)->sandbox;
    const struct port_target port = port_of(e2b_target(request));
    const struct visitor visitor = {request, pause_for_wake};
    if ((port.wakes && wake_is_needed(service, &port) &&
         (wake_for_visit(service, &port, &visitor, e) < 0 ||
          sandbox_reload(service, sandbox, e) < 0)) ||
        session_hold(service, sandbox->project_id, sandbox->session_id, out, e) < 0) {
        bool is_stopped = e->code == -ENOENT || e->code == -ESTALE || e->code == -EBUSY;
        return e->reason && is_stopped ? err_not_running(e) : err_code(e);
    }
    return 0;
}

void e2b_target_note(const struct request *request, const char *verb)
{
    activity_note(request_service(request), request_project(request), request_actor(request), verb,
                  e2b_target(request)->sandbox.session_id);
}

void e2b_reply_bad_gateway(struct request *request, const char *message)
{
    struct e2b_address address;
    struct err ignored;
    char id[ID_SIZE] = "";
    if (e2b_address_of(request, &address) && *address.sandbox_id)
        e2b_id_of(address.sandbox_id, id);
    reply_json_status(request, 502,
                      json_pack("{si ss ss so*}", "code", 502, "message", message, "sandboxId", id,
                                "port",
                                address.port == ENVD_PORT ? NULL : json_integer(address.port)),
                      &ignored);
}
