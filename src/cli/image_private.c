#include "cli/image_private.h"

#include "client/remote_build.h"
#include "fetch/reference.h"

static const struct column list_columns[] = {
    {"name", "name", CELL_PLAIN},    {"owner", "owner", CELL_PLAIN},      {"id", "id", CELL_PLAIN},
    {"disk", "diskSize", CELL_SIZE}, {"created", "createdAt", CELL_TIME}, {0},
};

bool image_call_is_private(const struct call *call)
{
    AUTO_CLIENT struct client *client = NULL;
    struct err no_socket;
    if (call_has(call, "private") || call_value_at(call, "url", 0) ||
        call_value_at(call, "token", 0))
        return true;
    if (!call_value(call, "url") || call_value_at(call, "data-dir", 0))
        return false;
    return client_open_operator(call, &client, &no_socket) < 0 ||
           client_call(client, "GET", "/operator/images", NULL, NULL, &no_socket) < 0;
}

/*
 * The daemon takes no filesystem from a tenant, so an import is a build that unpacks one archive.
 */
int private_image_import(const struct call *call, struct client *client, struct built_image *image,
                         struct err *e)
{
    AUTO(build_body_free) struct build_body body = {.root_fd = -1, .file_fd = -1};
    AUTO_JSON json_t *options =
        json_pack("{ss ss sO}", "name", call->operands[0], "dockerfile",
                  "FROM scratch\nADD files.tar /\n", "config", image->config);
    if (!options ||
        (call_has(call, "disk-size") &&
         json_object_set_new(options, "diskSize", json_integer((json_int_t)image->disk_size)) < 0))
        return err_no_memory(e);
    if (build_body_begin(&body, options, e) < 0 ||
        build_body_add_file(&body, "files.tar", fd_take(&image->disk_fd), e) < 0)
        return err_code(e);
    return remote_build_run(call, client, &body, true, e);
}

int private_image_pull(const struct call *call, const struct image_recipe *recipe, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    struct reference reference;
    if (reference_parse(recipe->source, &reference, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *options = json_pack("{ss ss sO}", "name", call->operands[0], "reference",
                                          recipe->source, "config", recipe->overrides);
    if (!options ||
        (call_has(call, "disk-size") &&
         json_object_set_new(options, "diskSize", json_integer((json_int_t)recipe->disk_size)) < 0))
        return err_no_memory(e);
    if (remote_build_read_registries(call, options, e) < 0 ||
        (call_has(call, "insecure") &&
         remote_build_allow_insecure(options, reference.registry, e) < 0) ||
        client_open(call, &client, e) < 0)
        return err_code(e);
    return remote_pull_run(call, client, options, e);
}

static int add_owned(json_t *all, json_t *images, const char *owner, struct err *e)
{
    for (size_t i = 0; i < json_array_size(images); i++) {
        json_t *image = json_array_get(images, i);
        if (json_object_set_new(image, "owner", json_string(owner)) < 0 ||
            json_array_append(all, image) < 0)
            return err_no_memory(e);
    }
    return 0;
}

int private_images_list(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *all = json_array(), *own = NULL, *shared = NULL;
    if (client_open(call, &client, e) < 0 ||
        client_list(client, "/v1/images?limit=1000&sortOrder=asc", "images", &own, e) < 0 ||
        client_call(client, "GET", "/v1/images/shared", NULL, &shared, e) < 0 ||
        add_owned(all, own, "project", e) < 0 ||
        add_owned(all, json_object_get(shared, "images"), "operator", e) < 0)
        return err_code(e);
    return print_result(call, list_columns, all, e);
}

int private_images_remove(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    if (client_open(call, &client, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < call->operand_count; i++) {
        const char *path = API_PATH("/v1/image?name=%s", call->operands[i]);
        if (client_call(client, "DELETE", path, NULL, NULL, e) < 0)
            return err_code(e);
    }
    return 0;
}
