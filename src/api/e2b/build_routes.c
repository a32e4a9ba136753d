/* A template's build: it is asked for, started once its files are there, and then polled. */
#include <string.h>

#include "api/e2b/build_request.h"
#include "api/e2b/e2b.h"
#include "api/e2b/replies.h"
#include "api/e2b/templates.h"
#include "api/transfer.h"
#include "base/text.h"
#include "build/background.h"
#include "catalog/builds.h"
#include "catalog/project_images.h"
#include "guest/build_log.h"

#define AUTO_BUILD_ROW AUTO(build_row_clear)
#define BUILD_PATH "/templates/{template}/builds/{build}"

/* A sandbox cannot grow, and a disk has its base's size, so three of these change nothing. */
static const struct field fields[] = {
    {"name", FIELD_TEXT, 1, IMAGE_NAME_SIZE - 1, .nullable = true},
    {"alias", FIELD_TEXT, 1, IMAGE_NAME_SIZE - 1, .nullable = true},
    {"tags", FIELD_TEXT_LIST, 0, E2B_MAX_TAGS, .nullable = true},
    {"teamID", FIELD_TEXT, 0, 255, .nullable = true},
    {"cpuCount", FIELD_INTEGER, 1, MAX_VCPUS, .nullable = true},
    {"memoryMB", FIELD_INTEGER, MIN_MEMORY_MB, MAX_MEMORY_MB, .nullable = true},
    {"maxCpuCount", FIELD_INTEGER, 0, INT32_MAX, .nullable = true},
    {"maxMemoryMB", FIELD_INTEGER, 0, INT32_MAX, .nullable = true},
    {"minFreeDiskMb", FIELD_INTEGER, 0, INT32_MAX, .nullable = true},
    {0},
};

static int add_tag(const char *tag, struct build_row *build, json_t *tags, struct err *e)
{
    char image[IMAGE_NAME_SIZE];
    for (size_t i = 0; i < json_array_size(tags); i++) {
        if (text_equal(json_string_value(json_array_get(tags, i)), tag))
            return 0;
    }
    if (e2b_image_name(build->name, tag, image, e) < 0)
        return err_code(e);
    return json_array_append_new(build->images, json_string(image)) < 0 ||
                   json_array_append_new(tags, json_string(tag)) < 0
               ? err_no_memory(e)
               : 0;
}

/* Appends the build's tags to the list `tags`. */
static int read_new_build(const struct request *request, struct build_row *out, json_t *tags,
                          struct err *e)
{
    const json_t *body = request_body(request), *given = json_object_get(body, "tags");
    const char *name = json_text(body, json_text(body, "name") ? "name" : "alias");
    struct e2b_reference wanted;
    if (fields_check(body, fields, NULL, e) < 0 ||
        e2b_reference_read_new(name ? name : "", &wanted, e) < 0)
        return err_code(e);
    TEXT_COPY(out->project_id, request_project(request));
    TEXT_COPY(out->name, wanted.name);
    out->vcpus = json_int(body, "cpuCount") ? json_int(body, "cpuCount") : E2B_DEFAULT_VCPUS;
    out->memory_mb =
        json_int(body, "memoryMB") ? json_int(body, "memoryMB") : E2B_DEFAULT_MEMORY_MB;
    out->images = json_array();
    if (*wanted.tag && add_tag(wanted.tag, out, tags, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < json_array_size(given); i++) {
        if (add_tag(json_string_value(json_array_get(given, i)), out, tags, e) < 0)
            return err_code(e);
    }
    return json_array_size(tags) ? 0 : add_tag(E2B_DEFAULT_TAG, out, tags, e);
}

static const char *first_image(const struct build_row *build)
{
    return json_string_value(json_array_get(build->images, 0));
}

static int request_build(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    AUTO_BUILD_ROW struct build_row build = {0};
    AUTO_JSON json_t *tags = json_array();
    if (read_new_build(request, &build, tags, e) < 0 ||
        project_image_check_room(service, request_project_row(request), first_image(&build), e) <
            0 ||
        builds_add(service, &build, e) < 0)
        return err_code(e);
    return reply_json_status(request, 202,
                             json_pack("{ss ss sb s[s] s[s] sO}", "templateID", build.name,
                                       "buildID", build.id, "public", false, "names", build.name,
                                       "aliases", build.name, "tags", tags),
                             e);
}

static int find_build(const struct request *request, struct build_row *out, struct err *e)
{
    return builds_find(request_service(request), request_project(request),
                       request_param(request, "template"), request_param(request, "build"), out, e);
}

static int start_build(struct request *request, struct err *e)
{
    AUTO_BUILD_ROW struct build_row build = {0};
    AUTO(build_request_free) struct build_request recipe = {0};
    if (find_build(request, &build, e) < 0 || e2b_read_build(request, &recipe, e) < 0 ||
        background_build_run(request_service(request), &build, &recipe, e) < 0)
        return err_code(e);
    request_set_object(request, build.name);
    return e2b_reply_empty(request, 202, e);
}

static ssize_t send_whole(void *state, struct hearsay *body)
{
    return hearsay_move(body, state, SIZE_MAX) ? 0 : -ENOMEM;
}

static void free_whole(void *state)
{
    hearsay_free(state);
}

/* The row is read before the log, so a status that says "ended" comes with the whole log. */
static int get_status(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    AUTO_BUILD_ROW struct build_row build = {0};
    AUTO_HEARSAY struct hearsay *body = hearsay_new();
    AUTO_BUF struct buf head = {0};
    int64_t first = 0;
    if (find_build(request, &build, e) < 0 ||
        e2b_query_number(request, "logsOffset", INT32_MAX, &first, e) < 0 ||
        reply_reserve(request, BUILD_LOG_PAGE_BYTES, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *facts =
        json_pack("{ss ss ss s[]}", "templateID", build.name, "buildID", build.id, "status",
                  build_status_words[build.status], "logs");
    json_append(&head, facts);
    if (!body || !facts || head.failed)
        return err_no_memory(e);
    buf_truncate(&head, head.length - strlen("}"));
    buf_add_text(&head, ",\"logEntries\":[");
    bool has_failed = build.status == BUILD_FAILED, fits = hearsay_add_buf(body, &head);
    if (background_build_read_log(service, &build, first, body, e) < 0)
        return err_code(e);
    fits &= hearsay_add_text(body, has_failed ? "],\"reason\":" : "]");
    if (has_failed && background_build_read_failure(service, &build, body, e) < 0)
        return err_code(e);
    if (!fits || !hearsay_add_text(body, "}"))
        return err_no_memory(e);
    return reply_hearsay(request, "application/json",
                         (struct hearsay_source){TAKE(body), send_whole, free_whole}, e);
}

/* The host that made the template's last image is preferred, since it has the uploads. */
static int host_for_new_build(const struct request *request, struct host_choice *out, struct err *e)
{
    AUTO_BUILD_ROW struct build_row build = {0};
    AUTO(project_image_row_clear) struct project_image_row last = {0};
    AUTO_JSON json_t *tags = json_array();
    if (read_new_build(request, &build, tags, e) < 0)
        return 0;
    if (project_image_find(request_service(request), build.project_id, first_image(&build), &last,
                           e) < 0)
        return err_code(e);
    return choose_for_start(request, &(struct start_needs){last.snapshot_id, build.memory_mb, NULL},
                            out, e);
}

static int build_host(const struct request *request, struct host_choice *out, struct err *e)
{
    AUTO_BUILD_ROW struct build_row build = {0};
    if (find_build(request, &build, e) < 0)
        return e->reason ? 0 : err_code(e);
    return placement_of_node(request_service(request), build.node_id, &out->destination, e);
}

/* Any host knows the status. The entries that it leaves out come with a later poll. */
static int host_for_status(const struct request *request, struct host_choice *out, struct err *e)
{
    out->may_run_here = true;
    return build_host(request, out, e);
}

const struct route e2b_build_routes[] = {
    {"POST", "/v3/templates", request_build, ACCESS_WRITE, .runs_on = host_for_new_build},
    {"POST", "/v2" BUILD_PATH, start_build, ACCESS_WRITE, .runs_on = build_host,
     .activity = "image.build"},
    {"GET", BUILD_PATH "/status", get_status, ACCESS_READ, .runs_on = host_for_status},
    {0},
};
