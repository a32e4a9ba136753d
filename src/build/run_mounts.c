#include "build/run_mounts.h"

#include <string.h>

#include "base/base64.h"
#include "base/fields.h"
#include "base/path.h"
#include "base/text.h"
#include "build/tasks.h"

static const struct {
    const char *name, *options; /* each option is between spaces */
} types[] = {
    [MOUNT_BIND] = {"bind", " type target source from rw ro "},
    [MOUNT_CACHE] = {"cache", " type target id sharing uid gid mode rw "},
    [MOUNT_SECRET] = {"secret", " type target id source env required uid gid mode "},
    [MOUNT_TMPFS] = {"tmpfs", " type target size "},
};

static const char *usual_name(const char *option)
{
    static const char *const synonyms[][2] = {{"dst", "target"},
                                              {"destination", "target"},
                                              {"src", "source"},
                                              {"readwrite", "rw"},
                                              {"readonly", "ro"}};
    for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
        if (text_equal(option, synonyms[i][0]))
            return synonyms[i][1];
    }
    return option;
}

static int check_options(struct run_mount *mount, struct err *e)
{
    char spaced[32];
    const char *name, *type = mount_option(mount, "type", "bind");
    json_t *value;
    for (mount->type = 0; !text_equal(type, types[mount->type].name); mount->type++) {
        if (mount->type == COUNT_OF(types) - 1)
            return err_bad_request(e, "--mount=type=%.40s is not supported", type);
    }
    json_object_foreach (mount->options, name, value) {
        if (!TEXT_FORMAT(spaced, " %s ", name) || !strstr(types[mount->type].options, spaced))
            return err_bad_request(e, "%.40s is not supported in --mount=type=%s", name, type);
    }
    return mode_check(mount_option(mount, "mode", ""), e);
}

static int read_options(struct run_mount *mount, struct stage *stage, const char *flag,
                        struct err *e)
{
    AUTO_JSON json_t *expanded = NULL;
    if (stage_expand(stage, flag, &expanded, e) < 0)
        return err_code(e);
    AUTO_FREE char *text = strdup(json_string_value(expanded));
    if (!text || !(mount->options = json_object()))
        return err_no_memory(e);
    for (char *rest = text, *value; (value = strsep(&rest, ","));) {
        const char *name = usual_name(strsep(&value, "="));
        if (*name &&
            json_object_set_new(mount->options, name, json_string(value ? value : "true")) < 0)
            return err_no_memory(e);
    }
    return check_options(mount, e);
}

static const char *secret_id(const struct run_mount *mount)
{
    const char *slash = strrchr(mount->target, '/');
    return mount_option(mount, "id", mount_option(mount, "source", slash ? slash + 1 : ""));
}

static int read_target(struct run_mount *mount, const struct stage *stage, struct err *e)
{
    const char *target = json_text(mount->options, "target"), *directory = stage_workdir(stage);
    if (mount->type == MOUNT_SECRET && !target) {
        if (json_text(mount->options, "env"))
            return 0;
        target = secret_id(mount);
        directory = "/run/secrets";
    }
    if (!target || !*target)
        return err_bad_request(e, "a mount needs a target");
    if (path_join_clean(directory, target, mount->target, e) < 0)
        return err_code(e);
    return text_equal(mount->target, "/") ? err_bad_request(e, "a mount over / is not supported")
                                          : 0;
}

static int read_mount(struct run_mount *mount, struct stage *stage, const char *flag,
                      json_t *described, struct err *e)
{
    json_t *content = NULL;
    struct sources *sources = &mount->sources;
    if (read_options(mount, stage, flag, e) < 0 || read_target(mount, stage, e) < 0)
        return err_code(e);
    if (mount->type == MOUNT_BIND &&
        (sources_choose_disk(sources, stage, json_text(mount->options, "from"), e) < 0 ||
         sources_add_pattern(sources, stage, mount_option(mount, "source", "/"), e) < 0 ||
         sources_describe(sources, &content, e) < 0))
        return err_code(e);
    /* A step that ran without a secret must not stand for one that has it. */
    if (mount->type == MOUNT_SECRET)
        content = json_boolean(json_text(stage->build->request.secrets, secret_id(mount)));
    if (json_is_false(content) && !text_equal(mount_option(mount, "required", "false"), "false"))
        return err_bad_request(e, "it needs the secret \"%.100s\"", secret_id(mount));
    return json_array_append_new(described, json_pack("[O o?]", mount->options, content)) < 0
               ? err_no_memory(e)
               : 0;
}

int run_mounts_read(struct run_mounts *mounts, struct stage *stage,
                    const struct instruction *instruction, json_t *described, struct err *e)
{
    size_t flags = json_array_size(instruction->flags);
    if (!(mounts->all = calloc(flags + 1, sizeof *mounts->all)))
        return err_no_memory(e);
    for (size_t i = 0; i < flags; i++) {
        const json_t *flag = json_array_get(instruction->flags, i);
        if (text_equal(list_text(flag, 0), "mount") &&
            read_mount(&mounts->all[mounts->count++], stage, list_text(flag, 1), described, e) < 0)
            return err_code(e);
    }
    return 0;
}

void run_mounts_free(struct run_mounts *mounts)
{
    for (size_t i = 0; i < mounts->count; i++) {
        json_decref(mounts->all[i].options);
        sources_free(&mounts->all[i].sources);
    }
    free(mounts->all);
}

int run_place_file(struct build *build, struct guest *guest, const char *target, const char *owner,
                   const char *mode, const struct buf *content, struct err *e)
{
    AUTO_TASK struct guest_task *task = NULL;
    if (buf_check(content, e) < 0 ||
        task_open(build, guest, "cover-secret", json_pack("[sss]", target, owner, mode), &task, e) <
            0 ||
        task_write(task, content->bytes, content->length, e) < 0)
        return err_code(e);
    return task_finish(task, e);
}

static int place_secret(const struct run_mount *mount, const char *owner, struct build *build,
                        struct guest *guest, json_t *env, struct err *e)
{
    AUTO_BUF struct buf value = {0};
    const char *encoded = json_text(build->request.secrets, secret_id(mount));
    const char *variable = json_text(mount->options, "env");
    if (!encoded)
        return events_note(build->events, e, "The secret \"%.100s\" was not given",
                           secret_id(mount));
    if (!base64_decode(&value, BASE64_STANDARD, encoded, strlen(encoded)))
        return err_no_memory(e);
    if (variable && (strlen(buf_text(&value)) != value.length ||
                     json_object_set_new(env, variable, json_string(buf_text(&value))) < 0))
        return err_bad_request(e, "the secret \"%.100s\" is not text, so it cannot be a variable",
                               secret_id(mount));
    if (!*mount->target)
        return 0;
    return run_place_file(build, guest, mount->target, owner, mount_option(mount, "mode", "0400"),
                          &value, e);
}

static int place_cache(const struct run_mount *mount, const char *owner, struct build *build,
                       struct guest *guest, struct err *e)
{
    const char *target = mount->target, *real = mount->mounted_at;
    if (!*real && (events_note(build->events, e,
                               "The cache at %.200s is busy or one too many, so this step "
                               "gets an empty one",
                               target) < 0 ||
                   task_run(build, guest, "cover", json_pack("[s]", target), e) < 0))
        return err_code(e);
    if (*real && !text_equal(real, target) &&
        task_run(build, guest, "cover-link", json_pack("[ss]", target, real), e) < 0)
        return err_code(e);
    json_t *args = json_pack("[sss]", target, owner, mount_option(mount, "mode", "0755"));
    return task_run(build, guest, "own-directory", args, e);
}

static int place_mount(const struct run_mount *mount, struct build *build, struct guest *guest,
                       json_t *env, struct err *e)
{
    char owner[128];
    TEXT_FORMAT(owner, "%.60s:%.60s", mount_option(mount, "uid", "0"),
                mount_option(mount, "gid", "0"));
    switch (mount->type) {
    case MOUNT_SECRET:
        return place_secret(mount, owner, build, guest, env, e);
    case MOUNT_CACHE:
        return place_cache(mount, owner, build, guest, e);
    case MOUNT_TMPFS:
        return task_run(build, guest, "cover-memory", json_pack("[s]", mount->target), e);
    default:
        if (task_run(build, guest, "cover", json_pack("[s]", mount->target), e) < 0)
            return err_code(e);
        return sources_place(&mount->sources, build, guest,
                             &(struct placing){"mount", mount->target, "", "", false}, e);
    }
}

/* Shorter targets come first, so that no mount hides one that lies within it. */
static int compare_targets(const void *a, const void *b)
{
    return strcmp((*(const struct run_mount *const *)a)->target,
                  (*(const struct run_mount *const *)b)->target);
}

int run_mounts_place(const struct run_mounts *mounts, struct build *build, struct guest *guest,
                     json_t *env, struct err *e)
{
    const struct run_mount *ordered[INSTRUCTION_MAX_PARTS];
    for (size_t i = 0; i < mounts->count; i++)
        ordered[i] = &mounts->all[i];
    qsort(ordered, mounts->count, sizeof(const struct run_mount *), compare_targets);
    for (size_t i = 0; i < mounts->count; i++) {
        if (place_mount(ordered[i], build, guest, env, e) < 0)
            return err_wrap(e, "--mount=type=%s", types[ordered[i]->type].name);
    }
    return 0;
}
