#include "image/config.h"

#include <string.h>

#include "base/fields.h"

static const struct field config_fields[] = {
    {.name = "env", .type = FIELD_TEXT_MAP, .max = 1024},
    {.name = "user", .type = FIELD_TEXT, .min = 1, .max = 255},
    {.name = "workdir", .type = FIELD_TEXT, .min = 1, .max = 1023},
    {.name = "provides", .type = FIELD_TEXT_MAP, .max = 16},
    {0},
};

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

int image_config_check(const json_t *config, struct err *e)
{
    if (fields_check(config, config_fields, "config", e) < 0)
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
