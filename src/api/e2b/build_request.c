#include "api/e2b/build_request.h"

#include <string.h>

#include "api/e2b/replies.h"
#include "api/e2b/templates.h"
#include "base/text.h"
#include "build/recipe.h"
#include "catalog/uploads.h"
#include "fetch/reference.h"

enum { MAX_STEPS = DOCKERFILE_MAX_INSTRUCTIONS, MAX_CREDENTIAL = 16 << 10 };

static const struct field fields[] = {
    {"fromImage", FIELD_TEXT, 0, IMAGE_NAME_SIZE - 1, .nullable = true},
    {"fromTemplate", FIELD_TEXT, 0, IMAGE_NAME_SIZE - 1, .nullable = true},
    {"fromImageRegistry", FIELD_OBJECT, .nullable = true},
    {"force", FIELD_FLAG, .nullable = true},
    {"steps", FIELD_LIST, 0, MAX_STEPS, .nullable = true},
    {"startCmd", FIELD_TEXT, 0, MAX_SCRIPT_BYTES, .nullable = true},
    {"readyCmd", FIELD_TEXT, 0, MAX_SCRIPT_BYTES, .nullable = true},
    {0},
};

static const char *text_unless_empty(const json_t *object, const char *key)
{
    const char *text = json_text(object, key);
    return text && *text ? text : NULL;
}

static int check_uploaded(const struct request *request, const char *name, struct err *e)
{
    AUTO_UPLOAD struct upload upload = {.fd = -1};
    int found = upload_open(request_service(request), request_project(request), name, &upload, e);
    return found ? found : err_bad_request(e, "its files have not been uploaded");
}

/* Clients send their own options for an upload along with a step, so other keys are ignored. */
static int read_step(const struct request *request, const json_t *given, struct recipe_step *out,
                     struct err *e)
{
    const json_t *args = json_object_get(given, "args");
    *out = (struct recipe_step){.args = args,
                                .upload = json_text(given, "filesHash"),
                                .ignores_cache = json_flag(given, "force")};
    while (recipe_verbs[out->verb] &&
           !text_equal(recipe_verbs[out->verb], json_text(given, "type")))
        out->verb++;
    if (!recipe_verbs[out->verb])
        return err_bad_request(e, "`type` must be RUN, ENV, WORKDIR, USER or COPY");
    for (size_t i = 0; i < json_array_size(args); i++) {
        if (!json_is_string(json_array_get(args, i)))
            return err_bad_request(e, "`args` must be a list of strings");
    }
    if (recipe_check_step(out, e) < 0)
        return err_code(e);
    return out->verb == RECIPE_COPY ? check_uploaded(request, out->upload, e) : 0;
}

static int read_base(const struct request *request, struct recipe *recipe, struct err *e)
{
    const char *image = text_unless_empty(request_body(request), "fromImage");
    const char *name = text_unless_empty(request_body(request), "fromTemplate");
    struct e2b_template template;
    if (!image == !name)
        return err_bad_request(e, "give either `fromImage` or `fromTemplate`");
    if (image && !text_equal(image, "e2bdev/base") && !text_equal(image, "e2bdev/base:latest")) {
        TEXT_COPY(recipe->base, image);
        return image_check_name(image, e);
    }
    if (e2b_template_find(request, name ? name : "base", &template, e) < 0)
        return err_code(e);
    TEXT_COPY(recipe->base, template.image);
    recipe->base_is_template = true;
    recipe->keeps_user = name && !template.is_stock;
    recipe->keeps_commands = name != NULL;
    return 0;
}

/* Gives the request's `registries`, in which the login is for the base's registry alone. */
static int read_login(const json_t *login, const char *base, json_t **out, struct err *e)
{
    const char *type = json_text(login, "type");
    bool is_google = text_equal(type, "gcp");
    const char *user = is_google ? "_json_key" : text_unless_empty(login, "username");
    const json_t *password = json_object_get(login, is_google ? "serviceAccountJson" : "password");
    struct reference reference;
    if (text_equal(type, "aws"))
        return err_unsupported(e, "Firsthand does not log in to AWS; give the user \"AWS\" and the "
                                  "output of `aws ecr get-login-password` as the password");
    if ((!is_google && !text_equal(type, "registry")) || !user || strlen(user) > 255 ||
        !json_is_string(password) || json_string_length(password) > MAX_CREDENTIAL)
        return err_bad_request(e,
                               "`fromImageRegistry` needs the type `registry`, a `username` and a "
                               "`password` of up to 16 KiB, or `gcp` and `serviceAccountJson`");
    if (reference_parse(base, &reference, e) < 0)
        return err_code(e);
    *out = json_pack("{s{ss sO}}", reference.registry, "username", user, "password", password);
    return *out ? 0 : err_no_memory(e);
}

int e2b_read_build(const struct request *request, struct build_request *out, struct err *e)
{
    json_t *body = request_body(request), *steps = json_object_get(body, "steps");
    const json_t *login = json_object_get(body, "fromImageRegistry");
    AUTO_JSON json_t *registries = NULL;
    if (fields_check(body, fields, NULL, e) < 0)
        return err_code(e);
    size_t count = json_array_size(steps);
    struct recipe *recipe = out->recipe = calloc(1, sizeof *recipe + count * sizeof *recipe->steps);
    if (!recipe)
        return err_no_memory(e);
    recipe->step_count = count;
    recipe->start = text_unless_empty(body, "startCmd");
    recipe->ready = text_unless_empty(body, "readyCmd");
    if (read_base(request, recipe, e) < 0 ||
        (json_is_object(login) && read_login(login, recipe->base, &registries, e) < 0))
        return err_code(e);
    for (size_t i = 0; i < count; i++) {
        if (read_step(request, json_array_get(steps, i), &recipe->steps[i], e) < 0)
            return err_wrap(e, "step %zu", i + 1);
    }
    out->registries = registries;
    out->ignores_cache = out->pulls_again = json_flag(body, "force");
    out->kept = json_pack("[OO*]", body, registries);
    return out->kept ? 0 : err_no_memory(e);
}
