/* What a project's sandboxes are using, and what it has used. The host has measured all of it. */
#include "api/native/native.h"
#include "api/shared_json.h"
#include "api/usage_reply.h"
#include "api/vercel/vercel.h"
#include "sandbox/sessions.h"
#include "sandbox/usage.h"

static int get_report(struct request *request, struct err *e)
{
    return reply_usage_report(request, request_project(request), false, e);
}

static int list_live(struct request *request, struct err *e)
{
    return reply_live_usage(request, request_project(request), false, e);
}

static int get_history(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    AUTO(session_row_clear) struct session_row session = {0};
    struct usage_sample samples[USAGE_HISTORY_SAMPLES];
    if (session_find(service, request_project(request), request_param(request, "session"), &session,
                     e) < 0)
        return err_code(e);
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session.id);
    size_t count = live ? usage_read_history(live, samples) : 0;
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, usage_sample_json(&samples[i]));
    return reply_json(request, json_pack("{so}", "samples", list), e);
}

const struct route native_usage_routes[] = {
    {"GET", "/v1/usage", get_report, ACCESS_READ, .runs_on = any_host},
    {"GET", "/v1/usage/live", list_live, ACCESS_READ, any_host, .answers_head = true,
     .scoped = handler_keeps_scope},
    {"GET", SESSION_PATH "/usage", get_history, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {0},
};
