#include "build/recipe.h"

#include <string.h>

#include "base/fields.h"
#include "base/hex.h"
#include "base/path.h"
#include "base/pause_point.h"
#include "base/text.h"
#include "build/accounts.h"
#include "build/copy.h"
#include "build/images.h"
#include "build/run.h"
#include "build/stages.h"
#include "build/step.h"
#include "build/tasks.h"
#include "catalog/project_images.h"
#include "catalog/uploads.h"

const char *const recipe_verbs[] = {"RUN", "ENV", "WORKDIR", "USER", "COPY", NULL};

static void stage_free(struct stage *stage)
{
    json_decref(stage->config);
    json_decref(stage->variables);
}

/* Takes `value`. */
static int set(struct stage *stage, const char *key, json_t *value, struct err *e)
{
    return json_object_set_new(stage->config, key, value) < 0 ? err_no_memory(e) : 0;
}

static const char *argument(const struct recipe_step *step, size_t index, const char *otherwise)
{
    const char *text = list_text(step->args, index);
    return text && *text ? text : otherwise;
}

static const char *current_user(const struct stage *stage)
{
    return json_text(stage->config, "user");
}

/* Until a step names a directory, each user works at home. Returns `out`. */
static const char *directory_for(const struct stage *stage, const char *user,
                                 char out[static PATH_MAX])
{
    if (json_text(stage->config, "workdir"))
        text_copy(out, PATH_MAX, json_text(stage->config, "workdir"));
    else
        accounts_usual_home(user, out);
    return out;
}

static int resolve(struct stage *stage, const char *path, char out[static PATH_MAX], struct err *e)
{
    char directory[PATH_MAX];
    AUTO_JSON json_t *expanded = NULL;
    if (stage_expand_document(stage, path, &expanded, e) < 0)
        return err_code(e);
    return path_join_clean(directory_for(stage, current_user(stage), directory),
                           json_string_value(expanded), out, e);
}

static json_t *in_login_shell(const char *script)
{
    return json_pack("[ssss]", "/bin/bash", "-l", "-c", script);
}

static int run(struct stage *stage, const struct recipe_step *step, struct err *e)
{
    char directory[PATH_MAX];
    const char *user = argument(step, 1, current_user(stage));
    return run_program(stage, in_login_shell(argument(step, 0, "")), user,
                       directory_for(stage, user, directory), e);
}

/* All values see the variables as they were before the step. */
static int set_variables(struct stage *stage, const struct recipe_step *step, struct err *e)
{
    AUTO_JSON json_t *pairs = json_object();
    for (size_t i = 0; i < json_array_size(step->args); i += 2) {
        json_t *value;
        if (stage_expand_document(stage, argument(step, i + 1, ""), &value, e) < 0)
            return err_code(e);
        if (json_object_set_new(pairs, argument(step, i, ""), value) < 0)
            return err_no_memory(e);
    }
    if (json_object_update(stage->variables, pairs) < 0 ||
        json_object_update(json_object_get(stage->config, "buildEnv"), pairs) < 0)
        return err_no_memory(e);
    return guest_check_env(stage->variables, e);
}

static int change_directory(struct stage *stage, const struct recipe_step *step, struct err *e)
{
    char path[PATH_MAX], home[PATH_MAX];
    if (resolve(stage, argument(step, 0, "."), path, e) < 0 ||
        set(stage, "workdir", json_string(path), e) < 0)
        return err_code(e);
    /* Every Dockerfile's steps name these two, which are there already. */
    accounts_usual_home(RECIPE_DEFAULT_USER, home);
    if (text_equal(path, "/") || text_equal(path, home))
        return 0;
    AUTO_JSON json_t *args = json_pack("[ss]", current_user(stage), path);
    return args ? make_directories(stage, args, e) : err_no_memory(e);
}

static int change_user(struct stage *stage, const struct recipe_step *step, struct err *e)
{
    const char *user = argument(step, 0, "");
    return accounts_add(stage, user, e) < 0 ? err_code(e)
                                            : set(stage, "user", json_string(user), e);
}

struct upload_copy {
    struct upload upload;
    json_t *args; /* of the built-in */
};

static void upload_copy_free(struct upload_copy *copy)
{
    upload_close(&copy->upload);
    json_decref(copy->args);
}

static int send_upload(struct build *build, struct step *step, struct guest *guest, struct err *e)
{
    const struct upload_copy *copy = step->state;
    const struct scratch_file whole = {.size = copy->upload.size};
    AUTO_TASK struct guest_task *task = NULL;
    if (task_open(build, guest, "extract", json_incref(copy->args), &task, e) < 0 ||
        scratch_read(&(struct scratch){.fd = copy->upload.fd}, &whole, task_write, task, e) < 0)
        return err_code(e);
    return task_finish(task, e);
}

/* The client has matched the wildcards, so what is copied is the directory before the first. */
static size_t length_before_wildcard(const char *source)
{
    size_t length = strcspn(source, "*?[{");
    if (!source[length])
        return length;
    while (length > 0 && source[length] != '/')
        length--;
    return length;
}

static int copy_upload(struct stage *stage, const struct recipe_step *from, struct err *e)
{
    char source[PATH_MAX], target[PATH_MAX], digest[HEX_SIZE(SHA256_DIGEST_LENGTH)];
    struct build *build = stage->build;
    AUTO(upload_copy_free) struct upload_copy copy = {.upload.fd = -1};
    const char *wanted = argument(from, 1, ".");
    int found = upload_open(build->service, build->project.id, from->upload, &copy.upload, e);
    if (found <= 0)
        return found < 0 ? found
                         : err_build(e, "its files have not been uploaded, or have expired");
    if (path_join_clean("/", argument(from, 0, "."), source, e) < 0 ||
        resolve(stage, wanted, target, e) < 0)
        return err_code(e);
    copy.args = json_pack("[s s+ s s s%]", "upload", target, text_ends_with(wanted, "/") ? "/" : "",
                          argument(from, 2, current_user(stage)), argument(from, 3, ""), source,
                          length_before_wildcard(source));
    hex_encode(digest, copy.upload.digest, sizeof copy.upload.digest);
    AUTO(step_free)
    struct step step = {json_pack("{ss sO}", "upload", digest, "extract", copy.args),
                        .state = &copy, .act = send_upload};
    return step_take(build, &step, &stage->disk, e);
}

static const struct verb {
    size_t least_args, most_args;
    int (*take)(struct stage *stage, const struct recipe_step *step, struct err *e);
} verbs[] = {[RECIPE_RUN] = {1, 2, run},
             [RECIPE_ENV] = {0, 2 * ENV_MAX_VARIABLES, set_variables},
             [RECIPE_WORKDIR] = {1, 1, change_directory},
             [RECIPE_USER] = {1, 2, change_user},
             [RECIPE_COPY] = {2, 4, copy_upload}};

int recipe_check_step(const struct recipe_step *step, struct err *e)
{
    const struct verb *verb = &verbs[step->verb];
    size_t count = json_array_size(step->args);
    if (count < verb->least_args || count > verb->most_args)
        return err_bad_request(e, "%s takes %zu to %zu `args`", recipe_verbs[step->verb],
                               verb->least_args, verb->most_args);
    if (step->verb == RECIPE_ENV && count % 2)
        return err_bad_request(e, "ENV takes a value after each name");
    if (step->verb == RECIPE_USER)
        return accounts_check_name(argument(step, 0, ""), e);
    if (step->verb == RECIPE_RUN)
        return accounts_check_name(argument(step, 1, RECIPE_DEFAULT_USER), e);
    if (step->verb == RECIPE_COPY &&
        (upload_check_name(step->upload, e) < 0 || mode_check(argument(step, 3, ""), e) < 0))
        return err_code(e);
    return 0;
}

/* Says which part of the build begins. */
static int announce(struct stage *stage, size_t number, const struct buf *text, struct err *e)
{
    enum { MAX_SHOWN = 2000 };
    json_t *shown = json_string_lossy(buf_text(text), strnlen(buf_text(text), MAX_SHOWN));
    stage->expanded = 0;
    if (events_check(stage->build->events, e) < 0) {
        json_decref(shown);
        return err_code(e);
    }
    return events_add(stage->build->events,
                      json_pack("{ss si so}", "stream", "step", "line", (int)number, "data", shown),
                      e);
}

static int take_step(struct stage *stage, size_t index, struct err *e)
{
    struct build_request *request = &stage->build->request;
    const struct recipe_step *step = &request->recipe->steps[index];
    AUTO_BUF struct buf text = {0};
    buf_format(&text, "[%zu/%zu] %s", index + 1, request->recipe->step_count,
               recipe_verbs[step->verb]);
    /* A variable's value may be a secret, so only its name is shown. */
    for (size_t i = 0; i < json_array_size(step->args); i += step->verb == RECIPE_ENV ? 2 : 1)
        buf_format(&text, "%s%s", *list_text(step->args, i) ? " " : "", list_text(step->args, i));
    request->ignores_cache |= step->ignores_cache;
    if (announce(stage, index + 1, &text, e) < 0 || verbs[step->verb].take(stage, step, e) < 0 ||
        image_check_settings(stage->config, e) < 0)
        return err_wrap(e, "%.120s", buf_text(&text));
    return 0;
}

static int begin(struct stage *stage, const struct recipe *recipe, struct err *e)
{
    static const char *const of_user[] = {"user", "workdir", "buildEnv"};
    static const char *const of_commands[] = {"start", "ready", "entrypoint", "cmd"};
    AUTO_BUF struct buf text = {0};
    buf_format(&text, "[base] FROM %s", recipe->base);
    if (announce(stage, 0, &text, e) < 0 || stage_begin_with_image(stage, recipe->base, e) < 0)
        return err_code(e);
    for (size_t i = 0; !recipe->keeps_user && i < COUNT_OF(of_user); i++)
        json_object_del(stage->config, of_user[i]);
    for (size_t i = 0; !recipe->keeps_commands && i < COUNT_OF(of_commands); i++)
        json_object_del(stage->config, of_commands[i]);
    json_t *defaults = json_pack("{ss s{}}", "user", RECIPE_DEFAULT_USER, "buildEnv");
    if (json_object_update_missing_new(stage->config, defaults) < 0 ||
        json_object_update(stage->variables, json_object_get(stage->config, "buildEnv")) < 0)
        return err_no_memory(e);
    return accounts_provision(stage, e) < 0 ? err_wrap(e, "preparing %s", recipe->base) : 0;
}

/* The steps' variables are no part of a sandbox's, so they go with the command. */
static int set_command(struct stage *stage, const char *key, const char *script, struct err *e)
{
    const char *name;
    json_t *value;
    AUTO_JSON json_t *command = json_pack("[ss]", "env", "--"), *shell = in_login_shell(script);
    json_object_foreach (json_object_get(stage->config, "buildEnv"), name, value) {
        if (json_array_append_new(command, json_sprintf("%s=%s", name, json_string_value(value))) <
            0)
            return err_no_memory(e);
    }
    return json_array_extend(command, shell) < 0 ? err_no_memory(e)
                                                 : set(stage, key, TAKE(command), e);
}

/* A start command that fails should fail its build, and not each sandbox. The disk is dropped. */
static int try_start(struct stage *stage, struct err *e)
{
    struct settings_patch *patch = &stage->build->request.sandbox;
    AUTO(exclusive_close) struct exclusive_sandbox sandbox = {0};
    const struct step step = {.config = stage->config, .uses_network = true};
    PATCH(patch, START, start) = json_incref(json_object_get(stage->config, "start"));
    PATCH(patch, READY, ready) = json_incref(json_object_get(stage->config, "ready"));
    PATCH(patch, READY_TIMEOUT, ready_timeout) = MAX_READY_TIMEOUT;
    return step_open_sandbox(stage->build, &step, &stage->disk, &sandbox, e);
}

static int finish(struct stage *stage, const struct recipe *recipe, struct err *e)
{
    char directory[PATH_MAX];
    const struct sandbox_settings *size = &stage->build->request.sandbox.values;
    bool has_commands = recipe->start || recipe->ready;
    AUTO_BUF struct buf text = {0};
    buf_format(&text, "[finalize] %s", has_commands ? "Trying the start command" : "Saving");
    json_t *settings = json_pack("{ss ss sI sI}", "buildId", recipe->build_id, "workdir",
                                 directory_for(stage, current_user(stage), directory), "vcpus",
                                 (json_int_t)size->vcpus, "memoryMB", (json_int_t)size->memory_mb);
    if (json_object_update_new(stage->config, settings) < 0)
        return err_no_memory(e);
    if (recipe->start)
        json_object_del(stage->config, "ready");
    if (announce(stage, recipe->step_count + 1, &text, e) < 0 ||
        (recipe->start && set_command(stage, "start", recipe->start, e) < 0) ||
        (recipe->ready && set_command(stage, "ready", recipe->ready, e) < 0) ||
        image_check_settings(stage->config, e) < 0)
        return err_code(e);
    return has_commands ? try_start(stage, e) : 0;
}

int recipe_build(struct build *build, struct err *e)
{
    const struct recipe *recipe = build->request.recipe;
    AUTO(stage_free) struct stage stage = {.build = build};
    build->dockerfile.escape = '\\';
    pause_point("recipe-before-base");
    if (begin(&stage, recipe, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < recipe->step_count; i++) {
        if (take_step(&stage, i, e) < 0)
            return err_code(e);
    }
    if (finish(&stage, recipe, e) < 0 || build_ensure_snapshot(build, &stage.disk, e) < 0)
        return err_code(e);
    return project_images_put(build->service, build->project.id, recipe->images,
                              stage.disk.snapshot, stage.config, recipe->build_id, e);
}
