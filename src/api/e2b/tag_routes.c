/* A template's tags, each of which is one of the project's images. */
#include "api/e2b/e2b.h"
#include "api/e2b/replies.h"
#include "api/e2b/templates.h"
#include "base/text.h"
#include "catalog/project_images.h"

/* clang-format off */
#define TAGS_FIELD {"tags", FIELD_TEXT_LIST, 1, E2B_MAX_TAGS, .required = true}
/* clang-format on */

/* Lists the names of the tags' images, so that all are checked before any is acted on. */
static int read_tags(const json_t *body, const char *name, json_t *images, struct err *e)
{
    const json_t *tags = json_object_get(body, "tags");
    for (size_t i = 0; i < json_array_size(tags); i++) {
        char image[IMAGE_NAME_SIZE];
        if (e2b_image_name(name, list_text(tags, i), image, e) < 0)
            return err_code(e);
        if (json_array_append_new(images, json_string(image)) < 0)
            return err_no_memory(e);
    }
    return 0;
}

static int assign_tags(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"target", FIELD_TEXT, 1, IMAGE_NAME_SIZE - 1, .required = true}, TAGS_FIELD, {0}};
    struct service *service = request_service(request);
    const char *project = request_project(request);
    const json_t *body = request_body(request);
    AUTO(project_image_row_clear) struct project_image_row target = {0};
    struct e2b_template template;
    AUTO_JSON json_t *images = json_array();
    if (fields_check(body, fields, NULL, e) < 0 ||
        e2b_template_find(request, json_text(body, "target"), &template, e) < 0 ||
        read_tags(body, template.id, images, e) < 0 ||
        (*template.snapshot &&
         project_image_find(service, project, template.image, &target, e) < 0))
        return err_code(e);
    if (!*target.id)
        return err_bad_request(e, "'%s' is not the project's own; build a template from it first",
                               template.id);
    if (project_images_put(service, project, images, target.snapshot_id, target.config, NULL, e) <
        0)
        return err_code(e);
    request_set_object(request, template.id);
    return reply_json_status(request, 201,
                             json_pack("{so sO}", "buildID", e2b_build_id(&target), "tags",
                                       json_object_get(body, "tags")),
                             e);
}

static int find_tags(const struct request *request, const char *text, struct e2b_reference *name,
                     json_t **tags, struct err *e)
{
    if (e2b_reference_split(text, name) && e2b_template_tags(request, name->name, tags, e) < 0)
        return err_code(e);
    return json_array_size(*tags) ? 0 : e2b_refuse_template(text, e);
}

static int remove_tags(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"name", FIELD_TEXT, 1, IMAGE_NAME_SIZE - 1, .required = true}, TAGS_FIELD, {0}};
    const json_t *body = request_body(request);
    AUTO_JSON json_t *existing = NULL;
    struct e2b_reference template;
    AUTO_JSON json_t *images = json_array();
    if (fields_check(body, fields, NULL, e) < 0 ||
        find_tags(request, json_text(body, "name"), &template, &existing, e) < 0 ||
        read_tags(body, template.name, images, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < json_array_size(images); i++) {
        if (text_equal(list_text(images, i), template.name))
            return err_bad_request(e, "the tag `default`, which `latest` also means, cannot be "
                                      "removed; delete the template");
    }
    for (size_t i = 0; i < json_array_size(images); i++) {
        int result = project_image_remove(request_service(request), request_project(request),
                                          list_text(images, i), e);
        if (result < 0 && result != -ENOENT)
            return result;
        request_set_object(request, template.name);
    }
    return e2b_reply_empty(request, 204, e);
}

static int list_tags(struct request *request, struct err *e)
{
    AUTO_JSON json_t *tags = NULL;
    struct e2b_reference template;
    if (reply_reserve(request, PAGE_MAX_BYTES, e) < 0 ||
        find_tags(request, request_param(request, "template"), &template, &tags, e) < 0)
        return err_code(e);
    return reply_json(request, TAKE(tags), e);
}

const struct route e2b_tag_routes[] = {
    {"POST", "/templates/tags", assign_tags, ACCESS_WRITE, .runs_on = any_host,
     .activity = "image.tag"},
    {"DELETE", "/templates/tags", remove_tags, ACCESS_WRITE, .runs_on = any_host,
     .activity = "image.delete", .takes_body = true},
    {"GET", "/templates/{template}/tags", list_tags, ACCESS_READ, .runs_on = any_host},
    {0},
};
