#include "api/vercel/sdk1.h"

#include "api/shared_json.h"
#include "api/vercel/objects.h"
#include "base/fields.h"
#include "base/text.h"

/* As long as the logs of its commands are kept. */
#define STOPPED_FOR_MS (7 * DAY_MS)

bool is_from_sdk1(const struct request *request)
{
    const char *target = request_target(request);
    return text_after(target, SDK1_PATH) || text_after(target, "/api" SDK1_PATH);
}

/* SDK 1 can neither resume nor delete, so a stopped sandbox would only use up quotas. */
void sdk1_add_defaults(struct settings_patch *settings)
{
    if (settings->values.persistent)
        return;
    PATCH(settings, PERSISTENT, persistent) = false;
    PATCH(settings, STOPPED_LIFETIME, stopped_lifetime) = STOPPED_FOR_MS;
}

/* SDK 1 insists on a runtime, which only the sandbox's row has. That row may have been deleted. */
static int add_runtime(struct service *service, const struct session_row *session, json_t *object,
                       struct err *e)
{
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    int found = row_get(service->db, &sandbox_table, session->sandbox_id, &sandbox, e);
    if (found < 0)
        return found;
    const char *runtime = json_text(sandbox.settings.annotations, "runtime");
    if (!runtime)
        runtime = found ? sandbox.image_name : session->image_id;
    return json_object_set_new(object, "runtime", json_string(runtime)) < 0 ? err_no_memory(e) : 0;
}

int session_json_for(const struct request *request, const struct session_row *session, json_t **out,
                     struct err *e)
{
    AUTO_JSON json_t *object = session_json(session);
    if (!object)
        return err_no_memory(e);
    if (is_from_sdk1(request) && add_runtime(request_service(request), session, object, e) < 0)
        return err_code(e);
    *out = TAKE(object);
    return 0;
}

json_t *snapshot_json_for(const struct request *request, const struct snapshot_row *snapshot)
{
    AUTO_JSON json_t *object = snapshot_json(snapshot);
    if (is_from_sdk1(request) &&
        json_object_set_new(object, "sourceSandboxId", json_string(snapshot->session_id)) < 0)
        return NULL;
    return TAKE(object);
}

const char *command_sandbox_id(const struct request *request)
{
    return is_from_sdk1(request) ? request_param(request, "session") : NULL;
}

int reply_session(struct request *request, const struct session_row *session, json_t *more,
                  struct err *e)
{
    AUTO_JSON json_t *reply = more;
    json_t *object;
    if (session_json_for(request, session, &object, e) < 0)
        return err_code(e);
    if (json_object_set_new(reply, is_from_sdk1(request) ? "sandbox" : "session", object) < 0)
        return err_no_memory(e);
    return reply_json(request, TAKE(reply), e);
}

int reply_session_and_routes(struct request *request, const struct session_row *session,
                             struct err *e)
{
    json_t *routes;
    if (routes_json(request, session->sandbox_id, &routes, e) < 0)
        return err_code(e);
    return reply_session(request, session, json_pack("{so}", "routes", routes), e);
}
