#include "build/copy.h"

#include <string.h>

#include "base/fields.h"
#include "base/path.h"
#include "base/text.h"
#include "build/settings.h"
#include "build/sources.h"
#include "build/step.h"
#include "build/tasks.h"

struct copy {
    struct sources sources;
    struct placing placing;
    char destination[PATH_MAX + 1];
    json_t *from, *owner, *mode, *checksum;
    size_t documents_used;
};

static void copy_free(struct copy *copy)
{
    sources_free(&copy->sources);
    json_decref(copy->from);
    json_decref(copy->owner);
    json_decref(copy->mode);
    json_decref(copy->checksum);
}

static bool is_url(const char *source)
{
    return text_after(source, "http://") || text_after(source, "https://");
}

static bool is_git_repository(const char *source)
{
    return text_after(source, "git@") || text_after(source, "git://") ||
           text_after(source, "ssh://") ||
           (is_url(source) && (text_ends_with(source, ".git") || strstr(source, ".git#")));
}

static int add_source(struct copy *copy, struct stage *stage, const struct instruction *instruction,
                      const char *word, struct err *e)
{
    AUTO_JSON json_t *expanded = NULL;
    const json_t *document = json_array_get(instruction->documents, copy->documents_used);
    if (document && word_begins_document(word)) {
        copy->documents_used++;
        return sources_add_document(&copy->sources, stage, document, e);
    }
    if (stage_expand(stage, word, &expanded, e) < 0)
        return err_code(e);
    const char *source = json_string_value(expanded), *checksum = json_string_value(copy->checksum);
    if (instruction->keyword == KEYWORD_ADD && is_git_repository(source))
        return err_bad_request(e, "a git repository is not supported; use RUN git clone");
    if (is_url(source))
        return instruction->keyword == KEYWORD_ADD
                   ? sources_add_url(&copy->sources, stage, source, checksum, e)
                   : err_bad_request(e, "a URL needs ADD");
    if (*checksum)
        return err_bad_request(e, "--checksum is only for a URL");
    return sources_add_pattern(&copy->sources, stage, source, e);
}

static int read_destination(struct copy *copy, struct stage *stage, const char *word, struct err *e)
{
    char clean[PATH_MAX];
    AUTO_JSON json_t *expanded = NULL;
    if (stage_expand(stage, word, &expanded, e) < 0)
        return err_code(e);
    const char *path = json_string_value(expanded), *slash = strrchr(path, '/');
    const char *last = slash ? slash + 1 : path;
    if (path_join_clean(stage_workdir(stage), path, clean, e) < 0)
        return err_code(e);
    bool is_directory = !*last || text_equal(last, ".") || text_equal(last, "..");
    TEXT_FORMAT(copy->destination, "%s%s", clean, is_directory ? "/" : "");
    return 0;
}

static int read_copy(struct copy *copy, struct stage *stage, const struct instruction *instruction,
                     struct err *e)
{
    AUTO_JSON json_t *words = instruction_words(instruction, stage->build->dockerfile.escape);
    size_t count = json_array_size(words);
    if (count < 2)
        return err_bad_request(e, "it needs a source and a destination");
    if (stage_expand_flag(stage, instruction, "from", &copy->from, e) < 0 ||
        stage_expand_flag(stage, instruction, "chown", &copy->owner, e) < 0 ||
        stage_expand_flag(stage, instruction, "chmod", &copy->mode, e) < 0 ||
        stage_expand_flag(stage, instruction, "checksum", &copy->checksum, e) < 0 ||
        mode_check(json_string_value(copy->mode), e) < 0 ||
        read_destination(copy, stage, list_text(words, count - 1), e) < 0)
        return err_code(e);
    if (instruction_flag(instruction, "from") && json_string_length(copy->from) == 0)
        return err_bad_request(e, "--from is empty once its variables are replaced");
    if (sources_choose_disk(&copy->sources, stage, json_string_value(copy->from), e) < 0)
        return err_code(e);
    for (size_t i = 0; i < count - 1; i++) {
        const char *word = list_text(words, i);
        if (add_source(copy, stage, instruction, word, e) < 0)
            return err_code(e);
        /* A here-document's name may stand apart from its "<<". */
        i += text_equal(word, "<<") || text_equal(word, "<<-");
    }
    return 0;
}

static int fetch_pending(struct build *build, struct step *step, struct err *e)
{
    return sources_fetch_pending(&((struct copy *)step->state)->sources, build, e);
}

static int place(struct build *build, struct step *step, struct guest *guest, struct err *e)
{
    const struct copy *copy = step->state;
    if (sources_place(&copy->sources, build, guest, &copy->placing, e) == 0)
        return 0;
    return copy->sources.patterns ? err_wrap(e, "from %.100s", json_string_value(copy->from))
                                  : err_code(e);
}

int copy_files(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    AUTO(copy_free) struct copy copy = {0};
    AUTO(step_free) struct step step = {.state = &copy, .prepare = fetch_pending, .act = place};
    json_t *sources;
    if (read_copy(&copy, stage, instruction, e) < 0)
        return err_code(e);
    /* A wildcard is the usual way to copy a file that may be missing. */
    if (!copy.sources.patterns && copy.sources.selection.count == 0)
        return events_note(stage->build->events, e, "Nothing in the context matches");
    if (sources_describe(&copy.sources, &sources, e) < 0)
        return err_code(e);
    copy.placing =
        (struct placing){"copy", copy.destination, json_string_value(copy.owner),
                         json_string_value(copy.mode), instruction->keyword == KEYWORD_ADD};
    step.description = json_pack("{so ss sO sO}", keyword_names[instruction->keyword], sources,
                                 "to", copy.destination, "owner", copy.owner, "mode", copy.mode);
    return step_take(stage->build, &step, &stage->disk, e);
}

static int make_all(struct build *build, struct step *step, struct guest *guest, struct err *e)
{
    return task_run(build, guest, "make-directories", json_incref(step->state), e);
}

int make_directories(struct stage *stage, json_t *args, struct err *e)
{
    AUTO(step_free)
    struct step step = {json_pack("{sO}", "directories", args), .state = args, .act = make_all};
    return step_take(stage->build, &step, &stage->disk, e);
}

int make_workdir(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    char path[PATH_MAX];
    AUTO_JSON json_t *word = NULL;
    if (stage_expand(stage, instruction->rest, &word, e) < 0 ||
        path_join_clean(stage_workdir(stage), json_string_value(word), path, e) < 0)
        return err_code(e);
    const char *user = json_text(stage->config, "user");
    AUTO_JSON json_t *args = json_pack("[ss]", user ? user : "", path);
    if (json_object_set_new(stage->config, "workdir", json_string(path)) < 0)
        return err_no_memory(e);
    return text_equal(path, "/") ? 0 : make_directories(stage, args, e);
}

int make_volumes(struct stage *stage, const struct instruction *instruction, struct err *e)
{
    char path[PATH_MAX];
    AUTO_JSON json_t *words = NULL, *args = json_pack("[s]", "");
    if (stage_expand_words(stage, instruction, &words, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < json_array_size(words); i++) {
        if (path_join_clean("/", list_text(words, i), path, e) < 0 ||
            settings_add_once(stage, "volumes", path, e) < 0)
            return err_code(e);
        if (json_array_append_new(args, json_string(path)) < 0)
            return err_no_memory(e);
    }
    return json_array_size(words) ? make_directories(stage, args, e)
                                  : err_bad_request(e, "it needs a path");
}
