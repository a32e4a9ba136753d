/* What crosses out of a guest: the list of all of it, and one session's telemetry. */
#include "api/held_command.h"
#include "guest/boundary.h"
#include "guest/telemetry.h"

static int get_boundary(struct request *request, struct err *e)
{
    return reply_json(request, boundary_describe(), e);
}

static int get_telemetry(struct request *request, struct err *e)
{
    json_t *values;
    AUTO_LIVE_SESSION struct live_session *session = NULL;
    if (hold_requested_session(request, &session, e) < 0 ||
        guest_read_telemetry(session_guest(session), &values, e) < 0)
        return err_code(e);
    return reply_json(request,
                      json_pack("{so s[s]}", "telemetry", values, "guestReported", "telemetry"), e);
}

static const struct route boundary_routes[] = {
    {"GET", "/v1/boundary", get_boundary, .access = ACCESS_READ, .answers_head = true},
    {"GET", SESSION_PATH "/telemetry", get_telemetry, .access = ACCESS_READ},
    {0},
};
REGISTER_ROUTES(boundary_routes);
