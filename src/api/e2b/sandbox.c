#include "api/e2b/sandbox.h"

#include <string.h>

#include "api/authentication.h"
#include "api/e2b/identity.h"
#include "api/e2b/replies.h"
#include "base/text.h"
#include "catalog/snapshots.h"
#include "sandbox/sessions.h"

#define ANNOTATION "e2b"

json_t *e2b_notes(const struct sandbox_row *sandbox)
{
    const char *text = json_text(sandbox->settings.annotations, ANNOTATION);
    return text ? json_loads(text, 0, NULL) : json_object();
}

int e2b_set_notes(struct settings_patch *patch, const json_t *notes, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    json_append(&text, notes);
    json_decref(patch->values.annotations);
    patch->values.annotations = text.failed ? NULL : json_pack("{ss}", ANNOTATION, text.bytes);
    return patch->values.annotations ? 0 : err_no_memory(e);
}

bool e2b_sandbox_exists(const struct sandbox_view *view)
{
    bool is_discarding = view->session.status == STATUS_STOPPING &&
                         sandbox_deletion_time(&view->sandbox, &view->session) == DELETE_AT_ONCE;
    return e2b_owns(&view->sandbox) && !sandbox_is_expired(&view->sandbox) && !is_discarding;
}

bool e2b_sandbox_runs(const struct sandbox_view *view)
{
    return view->session.status == STATUS_RUNNING;
}

int e2b_sandbox_get(const struct request *request, struct sandbox_view *out, struct err *e)
{
    int result = sandbox_get(request_service(request), request_project(request),
                             request_param(request, "name"), out, e);
    if (result < 0 && result != -ENOENT)
        return result;
    return result == 0 && e2b_sandbox_exists(out) ? 0 : err_no_sandbox(e);
}

int e2b_sandbox_get_running(const struct request *request, struct sandbox_view *out, struct err *e)
{
    if (e2b_sandbox_get(request, out, e) < 0)
        return err_code(e);
    return e2b_sandbox_runs(out) ? 0
                                 : err_conflict(e, "the sandbox is paused; connect to it first");
}

static json_t *common_json(const struct sandbox_row *sandbox, const json_t *notes)
{
    return json_pack("{ss sO sO* ss ss sI sI}", "sandboxID", sandbox->name, "templateID",
                     json_object_get(notes, "templateID"), "alias", json_object_get(notes, "alias"),
                     "clientID", "firsthand", "envdVersion", E2B_ENVD_VERSION, "cpuCount",
                     sandbox->settings.vcpus, "memoryMB", sandbox->settings.memory_mb);
}

/* A sandbox's tokens let their holder change things in it, so a read-only caller gets none. */
static int add_access(const struct request *request, const struct sandbox_row *sandbox,
                      json_t *object, struct err *e)
{
    struct service *service = request_service(request);
    char envd[E2B_TOKEN_SIZE], traffic[E2B_TOKEN_SIZE], subject[E2B_SUBJECT_SIZE];
    e2b_subject(sandbox->id, sandbox->created_at, subject);
    if (json_object_set_new(object, "domain", e2b_domain(request)) < 0)
        return err_no_memory(e);
    if (authorise_write(request, e) < 0)
        return 0;
    if (e2b_token_make(service, TOKEN_FOR_ENVD, subject, envd, e) < 0 ||
        e2b_token_make(service, TOKEN_FOR_TRAFFIC, subject, traffic, e) < 0)
        return err_code(e);
    json_t *tokens = json_pack("{ss ss}", "envdAccessToken", envd, "trafficAccessToken", traffic);
    return json_object_update_new(object, tokens) < 0 ? err_no_memory(e) : 0;
}

int e2b_sandbox_json(const struct request *request, const struct sandbox_row *sandbox, json_t **out,
                     struct err *e)
{
    AUTO_JSON json_t *notes = e2b_notes(sandbox), *object = common_json(sandbox, notes);
    if (add_access(request, sandbox, object, e) < 0)
        return err_code(e);
    *out = TAKE(object);
    return 0;
}

int e2b_reply_sandbox(struct request *request, unsigned status, const struct sandbox_row *sandbox,
                      struct err *e)
{
    json_t *object;
    if (e2b_sandbox_json(request, sandbox, &object, e) < 0)
        return err_code(e);
    return reply_json_status(request, status, object, e);
}

static json_t *mounts_json(const struct mount_list *list)
{
    json_t *mounts = json_array();
    for (const struct drive_mount *m = list->at; m < list->at + list->count; m++)
        json_array_append_new(mounts, json_pack("{ss ss}", "name", m->drive, "path", m->path));
    return mounts;
}

json_t *e2b_listed_json(const struct sandbox_row *sandbox)
{
    const struct sandbox_settings *settings = &sandbox->settings;
    AUTO_JSON json_t *notes = e2b_notes(sandbox), *object = common_json(sandbox, notes);
    int64_t kept = settings->stopped_lifetime;
    /* clang-format off */
    json_t *state = json_pack("{so so sI ss sO so so so}",
        "startedAt", e2b_time(sandbox->created_at),
        "endAt", e2b_time(sandbox->expires_at ? sandbox->expires_at : sandbox->status_updated_at),
        "diskSizeMB", (json_int_t)json_int(notes, "diskSizeMB"),
        "state", sandbox->status == STATUS_STOPPED ? "paused" : "running",
        "metadata", settings->tags,
        "volumeMounts", mounts_json(&settings->mounts),
        "pausedRetentionSeconds", kept ? json_integer(kept / SECOND_MS) : json_null(),
        "expiresAt", sandbox->delete_at ? e2b_time(sandbox->delete_at) : json_null());
    /* clang-format on */
    return json_object_update_new(object, state) < 0 ? NULL : TAKE(object);
}

static const char *pause_mode(struct service *service, const struct sandbox_row *sandbox)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    struct err unknown;
    if (sandbox->status != STATUS_STOPPED)
        return NULL;
    snapshot_find(service, sandbox->project_id, sandbox->snapshot_id, &snapshot, &unknown);
    return *snapshot.memory_checksum ? "full" : "filesystem";
}

int e2b_detail_json(const struct request *request, const struct sandbox_view *view, json_t **out,
                    struct err *e)
{
    const struct sandbox_row *sandbox = &view->sandbox;
    AUTO_JSON json_t *notes = e2b_notes(sandbox), *object = e2b_listed_json(sandbox);
    /* clang-format off */
    json_t *detail = json_pack("{sO* sO* s{ss sb} ss*}",
        "network", json_object_get(notes, "network"),
        "allowInternetAccess", json_object_get(notes, "allowInternetAccess"),
        "lifecycle", "onTimeout", sandbox->settings.persistent ? "pause" : "kill",
                     "autoResume", sandbox->settings.wake_on_visit,
        "pauseMode", pause_mode(request_service(request), sandbox));
    /* clang-format on */
    if (json_object_update_new(object, detail) < 0)
        return err_no_memory(e);
    if (add_access(request, sandbox, object, e) < 0)
        return err_code(e);
    *out = TAKE(object);
    return 0;
}
