#include "client/tenant.h"

#include <string.h>

#include "base/id.h"
#include "base/text.h"
#include "client/capacity.h"
#include "command/output.h"
#include "command/progress.h"

int tenant_call_slow(struct client *client, const char *label, const char *method, const char *path,
                     const json_t *body, json_t **reply, struct err *e)
{
    AUTO_PROGRESS struct progress *progress = progress_start(label, PROGRESS_TIME, 0);
    return client_call(client, method, path, body, reply, e);
}

int suggest_listing(struct err *e, const char *listing)
{
    if (e->code != -ENOENT)
        return err_code(e);
    return err_set(e, -ENOENT, "%s\n`firsthand %s` lists those of this project.", e->text, listing);
}

int tenant_create(const struct call *call, struct client *client, const json_t *settings,
                  json_t **envelope, struct err *e)
{
    struct capacity_wait wait = {.call = call};
    int result;
    do
        result =
            tenant_call_slow(client, "Starting", "POST", "/v3/sandboxes", settings, envelope, e);
    while (capacity_await(&wait, client, result));
    if (result < 0)
        return result;
    warn_of_image(*envelope);
    if (!json_is_false(json_object_get(settings, "processes")))
        warn_of_boot(*envelope);
    return 0;
}

void warn_of_boot(const json_t *envelope)
{
    const char *reason = json_text(json_object_get(envelope, "session"), "bootReason");
    if (reason)
        print_notice("warning: %s has booted from its disk, without its processes: %s",
                     envelope_name(envelope), reason);
}

void warn_of_image(const json_t *reply)
{
    if (json_text(reply, "imageWarning"))
        print_notice("warning: %s", json_text(reply, "imageWarning"));
}

static int get_sandbox(struct client *client, const char *name, const char *query,
                       json_t **envelope, struct err *e)
{
    /* These names would match the route of a list, and not that of a sandbox. */
    bool reserved =
        text_equal(name, "sessions") || text_equal(name, "snapshots") || text_equal(name, "drives");
    if (reserved || !name_is_valid(name))
        return err_set(e, -EINVAL, "\"%s\" cannot be the name of a sandbox", name);
    char path[NAME_SIZE + 64];
    TEXT_FORMAT(path, "/v2/sandboxes/%s?%s", name, query);
    if (tenant_call_slow(client, "Resuming", "GET", path, NULL, envelope, e) < 0)
        return suggest_listing(e, "ls");
    return 0;
}

int tenant_find(struct client *client, const char *name, json_t **envelope, struct err *e)
{
    return get_sandbox(client, name, "resume=false", envelope, e);
}

int tenant_find_with_usage(struct client *client, const char *name, json_t **envelope,
                           struct err *e)
{
    return get_sandbox(client, name, "usage=true", envelope, e);
}

int tenant_resume(struct client *client, const char *name, json_t **envelope, struct err *e)
{
    if (get_sandbox(client, name, "resume=true", envelope, e) < 0)
        return err_code(e);
    if (json_flag(*envelope, "resumed"))
        warn_of_boot(*envelope);
    if (json_flag(*envelope, "filesDiscarded"))
        print_notice(
            "warning: %s is not persistent, so the files that its last session wrote are gone.",
            name);
    return 0;
}

int tenant_resume_from_disk(struct client *client, const char *name, json_t **envelope,
                            struct err *e)
{
    return get_sandbox(client, name, "resume=true&processes=false", envelope, e);
}

int tenant_stop(struct client *client, const json_t *envelope, json_t **reply, struct err *e)
{
    const char *path = API_PATH("/v2/sandboxes/sessions/%s/stop", envelope_session_id(envelope));
    return tenant_call_slow(client, "Stopping", "POST", path, NULL, reply, e);
}

int tenant_stop_or_remove(struct client *client, const json_t *envelope, bool keep, struct err *e)
{
    const char *name = envelope_name(envelope);
    const char *path =
        keep ? API_PATH("/v2/sandboxes/sessions/%s/stop", envelope_session_id(envelope))
             : API_PATH("/v2/sandboxes/%s", name);
    int result = client_call(client, keep ? "POST" : "DELETE", path, NULL, NULL, e);
    if (result < 0 && (keep || result != -ENOENT))
        return err_wrap(e, "%s sandbox %s", keep ? "stopping" : "removing", name);
    return 0;
}

json_t *envelope_flatten(const json_t *envelope)
{
    json_t *record = json_copy(json_object_get(envelope, "sandbox"));
    json_object_update_missing(record, (json_t *)envelope);
    json_object_del(record, "sandbox");
    return record;
}

const char *envelope_name(const json_t *envelope)
{
    return json_text(json_object_get(envelope, "sandbox"), "name");
}

const char *envelope_session_id(const json_t *envelope)
{
    return json_text(json_object_get(envelope, "session"), "id");
}

bool envelope_is_running(const json_t *envelope)
{
    return text_equal(json_text(json_object_get(envelope, "sandbox"), "status"), "running");
}

void envelope_announce_routes(const json_t *envelope)
{
    size_t index;
    json_t *route;
    json_array_foreach (json_object_get(envelope, "routes"), index, route) {
        const char *token = json_text(route, "token");
        if (json_text(route, "url") && !json_flag(route, "system"))
            print_notice("%sport %jd is at %s%s%s", json_flag(route, "private") ? "private " : "",
                         (intmax_t)json_int(route, "port"), json_text(route, "url"),
                         token ? "/?firsthand_port_token=" : "", token ? token : "");
    }
}

int tenant_each(const struct call *call, struct client *client, const json_t *items,
                item_action *act, struct err *e)
{
    AUTO_JSON json_t *records = json_array();
    int status = EXIT_SUCCESS;
    size_t index;
    json_t *item;
    json_array_foreach (items, index, item) {
        AUTO_JSON json_t *record = NULL;
        if (act(call, client, json_string_value(item), &record, e) < 0) {
            if (e->code == -ECONNREFUSED)
                return e->code;
            print_notice("%s", e->text);
            status = EXIT_FINDING;
        } else if (call_has(call, "json")) {
            if (json_array_append(records, record) < 0)
                return err_no_memory(e);
        } else if (print_line(json_string_value(item), e) < 0) {
            return err_code(e);
        }
    }
    return call_has(call, "json") && print_json(records, e) < 0 ? err_code(e) : status;
}

int tenant_each_operand(const struct call *call, item_action *act, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *items = json_array();
    for (size_t i = 0; i < call->operand_count; i++) {
        const char *operand = call->operands[i];
        if (json_array_append_new(items, json_string_lossy(operand, strlen(operand))) < 0)
            return err_no_memory(e);
    }
    return client_open(call, &client, e) < 0 ? err_code(e)
                                             : tenant_each(call, client, items, act, e);
}
