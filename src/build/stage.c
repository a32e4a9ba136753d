#include "build/stage.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "dockerfile/words.h"

enum { MAX_EXPANDED = 4 << 20 };

typedef int expander(const struct expansion *how, const char *text, struct buf *out, struct err *e);

static int expand(struct stage *stage, expander *method, const char *text, json_t **out,
                  struct err *e)
{
    AUTO_BUF struct buf result = {0};
    const struct expansion how = {stage->build->dockerfile.escape, stage->variables,
                                  &stage->build->budget};
    if (method(&how, text, &result, e) < 0)
        return err_code(e);
    if ((stage->expanded += result.length) > MAX_EXPANDED)
        return err_bad_request(e, "it is longer than 4 MiB once its variables are replaced");
    *out = json_string(buf_text(&result));
    return *out ? 0 : err_bad_request(e, "a pattern in a variable cuts a character in two");
}

int stage_expand(struct stage *stage, const char *word, json_t **out, struct err *e)
{
    return expand(stage, word_expand, word, out, e);
}

int stage_expand_document(struct stage *stage, const char *body, json_t **out, struct err *e)
{
    return expand(stage, document_expand, body, out, e);
}

int stage_expand_flag(struct stage *stage, const struct instruction *instruction, const char *name,
                      json_t **out, struct err *e)
{
    const char *value = instruction_flag(instruction, name);
    return stage_expand(stage, value ? value : "", out, e);
}

int stage_expand_words(struct stage *stage, const struct instruction *instruction, json_t **out,
                       struct err *e)
{
    AUTO_JSON json_t *words = instruction_words(instruction, stage->build->dockerfile.escape);
    if (!words || !(*out = json_array()))
        return err_no_memory(e);
    for (size_t i = 0; i < json_array_size(words); i++) {
        json_t *word;
        if (stage_expand(stage, list_text(words, i), &word, e) < 0)
            return err_code(e);
        if (json_array_append_new(*out, word) < 0)
            return err_no_memory(e);
    }
    return 0;
}

const char *stage_workdir(const struct stage *stage)
{
    const char *workdir = json_text(stage->config, "workdir");
    return workdir ? workdir : "/";
}

json_t *stage_shell_command(const struct stage *stage, const char *script)
{
    json_t *shell = json_object_get(stage->config, "shell");
    AUTO_JSON json_t *command = shell ? json_copy(shell) : json_pack("[ss]", "/bin/sh", "-c");
    return json_array_append_new(command, json_string(script)) < 0 ? NULL : TAKE(command);
}

int mode_check(const char *mode, struct err *e)
{
    const char *digits = mode + strspn(mode, "0");
    if (strlen(digits) > 4 || digits[strspn(digits, "01234567")])
        return err_bad_request(e, "the mode %.40s is not supported; give one in octal, such as 755",
                               mode);
    return 0;
}
