/* Templates: their lists, their builds' history, and deleting them. */
#include <stdlib.h>
#include <string.h>

#include "api/e2b/e2b.h"
#include "api/e2b/replies.h"
#include "api/e2b/sandbox.h"
#include "api/e2b/templates.h"
#include "base/text.h"
#include "catalog/builds.h"
#include "catalog/project_images.h"

enum { MAX_UNPAGED = 1000 };

/* What a project has under one name. */
struct template_view {
    const char *name;
    json_t *tags;
    json_t *builds; /* of the page that was asked for */
    int64_t build_count;
};

static void template_view_clear(struct template_view *view)
{
    json_decref(view->tags);
    json_decref(view->builds);
}

/* Returns 1, or 0 if the name has neither an image nor a build. */
static int view_open(const struct request *request, const char *name, struct template_view *out,
                     struct err *e)
{
    struct e2b_reference reference;
    *out = (struct template_view){name, .builds = json_array()};
    if (!e2b_reference_split(name, &reference) || *reference.tag)
        return 0;
    if (e2b_template_tags(request, name, &out->tags, e) < 0 ||
        builds_count(request_service(request), request_project(request), name, &out->build_count,
                     e) < 0)
        return err_code(e);
    return json_array_size(out->tags) || out->build_count;
}

static void add_build(void *context, const void *row)
{
    const struct template_view *view = context;
    const struct build_row *build = row;
    json_t *tags = json_array();
    for (size_t i = 0; i < json_array_size(view->tags); i++) {
        const json_t *tag = json_array_get(view->tags, i);
        if (text_equal(json_text(tag, "buildID"), build->id))
            json_array_append(tags, json_object_get(tag, "tag"));
    }
    json_t *finished = build->status > BUILD_RUNNING ? e2b_time(build->updated_at) : NULL;
    json_array_append_new(
        view->builds,
        json_pack("{ss ss so so so* sI sI ss so}", "buildID", build->id, "status",
                  build_status_words[build->status], "createdAt", e2b_time(build->created_at),
                  "updatedAt", e2b_time(build->updated_at), "finishedAt", finished, "cpuCount",
                  (json_int_t)build->vcpus, "memoryMB", (json_int_t)build->memory_mb, "envdVersion",
                  E2B_ENVD_VERSION, "tags", tags));
}

static const json_t *default_tag(const struct template_view *view)
{
    for (size_t i = 0; i < json_array_size(view->tags); i++) {
        if (text_equal(json_text(json_array_get(view->tags, i), "tag"), E2B_DEFAULT_TAG))
            return json_array_get(view->tags, i);
    }
    return NULL;
}

/* Returns the build that a tag means, or NULL for none. */
static json_t *build_of_tag(const json_t *tag)
{
    json_t *build = json_copy((json_t *)tag);
    json_object_del(build, "tag");
    json_object_del(build, "image");
    json_object_update_new(build, json_pack("{ss sO ss}", "status", "ready", "updatedAt",
                                            json_object_get(tag, "createdAt"), "envdVersion",
                                            E2B_ENVD_VERSION));
    return build;
}

/*
 * Gives the fields of both Template and TemplateV2. They describe the default tag, or else the
 * newest tag, or else the newest build. Sandboxes are not counted by template.
 */
static int describe(const struct request *request, struct template_view *view, json_t **out,
                    struct err *e)
{
    AUTO_BUF struct buf next = {0};
    const struct page_request newest = {.limit = 1, .visit = add_build, .context = view};
    size_t tag_count = json_array_size(view->tags);
    if (!tag_count && builds_list(request_service(request), request_project(request), view->name,
                                  NULL, NULL, &newest, &next, e) < 0)
        return err_code(e);
    const json_t *tag = default_tag(view) ? default_tag(view) : json_array_get(view->tags, 0);
    AUTO_JSON json_t *build = tag ? build_of_tag(tag) : json_copy(json_array_get(view->builds, 0));
    if (!build)
        return e2b_refuse_template(view->name, e);
    const json_t *first = tag ? json_array_get(view->tags, tag_count - 1) : build;
    /* clang-format off */
    *out = json_pack("{ss s[s] s[s] sb sb sn sn si sI ss sO sO sO sO sI sO sO so*}",
        "templateID", view->name, "names", view->name, "aliases", view->name,
        "public", false, "isDefault", false, "createdBy", "lastSpawnedAt", "spawnCount", 0,
        "buildCount", (json_int_t)view->build_count, "envdVersion", E2B_ENVD_VERSION,
        "buildID", json_object_get(build, "buildID"),
        "buildStatus", json_object_get(build, "status"),
        "cpuCount", json_object_get(build, "cpuCount"),
        "memoryMB", json_object_get(build, "memoryMB"),
        "diskSizeMB", (json_int_t)json_int(build, "diskSizeMB"),
        "createdAt", json_object_get(first, "createdAt"),
        "updatedAt", json_object_get(build, "updatedAt"),
        "defaultBuild", default_tag(view) ? json_incref(build) : NULL);
    /* clang-format on */
    return *out ? 0 : err_no_memory(e);
}

static int view_of_path(const struct request *request, struct template_view *out, struct err *e)
{
    const char *name = request_param(request, "template");
    int found = view_open(request, name, out, e);
    return found ? found : e2b_refuse_template(name, e);
}

static int get_template(struct request *request, struct err *e)
{
    AUTO(template_view_clear) struct template_view view = {0};
    json_t *template = NULL;
    if (view_of_path(request, &view, e) < 0 || describe(request, &view, &template, e) < 0)
        return err_code(e);
    return reply_json(request, template, e);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Gives the templates' names after `after` in order, each in IMAGE_NAME_SIZE bytes. Some repeat. */
static int list_names(const struct request *request, const char *after, struct buf *out,
                      struct err *e)
{
    struct service *service = request_service(request);
    AUTO_JSON json_t *names = json_object();
    if (project_images_collect_built(service, request_project(request), names, e) < 0 ||
        builds_collect_names(service, request_project(request), names, e) < 0)
        return err_code(e);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        struct e2b_reference reference = {0};
        if (e2b_reference_split(name, &reference) && strcmp(reference.name, after) > 0)
            buf_add(out, reference.name, IMAGE_NAME_SIZE);
    }
    if (out->length)
        qsort(out->bytes, out->length / IMAGE_NAME_SIZE, IMAGE_NAME_SIZE, by_name);
    return buf_check(out, e);
}

static int add_template(const struct request *request, const char *name, json_t *list,
                        struct err *e)
{
    AUTO(template_view_clear) struct template_view view = {0};
    json_t *template = NULL;
    int found = view_open(request, name, &view, e);
    if (found <= 0 || describe(request, &view, &template, e) < 0)
        return found == 0 || e->reason == REFUSED_NOT_FOUND ? 0 : err_code(e);
    return json_array_append_new(list, template) < 0 ? err_no_memory(e) : 0;
}

/* The token of the next page is the last name on this one. */
static int reply_templates(struct request *request, const struct page_request *page, struct err *e)
{
    AUTO_BUF struct buf names = {0}, next = {0};
    AUTO_JSON json_t *list = json_array();
    const char *last = "";
    if (reply_reserve(request, PAGE_MAX_BYTES, e) < 0 ||
        list_names(request, page->cursor ? page->cursor : "", &names, e) < 0)
        return err_code(e);
    for (size_t at = 0; at < names.length && !next.length; at += IMAGE_NAME_SIZE) {
        const char *name = names.bytes + at;
        if (text_equal(name, last))
            continue;
        if (json_array_size(list) == (size_t)page->limit)
            buf_add_text(&next, last);
        else if (add_template(request, name, list, e) < 0)
            return err_code(e);
        last = name;
    }
    return e2b_reply_page(request, TAKE(list), &next, e);
}

static int list_templates(struct request *request, struct err *e)
{
    struct page_request page;
    return e2b_read_page(request, &page, e) < 0 ? err_code(e) : reply_templates(request, &page, e);
}

static int list_unpaged(struct request *request, struct err *e)
{
    return reply_templates(request, &(struct page_request){.limit = MAX_UNPAGED}, e);
}

static bool is_among(const char *list, const char *item)
{
    for (const char *at = list; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
        const char *rest = text_after(at, item);
        if (rest && (!*rest || *rest == ','))
            return true;
    }
    return false;
}

static int list_builds(struct request *request, struct err *e)
{
    AUTO(template_view_clear) struct template_view view = {0};
    AUTO_BUF struct buf statuses = {0}, ids = {0}, next = {0};
    const char *wanted = request_query(request, "statuses"), *tags = request_query(request, "tags");
    struct page_request page;
    if (view_of_path(request, &view, e) < 0 || e2b_read_page(request, &page, e) < 0)
        return err_code(e);
    for (const char *const *word = build_status_words; *word; word++) {
        if (!wanted || is_among(wanted, *word))
            buf_format(&statuses, "%s,", *word);
    }
    for (size_t i = 0; i < json_array_size(view.tags); i++) {
        const json_t *tag = json_array_get(view.tags, i);
        if (is_among(tags, json_text(tag, "tag")))
            buf_format(&ids, "%s,", json_text(tag, "buildID"));
    }
    page.visit = add_build;
    page.context = &view;
    if (buf_check(&statuses, e) < 0 || buf_check(&ids, e) < 0 ||
        builds_list(request_service(request), request_project(request), view.name,
                    buf_text(&statuses), tags ? buf_text(&ids) : NULL, &page, &next, e) < 0)
        return err_code(e);
    return e2b_reply_page(request, TAKE(view.builds), &next, e);
}

/* Programs skip a build if this succeeds, so a name counts only once it has an image. */
static int find_alias(struct request *request, struct err *e)
{
    AUTO(template_view_clear) struct template_view view = {0};
    struct e2b_template template = {0};
    const char *alias = request_param(request, "template");
    if (view_open(request, alias, &view, e) < 0 ||
        (!json_array_size(view.tags) && e2b_template_find(request, alias, &template, e) < 0))
        return err_code(e);
    bool is_hosts = *template.id && !*template.snapshot;
    return reply_json(
        request,
        json_pack("{ss sb}", "templateID", *template.id ? template.id : alias, "public", is_hosts),
        e);
}

/* With a tag, as in a snapshot's id, only that image goes. */
static int delete_template(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    const char *project = request_project(request), *text = request_param(request, "template");
    struct e2b_reference wanted;
    AUTO_JSON json_t *tags = NULL;
    char only[IMAGE_NAME_SIZE] = "";
    if (!e2b_reference_split(text, &wanted) ||
        (*wanted.tag && e2b_image_name(wanted.name, wanted.tag, only, e) < 0))
        return e2b_refuse_template(text, e);
    int removed = *wanted.tag ? 0 : builds_remove(service, project, wanted.name, e);
    if (removed < 0 || e2b_template_tags(request, wanted.name, &tags, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const json_t *tag = json_array_get(tags, i);
        if (*only && !text_equal(json_text(tag, "image"), only))
            continue;
        int result = project_image_remove(service, project, json_text(tag, "image"), e);
        if (result < 0 && result != -ENOENT)
            return result;
        removed += result == 0;
    }
    if (!removed)
        return err_not_found(e, "this project has no template '%s'", text);
    request_set_object(request, text);
    return e2b_reply_empty(request, 204, e);
}

const struct route e2b_template_routes[] = {
    {"GET", "/templates", list_unpaged, ACCESS_READ, .runs_on = any_host},
    {"GET", "/v2/templates", list_templates, ACCESS_READ, .runs_on = any_host},
    {"GET", "/v2/templates/{template}", get_template, ACCESS_READ, .runs_on = any_host},
    {"GET", "/templates/{template}/builds", list_builds, ACCESS_READ, .runs_on = any_host},
    {"GET", "/templates/aliases/{template}", find_alias, ACCESS_READ, .runs_on = any_host},
    {"DELETE", "/templates/{template}", delete_template, ACCESS_WRITE, .runs_on = any_host,
     .activity = "image.delete"},
    {0},
};
