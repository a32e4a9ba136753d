/* A project's own images. A name may hold slashes, so it goes in the query. */
#include "api/authentication.h"
#include "api/native/native.h"
#include "api/paging.h"
#include "base/fields.h"
#include "base/text.h"
#include "catalog/build_cache.h"
#include "catalog/images.h"
#include "catalog/project_images.h"
#include "catalog/snapshots.h"
#include "image/config.h"

json_t *project_image_json(const void *row)
{
    const struct project_image_row *image = row;
    return json_pack("{ss ss ss ss sI sO sI}", "id", image->id, "name", image->name, "snapshotId",
                     image->snapshot_id, "checksum", image->checksum, "diskSize", image->disk_size,
                     "config", image->config, "createdAt", image->created_at);
}

/* An image made by E2B's snapshot has its sandbox's variables, which such a token cannot read. */
static json_t *image_for_read_only_json(const void *row)
{
    struct project_image_row shown = *(const struct project_image_row *)row;
    AUTO_JSON json_t *config = shown.config = json_copy(shown.config);
    json_object_del(config, "env");
    return project_image_json(&shown);
}

static bool is_read_only(const struct request *request)
{
    struct err refusal;
    return authorise_write(request, &refusal) < 0;
}

static int read_name(const struct request *request, const char **name, struct err *e)
{
    *name = request_query(request, "name");
    return *name ? image_check_name(*name, e) : err_bad_request(e, "the query needs a `name`");
}

static int find_image(const struct request *request, const char *name,
                      struct project_image_row *out, struct err *e)
{
    if (image_check_name(name, e) < 0)
        return err_code(e);
    int found =
        project_image_find(request_service(request), request_project(request), name, out, e);
    return found ? found : err_not_found(e, "this project has no image named %s", name);
}

static int reply_image(struct request *request, const struct project_image_row *image,
                       struct err *e)
{
    json_t *shown =
        is_read_only(request) ? image_for_read_only_json(image) : project_image_json(image);
    return reply_json(request, json_pack("{so}", "image", shown), e);
}

static int get_image(struct request *request, struct err *e)
{
    AUTO(project_image_row_clear) struct project_image_row image = {0};
    const char *name;
    if (read_name(request, &name, e) < 0 || find_image(request, name, &image, e) < 0)
        return err_code(e);
    return reply_image(request, &image, e);
}

static int list_images(struct request *request, struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    if (list_reply_begin(&list, request, "images",
                         is_read_only(request) ? image_for_read_only_json : project_image_json,
                         e) < 0 ||
        project_images_list(request_service(request), request_project(request), &list.page,
                            &list.next, e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

static int list_shared(struct request *request, struct err *e)
{
    json_t *images;
    if (images_list(request_service(request), &images, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{so}", "images", images), e);
}

/* Gives the snapshot that the body names, and the settings that come with it. */
static int find_source(struct request *request, struct project_image_row *out, struct err *e)
{
    struct service *service = request_service(request);
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    const char *image = json_text(request_body(request), "image");
    const char *id = json_text(request_body(request), "snapshotId");
    if (!image == !id)
        return err_bad_request(e, "give either `snapshotId` or `image`");
    if (image)
        return find_image(request, image, out, e);
    if (snapshot_find_usable(service, request_project(request), id, &snapshot, e) < 0)
        return err_code(e);
    TEXT_COPY(out->snapshot_id, snapshot.id);
    return project_image_config_of(service, &snapshot, &out->config, e);
}

static int put_image(struct request *request, struct err *e)
{
    static const struct field fields[] = {{"snapshotId", FIELD_TEXT, .min = 1, .max = 255},
                                          {"image", FIELD_TEXT, .min = 1, .max = 255},
                                          {.name = "config", .type = FIELD_OBJECT},
                                          {0}};
    AUTO(project_image_row_clear) struct project_image_row source = {0}, image = {0};
    const char *name;
    if (read_name(request, &name, e) < 0 ||
        fields_check(request_body(request), fields, NULL, e) < 0 ||
        find_source(request, &source, e) < 0 ||
        image_config_override(source.config, json_object_get(request_body(request), "config"), e) <
            0 ||
        project_image_put(request_service(request), request_project(request), name,
                          source.snapshot_id, source.config, &image, e) < 0)
        return err_code(e);
    request_set_object(request, image.name);
    return reply_image(request, &image, e);
}

static int delete_image(struct request *request, struct err *e)
{
    const char *name;
    if (read_name(request, &name, e) < 0 ||
        project_image_remove(request_service(request), request_project(request), name, e) < 0)
        return err_code(e);
    request_set_object(request, name);
    return reply_json(request, json_object(), e);
}

static int clear_cache(struct request *request, struct err *e)
{
    if (build_cache_clear(request_service(request), request_project(request), e) < 0)
        return err_code(e);
    request_set_object(request, request_project(request));
    return reply_json(request, json_object(), e);
}

const struct route native_image_routes[] = {
    {"GET", "/v1/images", list_images, ACCESS_READ, any_host, .answers_head = true},
    {"GET", "/v1/images/shared", list_shared, ACCESS_READ, any_host, .answers_head = true},
    {"DELETE", "/v1/images/cache", clear_cache, ACCESS_WRITE, any_host, .activity = "image.prune"},
    {"GET", "/v1/image", get_image, ACCESS_READ, any_host, .answers_head = true},
    {"PUT", "/v1/image", put_image, ACCESS_WRITE, any_host, .activity = "image.tag"},
    {"DELETE", "/v1/image", delete_image, ACCESS_WRITE, any_host, .activity = "image.delete"},
    {0},
};
