/* Snapshots. Each is named as one of the project's images, so it outlasts its sandbox. */
#include "api/e2b/e2b.h"
#include "api/e2b/replies.h"
#include "api/e2b/sandbox.h"
#include "api/e2b/templates.h"
#include "base/text.h"
#include "catalog/project_images.h"
#include "image/config.h"
#include "sandbox/session_calls.h"

/* An image does not expire, so this counts from when the snapshot has lost its name and users. */
#define LIFETIME_WITHOUT_NAME HOUR_MS

static json_t *snapshot_json(const struct project_image_row *image)
{
    struct e2b_reference own = {0};
    e2b_reference_split(image->name, &own);
    json_t *id = json_sprintf("%s:%s", own.name, *own.tag ? own.tag : E2B_DEFAULT_TAG);
    bool has_name = !text_equal(image->name, image->snapshot_id);
    return json_pack("{so s[O*]}", "snapshotID", id, "names", has_name ? id : NULL);
}

static int read_name(const struct request *request, char out[static IMAGE_NAME_SIZE], struct err *e)
{
    const char *text = json_text(request_body(request), "name");
    struct e2b_reference wanted;
    *out = '\0';
    if (!text || !*text)
        return 0;
    if (e2b_reference_read_new(text, &wanted, e) < 0)
        return err_code(e);
    return e2b_image_name(wanted.name, *wanted.tag ? wanted.tag : E2B_DEFAULT_TAG, out, e);
}

/* Gives the settings of the sandbox's image, with the sandbox's own laid over them. */
static int settings_of(struct service *service, const struct sandbox_settings *own,
                       const struct snapshot_row *snapshot, json_t **out, struct err *e)
{
    static const char *const identity[] = {"E2B_SANDBOX", "E2B_SANDBOX_ID", "E2B_TEMPLATE_ID"};
    AUTO_JSON json_t *changes =
        json_pack("{so ss* ss* sO? sO? sI sI sn sn}", "env", json_copy(own->env), "user",
                  *own->user ? own->user : NULL, "workdir", *own->workdir ? own->workdir : NULL,
                  "start", own->start, "ready", own->ready, "vcpus", (json_int_t)own->vcpus,
                  "memoryMB", (json_int_t)own->memory_mb, "buildId", "pulledFrom");
    if (!changes)
        return err_no_memory(e);
    for (size_t i = 0; i < COUNT_OF(identity); i++)
        json_object_del(json_object_get(changes, "env"), identity[i]);
    if (project_image_config_of(service, snapshot, out, e) < 0)
        return err_code(e);
    return image_config_override(*out, changes, e);
}

static int take_snapshot(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"name", FIELD_TEXT, 0, IMAGE_NAME_SIZE - 1, .nullable = true},
        {"memory", FIELD_FLAG, .nullable = true},
        {0}};
    struct service *service = request_service(request);
    const char *project = request_project(request);
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    AUTO(session_outcome_clear) struct session_outcome taken = {0};
    AUTO(project_image_row_clear) struct project_image_row image = {0};
    AUTO_JSON json_t *config = NULL;
    char name[IMAGE_NAME_SIZE];
    if (e2b_sandbox_get_running(request, &view, e) < 0 ||
        fields_check(request_body(request), fields, NULL, e) < 0 ||
        read_name(request, name, e) < 0 ||
        project_image_check_room(service, request_project_row(request), name, e) < 0)
        return err_code(e);
    const struct snapshot_request wanted = {
        LIFETIME_WITHOUT_NAME, .keep_running = true,
        .processes = !json_is_false(json_object_get(request_body(request), "memory")) &&
                     runtime_traits(service->runtime)->saves_memory &&
                     !view.sandbox.settings.mounts.count};
    request_set_object(request, view.session.id);
    if (session_snapshot(service, project, view.session.id, &wanted, &taken, e) < 0 ||
        settings_of(service, &view.sandbox.settings, &taken.snapshot, &config, e) < 0 ||
        project_image_adopt(service, project, *name ? name : taken.snapshot.id, taken.snapshot.id,
                            config, &image, e) < 0)
        return err_code(e);
    return reply_json_status(request, 201, snapshot_json(&image), e);
}

struct listing {
    json_t *items;
    const char *tag; /* "" for all */
};

static void add_snapshot(void *context, const void *row)
{
    const struct listing *listing = context;
    const struct project_image_row *image = row;
    struct e2b_reference own = {0};
    e2b_reference_split(image->name, &own);
    if (!*listing->tag || text_equal(listing->tag, *own.tag ? own.tag : E2B_DEFAULT_TAG))
        json_array_append_new(listing->items, snapshot_json(image));
}

static int list_snapshots(struct request *request, struct err *e)
{
    const char *name = request_query(request, "name"), *box = request_query(request, "sandboxID");
    struct e2b_reference wanted = {0};
    AUTO_JSON json_t *items = json_array();
    AUTO_BUF struct buf next = {0};
    struct page_request page;
    if (e2b_read_page(request, &page, e) < 0)
        return err_code(e);
    page.visit = add_snapshot;
    page.context = &(struct listing){items, wanted.tag};
    bool may_match = (!name || !*name || e2b_reference_split(name, &wanted)) &&
                     (!box || !*box || name_is_valid(box));
    const struct image_filter filter = {wanted.name, .only_taken = true, .sandbox = box};
    if (may_match && project_images_search(request_service(request), request_project(request),
                                           &filter, &page, &next, e) < 0)
        return err_code(e);
    return e2b_reply_page(request, TAKE(items), &next, e);
}

const struct route e2b_snapshot_routes[] = {
    {"POST", E2B_SANDBOX_PATH "/snapshots", take_snapshot, ACCESS_WRITE, .runs_on = sandbox_host,
     .activity = "snapshot.create"},
    {"GET", "/snapshots", list_snapshots, ACCESS_READ, .runs_on = any_host},
    {0},
};
