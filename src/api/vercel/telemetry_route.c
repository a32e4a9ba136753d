/* What the programs in a session have published, and what its network has done. */
#include "api/vercel/held_command.h"
#include "api/vercel/vercel.h"
#include "guest/network_log.h"
#include "guest/telemetry.h"
#include "sandbox/session_network.h"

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

static int get_network_log(struct request *request, struct err *e)
{
    AUTO_FD int shared_fd = -1, dir_fd = -1;
    json_t *log;
    if (session_open_network_log(request_service(request), request_project(request),
                                 request_param(request, "session"), &shared_fd, &dir_fd, e) < 0 ||
        (dir_fd < 0 ? network_log_read(shared_fd, &log, e) : network_log_load(dir_fd, &log, e)) < 0)
        return err_code(e);
    return reply_json(request, log, e);
}

const struct route vercel_telemetry_routes[] = {
    {"GET", SESSION_PATH "/telemetry", get_telemetry, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {"GET", SESSION_PATH "/network-log", get_network_log, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {0},
};
