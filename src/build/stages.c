#include "build/stages.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/fields.h"
#include "base/text.h"
#include "build/copy.h"
#include "build/images.h"
#include "build/run.h"
#include "build/settings.h"
#include "image/manifest.h"

#define PLATFORM "linux/" IMAGE_ARCHITECTURE
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static instruction_handler *const handlers[KEYWORD_COUNT] = {
    [KEYWORD_ADD] = copy_files,      [KEYWORD_CMD] = set_cmd,
    [KEYWORD_COPY] = copy_files,     [KEYWORD_ENTRYPOINT] = set_entrypoint,
    [KEYWORD_ENV] = set_env,         [KEYWORD_EXPOSE] = set_ports,
    [KEYWORD_LABEL] = set_label,     [KEYWORD_HEALTHCHECK] = set_healthcheck,
    [KEYWORD_ONBUILD] = set_onbuild, [KEYWORD_MAINTAINER] = set_maintainer,
    [KEYWORD_RUN] = run_command,     [KEYWORD_SHELL] = set_shell,
    [KEYWORD_USER] = set_user,       [KEYWORD_STOPSIGNAL] = set_stop_signal,
    [KEYWORD_VOLUME] = make_volumes, [KEYWORD_WORKDIR] = make_workdir,
};

struct planned_stage {
    struct stage stage; /* first, so that find_disk can get from it to the rest */
    struct stage_list *list;
    const struct instruction *from, *end;
    json_t *words; /* of its FROM: the base, and perhaps "AS" and a name */
    bool is_built;
};

struct stage_list {
    struct stage preamble; /* its variables are those from before the first FROM */
    json_t *declared;      /* the names of the arguments that any ARG has asked for */
    struct planned_stage all[DOCKERFILE_MAX_STAGES];
    size_t count;
    bool failure_has_line;
};

static void stage_list_free(struct stage_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        json_decref(list->all[i].stage.config);
        json_decref(list->all[i].stage.variables);
        json_decref(list->all[i].words);
    }
    json_decref(list->preamble.variables);
    json_decref(list->declared);
    free(list);
}
DEFINE_DROP(struct stage_list *, stage_list_free)

/* A failure in a stage that another waits for names only its own line. */
static int blame(struct stage_list *list, const struct instruction *instruction, struct err *e)
{
    if (list->failure_has_line)
        return err_code(e);
    list->failure_has_line = true;
    return err_in_instruction(e, instruction);
}

static struct planned_stage *find_stage(struct stage_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *own = list_text(list->all[i].words, 2);
        if (own && strcasecmp(own, name) == 0)
            return &list->all[i];
    }
    return NULL;
}

static int build_stage(struct planned_stage *planned, struct err *e);

static int find_disk(struct stage *stage, const char *name, struct build_disk *out, struct err *e)
{
    struct planned_stage *asking = (struct planned_stage *)stage;
    struct stage_list *list = asking->list;
    AUTO_JSON json_t *unused = NULL;
    uint64_t number;
    struct planned_stage *found = !text_to_u64(name, &number) ? find_stage(list, name)
                                  : number < list->count      ? &list->all[number]
                                                              : asking;
    if (!found)
        return build_find_image(stage->build, name, out, &unused, e);
    if (found >= asking)
        return err_bad_request(e, "%.100s is no stage before this one", name);
    if (build_stage(found, e) < 0)
        return err_code(e);
    *out = found->stage.disk;
    return 0;
}

static int carry_out(struct planned_stage *planned, const struct instruction *instruction,
                     struct err *e)
{
    struct stage *stage = &planned->stage;
    struct stage_list *list = planned->list;
    struct build_events *events = stage->build->events;
    const struct instruction *waiting = events_set_step(events, instruction);
    stage->expanded = 0;
    int result = instruction->keyword == KEYWORD_ARG
                     ? set_args(stage, instruction, list->preamble.variables, list->declared, e)
                     : handlers[instruction->keyword](stage, instruction, e);
    if (result == 0 &&
        (events_announce(events, e) < 0 || events_check(events, e) < 0 ||
         guest_check_env(stage->variables, e) < 0 || image_check_settings(stage->config, e) < 0))
        result = err_code(e);
    events_set_step(events, waiting);
    return result;
}

static int run_triggers(struct planned_stage *planned, struct err *e)
{
    json_t *config = planned->stage.config;
    AUTO_JSON json_t *triggers = json_incref(json_object_get(config, "onBuild"));
    json_object_del(config, "onBuild");
    for (size_t i = 0; i < json_array_size(triggers); i++) {
        AUTO(dockerfile_free) struct dockerfile trigger = {0};
        if (dockerfile_parse_trigger(list_text(triggers, i), &trigger, e) < 0)
            return err_wrap(e, "its ONBUILD %zu", i + 1);
        trigger.instructions->line = planned->from->line;
        if (carry_out(planned, trigger.instructions, e) < 0)
            return err_wrap(e, "its ONBUILD %s", keyword_names[trigger.instructions->keyword]);
    }
    return 0;
}

/* Takes such as "linux/amd64/v2", "linux/x86_64" or "amd64". */
static bool is_our_platform(const char *platform)
{
    static const char *const names[][2] = {{"", IMAGE_ARCHITECTURE}, {"linux", IMAGE_ARCHITECTURE},
                                           {"amd64", "amd64"},       {"x86_64", "amd64"},
                                           {"x86-64", "amd64"},      {"arm64", "arm64"},
                                           {"aarch64", "arm64"}};
    platform += strncasecmp(platform, "linux/", strlen("linux/")) == 0 ? strlen("linux/") : 0;
    size_t length = strcspn(platform, "/");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strlen(names[i][0]) == length && strncasecmp(names[i][0], platform, length) == 0)
            return text_equal(names[i][1], IMAGE_ARCHITECTURE);
    }
    return false;
}

static int check_platform(struct planned_stage *planned, struct err *e)
{
    AUTO_JSON json_t *flag = NULL;
    if (stage_expand_flag(&planned->list->preamble, planned->from, "platform", &flag, e) < 0)
        return err_code(e);
    const char *platform = json_string_value(flag);
    if (!is_our_platform(platform))
        return err_bad_request(e, "--platform=%.60s is not supported; this host is " PLATFORM,
                               platform);
    return 0;
}

int stage_begin_with_image(struct stage *stage, const char *name, struct err *e)
{
    if (!*name)
        return err_bad_request(e, "the image's name is empty once its variables are replaced");
    if (build_find_image(stage->build, name, &stage->disk, &stage->config, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *defaults = json_pack("{s{ss}}", "env", "PATH", DEFAULT_PATH);
    if (json_object_update_recursive(defaults, stage->config) < 0)
        return err_no_memory(e);
    json_decref(stage->config);
    stage->config = json_deep_copy(defaults);
    stage->variables = json_copy(json_object_get(stage->config, "env"));
    return 0;
}

static int begin_stage(struct planned_stage *planned, struct err *e)
{
    struct stage *stage = &planned->stage;
    AUTO_JSON json_t *name = NULL;
    planned->list->preamble.expanded = 0;
    if (check_platform(planned, e) < 0 ||
        stage_expand(&planned->list->preamble, list_text(planned->words, 0), &name, e) < 0)
        return err_code(e);
    struct planned_stage *base = find_stage(planned->list, json_string_value(name));
    if (base && base < planned) {
        if (build_stage(base, e) < 0)
            return err_code(e);
        stage->disk = base->stage.disk;
        stage->config = json_deep_copy(base->stage.config);
        stage->variables = json_copy(base->stage.variables);
    } else if (stage_begin_with_image(stage, json_string_value(name), e) < 0) {
        return err_code(e);
    }
    if (!stage->config || !stage->variables)
        return err_no_memory(e);
    return events_announce(stage->build->events, e) < 0 ? err_code(e) : run_triggers(planned, e);
}

static int build_stage(struct planned_stage *planned, struct err *e)
{
    struct build_events *events = planned->stage.build->events;
    if (planned->is_built)
        return 0;
    const struct instruction *waiting = events_set_step(events, planned->from);
    if (begin_stage(planned, e) < 0)
        return blame(planned->list, planned->from, e);
    for (const struct instruction *at = planned->from + 1; at < planned->end; at++) {
        if (carry_out(planned, at, e) < 0)
            return blame(planned->list, at, e);
    }
    events_set_step(events, waiting);
    planned->is_built = true;
    return 0;
}

static int add_stage(struct stage_list *list, const struct instruction *from, struct err *e)
{
    struct build *build = list->preamble.build;
    AUTO_JSON json_t *words = instruction_words(from, build->dockerfile.escape);
    const char *name = list_text(words, 2);
    if (json_array_size(words) != 1 &&
        (json_array_size(words) != 3 || strcasecmp(list_text(words, 1), "AS") != 0))
        return err_bad_request(e, "it takes an image, and then perhaps AS and a name");
    if (name && (!isalpha((unsigned char)*name) || find_stage(list, name)))
        return err_bad_request(e, "the name %.100s is taken, or does not start with a letter",
                               name);
    list->all[list->count++] = (struct planned_stage){
        {.build = build, .find_disk = find_disk}, list, from, from + 1, .words = TAKE(words)};
    return 0;
}

static int plan(struct stage_list *list, struct build *build, struct err *e)
{
    /* clang-format off */
    list->preamble = (struct stage){.build = build, .variables = json_pack(
        "{ss ss ss ss ss ss ss ss}",
        "TARGETPLATFORM", PLATFORM, "TARGETOS", "linux", "TARGETARCH", IMAGE_ARCHITECTURE,
        "BUILDPLATFORM", PLATFORM, "BUILDOS", "linux", "BUILDARCH", IMAGE_ARCHITECTURE,
        "TARGETVARIANT", "", "BUILDVARIANT", "")};
    /* clang-format on */
    if (!list->preamble.variables || !(list->declared = json_object()))
        return err_no_memory(e);
    for (size_t i = 0; i < build->dockerfile.count; i++) {
        const struct instruction *at = &build->dockerfile.instructions[i];
        int result = 0;
        if (at->keyword == KEYWORD_FROM)
            result = add_stage(list, at, e);
        else if (list->count == 0)
            result = set_args(&list->preamble, at, NULL, list->declared, e);
        else
            list->all[list->count - 1].end++;
        if (result < 0)
            return err_in_instruction(e, at);
    }
    return 0;
}

static int warn_of_unused(struct stage_list *list, struct err *e)
{
    struct build *build = list->preamble.build;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)build->request.args, name, value) {
        if (!json_object_get(list->declared, name) && !is_proxy_variable(name) &&
            events_note(build->events, e, "No ARG has used the argument %.100s", name) < 0)
            return err_code(e);
    }
    return 0;
}

int stages_build(struct build *build, struct build_disk *disk, json_t **config, struct err *e)
{
    AUTO(stage_list_free_drop) struct stage_list *list = calloc(1, sizeof *list);
    const char *name = build->request.target;
    if (!list)
        return err_no_memory(e);
    if (plan(list, build, e) < 0)
        return err_code(e);
    struct planned_stage *target = name ? find_stage(list, name) : &list->all[list->count - 1];
    if (!target)
        return err_bad_request(e, "the Dockerfile has no stage named %.100s", name);
    if (build_stage(target, e) < 0 || warn_of_unused(list, e) < 0)
        return err_code(e);
    *disk = target->stage.disk;
    *config = json_incref(target->stage.config);
    return 0;
}
