#include "image/config.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"

enum { MAX_ITEMS = IMAGE_CONFIG_MAX_ITEMS, MAX_SCRIPT = 16 << 10 };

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

int image_config_derive_start(json_t *config, struct err *e)
{
    AUTO_JSON json_t *start = json_array();
    json_array_extend(start, json_object_get(config, "entrypoint"));
    json_array_extend(start, json_object_get(config, "cmd"));
    /* An entrypoint of [""] is Docker's way to have none. */
    if (text_equal(json_string_value(json_array_get(start, 0)), ""))
        json_array_remove(start, 0);
    json_object_del(config, "start");
    if (start && json_array_size(start) == 0)
        return 0;
    /* Such a command expects Docker's default directory, and not a sandbox's. */
    AUTO_JSON json_t *settings = json_pack("{sO ss}", "start", start, "workdir", "/");
    return json_object_update_missing(config, settings) < 0 ? err_no_memory(e) : 0;
}

/* Returns the keys of a set such as {"80/tcp": {}}. */
static json_t *list_keys(json_t *set)
{
    const char *key;
    json_t *unused, *list = json_array();
    json_object_foreach (set, key, unused)
        json_array_append_new(list, json_string(key));
    return list;
}

/* Returns the readiness check for a health check's "Test", or NULL. */
static json_t *read_health_test(json_t *test)
{
    const char *kind = json_string_value(json_array_get(test, 0));
    if (text_equal(kind, "CMD-SHELL"))
        return json_incref(json_array_get(test, 1));
    json_t *command = text_equal(kind, "CMD") ? json_copy(test) : NULL;
    json_array_remove(command, 0);
    return command;
}

int image_config_adopt_own(json_t *config, const json_t *container_config, struct err *e)
{
    const json_t *from = container_config;
    const char *key;
    json_t *value;
    /* clang-format off */
    AUTO_JSON json_t *all = json_pack("{sO* sO* sO* sO* sO* sO* so so so*}",
        "entrypoint", json_object_get(from, "Entrypoint"), "cmd", json_object_get(from, "Cmd"),
        "shell", json_object_get(from, "Shell"), "labels", json_object_get(from, "Labels"),
        "stopSignal", json_object_get(from, "StopSignal"), "onBuild", json_object_get(from, "OnBuild"),
        "ports", list_keys(json_object_get(from, "ExposedPorts")),
        "volumes", list_keys(json_object_get(from, "Volumes")),
        "ready", read_health_test(json_object_get(json_object_get(from, "Healthcheck"), "Test")));
    /* clang-format on */
    if (!all)
        return err_no_memory(e);
    json_object_foreach (all, key, value) {
        bool is_empty =
            !json_array_size(value) && !json_object_size(value) && !json_string_length(value);
        if (!is_empty && json_object_set(config, key, value) < 0)
            return err_no_memory(e);
    }
    return image_config_adopt(config, from, e) < 0 ? err_code(e)
                                                   : image_config_derive_start(config, e);
}

int image_config_override(json_t *config, json_t *changes, struct err *e)
{
    const char *key;
    json_t *value;
    if (changes && json_object_update_recursive(config, changes) < 0)
        return err_no_memory(e);
    json_object_foreach (changes, key, value) {
        if (json_is_null(value))
            json_object_del(config, key);
    }
    return 0;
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

static struct field command_field(const json_t *config, const char *key)
{
    return json_is_array(json_object_get(config, key))
               ? (struct field){key, FIELD_TEXT_LIST, .min = 1, .max = MAX_ITEMS}
               : (struct field){key, FIELD_TEXT, .min = 1, .max = MAX_SCRIPT};
}

int image_config_check(const json_t *config, struct err *e)
{
    const struct field fields[] = {
        COMMON_FIELDS,
        command_field(config, "start"),
        command_field(config, "ready"),
        {"provides", FIELD_TEXT_MAP, .max = 16},
        {0},
    };
    return check(config, fields, e);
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
        {"author", FIELD_TEXT, .max = 1024},
        {"pulledFrom", FIELD_TEXT, .max = 255},
        {"buildId", FIELD_TEXT, .max = 36},
        {"buildEnv", FIELD_TEXT_MAP, .max = MAX_ITEMS},
        {"vcpus", FIELD_INTEGER, .min = 1, .max = INT32_MAX},
        {"memoryMB", FIELD_INTEGER, .min = 1, .max = INT32_MAX},
        {"onBuild", FIELD_TEXT_LIST, .max = MAX_ITEMS},
        {0},
    };
    return check(config, fields, e);
}
