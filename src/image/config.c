#include "image/config.h"

#include <string.h>

#include "base/fields.h"

enum { MAX_ITEMS = 1024, MAX_SCRIPT = 16 << 10 };

/* clang-format off */
#define COMMON_FIELDS \
    {"env", FIELD_TEXT_MAP, .max = MAX_ITEMS}, \
    {"user", FIELD_TEXT, .min = 1, .max = 255}, \
    {"workdir", FIELD_TEXT, .min = 1, .max = 1023}
/* clang-format on */

int image_config_assign(json_t *config, const char *map, const char *assignment, struct err *e)
{
    const char *equals = assignment ? strchr(assignment, '=') : NULL;
    if (!equals || equals == assignment)
        return err_set(e, -EINVAL, "it must be given as NAME=VALUE");
    if (!json_object_get(config, map) && json_object_set_new(config, map, json_object()) < 0)
        return err_no_memory(e);
    if (json_object_setn_new(json_object_get(config, map), assignment,
                             (size_t)(equals - assignment), json_string(equals + 1)) < 0)
        return err_set(e, -EINVAL, "it must be UTF-8 text");
    return 0;
}

int image_config_adopt(json_t *config, const json_t *container_config, struct err *e)
{
    size_t index;
    const json_t *assignment;
    json_array_foreach (json_object_get(container_config, "Env"), index, assignment)
        if (image_config_assign(config, "env", json_string_value(assignment), e) < 0)
            return err_wrap(e, "entry %zu of Env", index + 1);

    const char *user = json_text(container_config, "User");
    if (user && user[0] && json_object_set_new(config, "user", json_string(user)) < 0)
        return err_no_memory(e);
    const char *workdir = json_text(container_config, "WorkingDir");
    if (!workdir || !workdir[0])
        return 0;
    json_t *absolute = json_sprintf("%s%s", workdir[0] == '/' ? "" : "/", workdir);
    return json_object_set_new(config, "workdir", absolute) < 0 ? err_no_memory(e) : 0;
}

static int check(const json_t *config, const struct field *fields, struct err *e)
{
    if (fields_check(config, fields, "config", e) < 0)
        return err_code(e);
    const char *workdir = json_text(config, "workdir");
    if (workdir && workdir[0] != '/')
        return err_bad_request(e, "the working directory must be an absolute path");
    AUTO_BUF struct buf text = {0};
    json_append(&text, config);
    if (text.length > IMAGE_CONFIG_MAX_BYTES)
        return err_bad_request(e, "the image's settings take more than %u bytes",
                               IMAGE_CONFIG_MAX_BYTES);
    return buf_check(&text, e);
}

int image_config_check(const json_t *config, struct err *e)
{
    static const struct field fields[] = {
        COMMON_FIELDS, {"provides", FIELD_TEXT_MAP, .max = 16}, {0}};
    return check(config, fields, e);
}

static struct field command_field(const json_t *config, const char *key)
{
    return json_is_array(json_object_get(config, key))
               ? (struct field){key, FIELD_TEXT_LIST, .min = 1, .max = MAX_ITEMS}
               : (struct field){key, FIELD_TEXT, .min = 1, .max = MAX_SCRIPT};
}

int image_config_check_own(const json_t *config, struct err *e)
{
    const struct field fields[] = {
        COMMON_FIELDS,
        command_field(config, "start"),
        command_field(config, "ready"),
        {"entrypoint", FIELD_TEXT_LIST, .max = MAX_ITEMS},
        {"cmd", FIELD_TEXT_LIST, .max = MAX_ITEMS},
        {"shell", FIELD_TEXT_LIST, .min = 1, .max = MAX_ITEMS},
        {"labels", FIELD_TEXT_MAP, .max = MAX_ITEMS},
        {"ports", FIELD_TEXT_LIST, .max = MAX_ITEMS},
        {"volumes", FIELD_TEXT_LIST, .max = MAX_ITEMS},
        {"stopSignal", FIELD_TEXT, .min = 1, .max = 32},
        {"onBuild", FIELD_TEXT_LIST, .max = MAX_ITEMS},
        {0},
    };
    return check(config, fields, e);
}
