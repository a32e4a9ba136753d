/* What the programs in a session have published. */
#include "api/vercel/held_command.h"
#include "api/vercel/vercel.h"
#include "guest/telemetry.h"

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

const struct route vercel_telemetry_routes[] = {
    {"GET", SESSION_PATH "/telemetry", get_telemetry, ACCESS_READ, .runs_on = session_host},
    {0},
};
