/* The operator's routes for base images. A name may hold slashes, so it goes in the query. */
#include "api/operator/operator.h"
#include "base/fields.h"
#include "catalog/images.h"
#include "image/upload.h"

/* The largest disk, and generous room for the stream's framing. */
#define UPLOAD_LIMIT (2 * IMAGE_DISK_MAX)

static int read_name(const struct request *request, const char **name, struct err *e)
{
    *name = request_query(request, "name");
    return *name ? image_check_name(*name, e) : err_bad_request(e, "the query needs a name");
}

static int upload_write(void *state, const void *bytes, size_t length, struct err *e)
{
    return image_receiver_write(state, bytes, length, e);
}

static int upload_finish(void *state, struct request *request, struct err *e)
{
    struct image_receiver *receiver = state;
    json_t *image = NULL;
    if (image_receiver_finish(receiver, e) < 0 ||
        image_register(request_service(request), request_query(request, "name"),
                       receiver->image.disk_fd, receiver->image.config, &image, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{s:o}", "image", image), e);
}

static void upload_close(void *state)
{
    image_receiver_free(state);
    free(state);
}

static int put_image(struct request *request, struct err *e)
{
    const char *name;
    if (read_name(request, &name, e) < 0)
        return err_code(e);
    AUTO_FD int scratch = image_open_scratch(request_service(request), e);
    if (scratch < 0)
        return err_code(e);
    struct image_receiver *receiver = malloc(sizeof(*receiver));
    if (!receiver)
        return err_no_memory(e);
    image_receiver_init(receiver, fd_take(&scratch));
    struct body_sink sink = {
        .state = receiver, .write = upload_write, .finish = upload_finish, .close = upload_close};
    return request_receive(request, sink, UPLOAD_LIMIT, e);
}

static int list_images(struct request *request, struct err *e)
{
    json_t *images = NULL;
    if (images_list(request_service(request), &images, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{s:o}", "images", images), e);
}

static int delete_image(struct request *request, struct err *e)
{
    const char *name;
    if (read_name(request, &name, e) < 0 || image_remove(request_service(request), name, e) < 0)
        return err_code(e);
    return reply_json(request, json_object(), e);
}

const struct route operator_image_routes[] = {
    {"PUT", "/operator/images", put_image, ACCESS_OPERATOR, .runs_on = any_host,
     .streams_body = true},
    {"GET", "/operator/images", list_images, ACCESS_OPERATOR, .runs_on = any_host},
    {"DELETE", "/operator/images", delete_image, ACCESS_OPERATOR, .runs_on = any_host},
    {0},
};
