#include "api/native/build_request.h"

#include <string.h>

#include "api/vercel/command_json.h"
#include "api/vercel/settings.h"
#include "base/base64.h"
#include "base/fields.h"
#include "dockerfile/dockerfile.h"
#include "image/build.h"

enum { MAX_SECRETS = 64, MAX_REGISTRIES = 64, MAX_CREDENTIAL = 16 << 10 };

/* clang-format off */
#define COMMON_FIELDS \
    {"timeout", FIELD_INTEGER, 1, BUILD_MAX_TIMEOUT, .required = false}, \
    {"diskSize", FIELD_INTEGER, IMAGE_DISK_MIN, IMAGE_DISK_MAX, .required = false}, \
    {.name = "registries", .type = FIELD_OBJECT}, \
    {.name = "config", .type = FIELD_OBJECT}, \
    {.name = "resources", .type = FIELD_OBJECT}, \
    {.name = "networkPolicy", .type = FIELD_OBJECT}
/* clang-format on */

static int check_registries(json_t *registries, struct err *e)
{
    static const struct field fields[] = {{"username", FIELD_TEXT, .min = 1, .max = 255},
                                          {"password", FIELD_TEXT, .max = MAX_CREDENTIAL},
                                          {.name = "insecure", .type = FIELD_FLAG},
                                          {0}};
    const char *name;
    json_t *access;
    if (json_object_size(registries) > MAX_REGISTRIES)
        return err_bad_request(e, "`registries` may name %d", MAX_REGISTRIES);
    json_object_foreach (registries, name, access) {
        if (!json_is_object(access) || strpbrk(name, "/ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
            return err_bad_request(e, "`registries` must hold an object for each HOST[:PORT], in "
                                      "lower case");
        if (fields_check(access, fields, "registries", e) < 0)
            return err_code(e);
    }
    return 0;
}

static int check_secrets(json_t *secrets, struct err *e)
{
    const char *id;
    json_t *text;
    json_object_foreach (secrets, id, text) {
        AUTO_BUF struct buf value = {0};
        if (!base64_decode(&value, BASE64_STANDARD, json_string_value(text),
                           json_string_length(text)) ||
            value.length > BUILD_MAX_SECRET)
            return err_bad_request(e, "each of `secrets` must be up to 512 KiB, in base64");
    }
    return 0;
}

static int read_request(json_t *options, const struct field *fields, struct build_request *out,
                        struct err *e)
{
    if (!json_is_object(options))
        return err_bad_request(e, "the body must begin with a JSON object on one line");
    const char *name = json_text(options, "name"), *reference = json_text(options, "reference");
    int64_t timeout = json_int(options, "timeout");
    *out = (struct build_request){.kept = json_incref(options),
                                  .name = name ? name : reference,
                                  .dockerfile = json_text(options, "dockerfile"),
                                  .reference = reference,
                                  .target = json_text(options, "target"),
                                  .args = json_object_get(options, "buildArgs"),
                                  .secrets = json_object_get(options, "secrets"),
                                  .registries = json_object_get(options, "registries"),
                                  .overrides = json_object_get(options, "config"),
                                  .ignores_cache = json_flag(options, "noCache"),
                                  .pulls_again = json_flag(options, "pull"),
                                  .timeout_ms = timeout ? timeout : BUILD_DEFAULT_TIMEOUT,
                                  .disk_size = (uint64_t)json_int(options, "diskSize"),
                                  .format = command_output_format(false)};
    AUTO_JSON json_t *settings =
        json_pack("{sO* sO*}", "resources", json_object_get(options, "resources"), "networkPolicy",
                  json_object_get(options, "networkPolicy"));
    if (!settings)
        return err_no_memory(e);
    if (fields_check(options, fields, NULL, e) < 0 ||
        check_registries(json_object_get(options, "registries"), e) < 0 ||
        check_secrets(json_object_get(options, "secrets"), e) < 0)
        return err_code(e);
    return vercel_read_settings(settings, &out->sandbox, e);
}

int build_request_read(json_t *options, struct build_request *out, struct err *e)
{
    static const struct field fields[] = {
        {"name", FIELD_TEXT, 1, IMAGE_NAME_SIZE - 1, .required = true},
        {"dockerfile", FIELD_TEXT, 0, DOCKERFILE_MAX_BYTES, .required = true},
        {"target", FIELD_TEXT, 1, 255, .required = false},
        {"buildArgs", FIELD_TEXT_MAP, 0, ENV_MAX_VARIABLES, .required = false},
        {"secrets", FIELD_TEXT_MAP, 0, MAX_SECRETS, .required = false},
        {.name = "noCache", .type = FIELD_FLAG},
        {.name = "pull", .type = FIELD_FLAG},
        COMMON_FIELDS,
        {0},
    };
    return read_request(options, fields, out, e);
}

int pull_request_read(json_t *options, struct build_request *out, struct err *e)
{
    static const struct field fields[] = {
        {"reference", FIELD_TEXT, 1, IMAGE_NAME_SIZE - 1, .required = true},
        {"name", FIELD_TEXT, 1, IMAGE_NAME_SIZE - 1, .required = false},
        COMMON_FIELDS,
        {0},
    };
    return read_request(options, fields, out, e);
}
