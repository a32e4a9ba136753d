#include "build/settings.h"

#include <string.h>
#include <strings.h>

#include "base/fields.h"
#include "base/text.h"
#include "dockerfile/words.h"
#include "image/config.h"

#define BLANKS " \t"

/* Takes `value`. */
static int set(json_t *object, const char *key, json_t *value, struct err *e)
{
    return json_object_set_new(object, key, value) < 0 ? err_no_memory(e) : 0;
}

/* Returns the member, which it adds from `make` if it is missing. */
static json_t *member(struct stage *stage, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(stage->config, key))
        json_object_set_new(stage->config, key, make());
    return json_object_get(stage->config, key);
}

int settings_add_once(struct stage *stage, const char *key, const char *item, struct err *e)
{
    json_t *list = member(stage, key, json_array);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (text_equal(list_text(list, i), item))
            return 0;
    }
    if (json_array_size(list) == IMAGE_CONFIG_MAX_ITEMS)
        return err_bad_request(e, "an image may have %d %s", IMAGE_CONFIG_MAX_ITEMS, key);
    return json_array_append_new(list, json_string(item)) < 0 ? err_no_memory(e) : 0;
}

static int add_pair(struct stage *stage, const char *name, size_t name_length, const char *value,
                    json_t *pairs, struct err *e)
{
    AUTO_FREE char *written = strndup(name, name_length);
    AUTO_JSON json_t *key = NULL, *expanded = NULL;
    if (!written)
        return err_no_memory(e);
    if (stage_expand(stage, written, &key, e) < 0 || stage_expand(stage, value, &expanded, e) < 0)
        return err_code(e);
    if (json_string_length(key) == 0)
        return err_bad_request(e, "a name is empty");
    return set(pairs, json_string_value(key), TAKE(expanded), e);
}

/* Reads `A=1 B=2`, or the older `A 1`. All values see the variables as they were before. */
static int read_pairs(struct stage *stage, const struct instruction *instruction, json_t **out,
                      struct err *e)
{
    AUTO_JSON json_t *words = words_split(instruction->rest, stage->build->dockerfile.escape);
    if (!words || !(*out = json_object()))
        return err_no_memory(e);
    const char *first = list_text(words, 0), *after = instruction->rest + strlen(first);
    if (!strchr(first, '=') && *after)
        return add_pair(stage, first, strlen(first), after + strspn(after, BLANKS), *out, e);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = list_text(words, i), *equals = strchr(word, '=');
        if (!equals)
            return err_bad_request(e, "\"%.100s\" must be NAME=VALUE; quote a value with spaces",
                                   word);
        if (add_pair(stage, word, (size_t)(equals - word), equals + 1, *out, e) < 0)
            return err_code(e);
    }
    return 0;
}

int set_env(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    AUTO_JSON json_t *pairs = NULL;
    if (read_pairs(stage, instruction, &pairs, e) < 0)
        return err_code(e);
    return json_object_update(member(stage, "env", json_object), pairs) < 0 ||
                   json_object_update(stage->variables, pairs) < 0
               ? err_no_memory(e)
               : 0;
}

int set_label(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    AUTO_JSON json_t *pairs = NULL;
    if (read_pairs(stage, instruction, &pairs, e) < 0)
        return err_code(e);
    return json_object_update(member(stage, "labels", json_object), pairs) < 0 ? err_no_memory(e)
                                                                               : 0;
}

int set_maintainer(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    return set(stage->config, "author", json_string(instruction->rest), e);
}

static int set_arg(struct stage *stage, const char *word, const json_t *defaults, json_t *declared,
                   struct err *e)
{
    AUTO_FREE char *name = strndup(word, strcspn(word, "="));
    AUTO_JSON json_t *own_default = NULL;
    if (!name || json_object_set(declared, name, json_true()) < 0)
        return err_no_memory(e);
    if (!*name)
        return err_bad_request(e, "a name is empty");
    const char *equals = word + strlen(name);
    json_t *value = json_object_get(stage->build->request.args, name);
    if (!value && *equals && stage_expand(stage, equals + 1, &own_default, e) < 0)
        return err_code(e);
    value = value ? value : own_default ? own_default : json_object_get(defaults, name);
    return value ? set(stage->variables, name, json_incref(value), e) : 0;
}

int set_args(struct stage *stage, const struct instruction *instruction, const json_t *defaults,
             json_t *declared, struct err *e)
{
    AUTO_JSON json_t *words = words_split(instruction->rest, stage->build->dockerfile.escape);
    for (size_t i = 0; i < json_array_size(words); i++) {
        if (set_arg(stage, list_text(words, i), defaults, declared, e) < 0)
            return err_code(e);
    }
    return words ? 0 : err_no_memory(e);
}

static int set_command(struct stage *stage, const struct instruction *instruction, const char *key,
                       struct err *e)
{
    json_t *command = instruction->list ? json_copy(instruction->list)
                                        : stage_shell_command(stage, instruction->rest);
    return set(stage->config, key, command, e) < 0 ? err_code(e)
                                                   : image_config_derive_start(stage->config, e);
}

int set_cmd(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    stage->has_own_cmd = true;
    return set_command(stage, instruction, "cmd", e);
}

int set_entrypoint(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    /* The base's arguments were meant for another program. */
    if (!stage->has_own_cmd)
        json_object_del(stage->config, "cmd");
    return set_command(stage, instruction, "entrypoint", e);
}

int set_shell(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    if (json_array_size(instruction->list) == 0)
        return err_bad_request(e, "it takes a list in JSON, such as [\"/bin/bash\", \"-c\"]");
    return set(stage->config, "shell", json_copy(instruction->list), e);
}

int set_healthcheck(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    const char *rest = instruction->rest;
    if (strcasecmp(rest, "NONE") == 0) {
        json_object_del(stage->config, "ready");
        return 0;
    }
    if (strncasecmp(rest, "CMD", strlen("CMD")) != 0 || !strspn(rest + strlen("CMD"), BLANKS))
        return err_bad_request(e, "it must be NONE, or CMD and a command");
    rest += strlen("CMD");
    rest += strspn(rest, BLANKS);
    json_t *list = dockerfile_read_list(rest);
    return set(stage->config, "ready", list ? list : json_string(rest), e);
}

/* Reads such as "80", "53/udp" or "8000-8005". */
static int add_ports(struct stage *stage, const char *word, struct err *e)
{
    char numbers[16], item[32];
    uint64_t first, last;
    size_t length = strcspn(word, "/");
    const char *protocol = word[length] ? word + length + 1 : "tcp";
    bool fits = TEXT_FORMAT(numbers, "%.*s", (int)length, word);
    char *end = numbers, *start = strsep(&end, "-");
    if (!fits || !text_to_u64(start, &first) || !text_to_u64(end ? end : start, &last) ||
        first > last || last > UINT16_MAX ||
        (strcasecmp(protocol, "tcp") != 0 && strcasecmp(protocol, "udp") != 0))
        return err_bad_request(e, "\"%.60s\" is no port, such as 80, 53/udp or 8000-8005", word);
    TEXT_FORMAT(item, "%s%s%s/%s", start, end ? "-" : "", end ? end : "",
                strcasecmp(protocol, "tcp") == 0 ? "tcp" : "udp");
    return settings_add_once(stage, "ports", item, e);
}

int set_ports(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    AUTO_JSON json_t *expanded = NULL;
    if (stage_expand(stage, instruction->rest, &expanded, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *words = words_split(json_string_value(expanded), '\\');
    for (size_t i = 0; i < json_array_size(words); i++) {
        if (add_ports(stage, list_text(words, i), e) < 0 ||
            events_check(stage->build->events, e) < 0)
            return err_code(e);
    }
    return words ? 0 : err_no_memory(e);
}

static int set_word(struct stage *stage, const struct instruction *instruction, const char *key,
                    struct err *e)
{
    AUTO_JSON json_t *word = NULL;
    if (stage_expand(stage, instruction->rest, &word, e) < 0)
        return err_code(e);
    if (json_string_length(word) == 0 || strpbrk(json_string_value(word), BLANKS))
        return err_bad_request(e, "it takes one word, and has \"%.100s\"", json_string_value(word));
    return set(stage->config, key, TAKE(word), e);
}

int set_user(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    return set_word(stage, instruction, "user", e);
}

int set_stop_signal(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    if (set_word(stage, instruction, "stopSignal", e) < 0)
        return err_code(e);
    return events_note(stage->build->events, e, "This is recorded, but a stop sends SIGTERM");
}

int set_onbuild(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    AUTO_BUF struct buf trigger = {0};
    AUTO(dockerfile_free) struct dockerfile parsed = {0};
    buf_add_text(&trigger, instruction->rest);
    for (size_t i = 0; i < json_array_size(instruction->documents); i++)
        buf_format(&trigger, "%s%s", i ? "" : "\n",
                   json_text(json_array_get(instruction->documents, i), "source"));
    if (buf_check(&trigger, e) < 0 || dockerfile_parse_trigger(trigger.bytes, &parsed, e) < 0)
        return err_code(e);
    return json_array_append_new(member(stage, "onBuild", json_array), json_string(trigger.bytes)) <
                   0
               ? err_no_memory(e)
               : 0;
}
