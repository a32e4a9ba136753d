#include "build/run.h"

#include <string.h>
#include <strings.h>

#include "base/fields.h"
#include "base/text.h"
#include "build/cache_mounts.h"
#include "build/tasks.h"
#include "runtime/boot_config.h"

#define SCRIPT_PATH BOOT_OWN_DIR "/script"

struct run {
    json_t *argv, *config;
    struct buf script; /* a here-document that names its own interpreter */
    struct run_mounts mounts;
};

static void run_free(struct run *run)
{
    json_decref(run->argv);
    json_decref(run->config);
    buf_free(&run->script);
    run_mounts_free(&run->mounts);
}

bool is_proxy_variable(const char *name)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "ftp_proxy", "all_proxy",
                                        "no_proxy"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

/* Whether the words are only such as `<<EOF` or `<< EOF`, and perhaps a comment. */
static bool is_only_marker(const json_t *words)
{
    const char *first = list_text(words, 0);
    bool name_is_apart = text_equal(first, "<<") || text_equal(first, "<<-");
    const char *next = list_text(words, 1 + name_is_apart);
    return word_begins_document(first) && (!next || *next == '#');
}

/* A here-document with no command is the script itself. Any other is left to the shell. */
static json_t *read_command(struct run *run, const struct stage *stage,
                            const struct instruction *instruction)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *words = instruction_words(instruction, stage->build->dockerfile.escape);
    const json_t *documents = instruction->documents;
    if (instruction->list)
        return TAKE(words);
    if (json_array_size(documents) == 1 && words && is_only_marker(words)) {
        const char *body = json_text(json_array_get(documents, 0), "body");
        if (!text_after(body, "#!"))
            return stage_shell_command(stage, body);
        buf_add_text(&run->script, body);
        return json_pack("[s]", SCRIPT_PATH);
    }
    buf_add_text(&text, instruction->rest);
    for (size_t i = 0; i < json_array_size(documents); i++)
        buf_format(&text, "%s%s", i ? "" : "\n", json_text(json_array_get(documents, i), "source"));
    return text.failed ? NULL : stage_shell_command(stage, buf_text(&text));
}

static int add_drives(struct build *build, struct step *step, struct err *e)
{
    return cache_mounts_choose(&((struct run *)step->state)->mounts, build, &step->drives, e);
}

static int add_proxies(const struct build *build, const struct run *run, json_t *env, struct err *e)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)build->request.args, name, value) {
        if (is_proxy_variable(name) &&
            !json_object_get(json_object_get(run->config, "env"), name) &&
            json_object_set(env, name, value) < 0)
            return err_no_memory(e);
    }
    return env ? 0 : err_no_memory(e);
}

static int execute(struct build *build, struct step *step, struct guest *guest, struct err *e)
{
    const struct run *run = step->state;
    const char *user = json_text(run->config, "user");
    AUTO_JSON json_t *env = json_object();
    struct err later;
    if (add_proxies(build, run, env, e) < 0 ||
        (user && task_run(build, guest, "check-user", json_pack("[s]", user), e) < 0) ||
        run_mounts_place(&run->mounts, build, guest, env, e) < 0 ||
        (run->script.length &&
         run_place_file(build, guest, SCRIPT_PATH, "0:0", "0755", &run->script, e) < 0))
        return err_code(e);
    int result = task_run_command(build, guest, run->argv, env, e);
    /* A cache is saved after a failure too, and another mount may lie within it. */
    int ended = task_run(build, guest, "end-step", json_array(), result < 0 ? &later : e);
    return result < 0 ? result : ended;
}

/* What a command made with the network open must not stand for a build that has closed it. */
static json_t *describe_network(const struct build *build, bool uses_network)
{
    const struct settings_patch *wanted = &build->request.sandbox;
    return uses_network && wanted->sets[SETTING_NETWORK]
               ? network_policy_to_json(&wanted->values.network_policy, policy_own_keys)
               : json_boolean(uses_network);
}

int run_command(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    AUTO(run_free) struct run run = {0};
    AUTO_JSON json_t *mounts = json_array();
    run.argv = read_command(&run, stage, instruction);
    run.config = json_pack("{sO ss* ss}", "env", stage->variables, "user",
                           json_text(stage->config, "user"), "workdir", stage_workdir(stage));
    if (!run.argv || !run.config || run.script.failed)
        return err_no_memory(e);
    if (json_array_size(run.argv) == 0)
        return err_bad_request(e, "it needs a command");
    if (run_mounts_read(&run.mounts, stage, instruction, mounts, e) < 0)
        return err_code(e);
    bool uses_network = !text_equal(instruction_flag(instruction, "network"), "none");
    AUTO(step_free)
    struct step step = {json_pack("{sO ss sO sO so}", "RUN", run.argv, "script",
                                  buf_text(&run.script), "config", run.config, "mounts", mounts,
                                  "network", describe_network(stage->build, uses_network)),
                        run.config,
                        uses_network,
                        .state = &run,
                        .prepare = add_drives,
                        .act = execute};
    return step_take(stage->build, &step, &stage->disk, e);
}

int run_program(struct stage *stage, json_t *argv, const char *user, const char *workdir,
                struct err *e)
{
    AUTO_JSON json_t *list = argv, *config = json_pack("{ss ss}", "user", user, "workdir", workdir);
    struct stage own = *stage;
    own.config = config;
    if (!list || !config)
        return err_no_memory(e);
    if (run_command(&own, &(struct instruction){KEYWORD_RUN, .rest = "", .list = list}, e) < 0)
        return err_code(e);
    stage->disk = own.disk;
    return 0;
}
