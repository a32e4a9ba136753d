#include "client/run_outputs.h"

#include <string.h>

#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "client/settings.h"
#include "command/output.h"

/* Splits PATH[:FILE] at its last colon. With no FILE, the output goes to our own directory. */
static const char *split(const char *word, char path[static PATH_MAX])
{
    const char *colon = strrchr(word, ':');
    text_format(path, PATH_MAX, "%.*s", (int)(colon ? (size_t)(colon - word) : strlen(word)), word);
    return colon && colon[1] ? colon + 1 : ".";
}

static int name_file(const char *word, bool is_archive, struct buf *out, struct err *e)
{
    char path[PATH_MAX];
    const char *target = split(word, path);
    return download_name(target, path, is_archive, out, e);
}

/* A run may take hours, so a file that could not be written must not come to light after it. */
static int check_file(const char *word, json_t *names, struct err *e)
{
    AUTO_BUF struct buf name = {0};
    AUTO(download_file_close) struct download_file trial = {.fd = -1};
    if (name_file(word, true, &name, e) < 0)
        return err_code(e);
    if (text_equal(name.bytes, "-"))
        return err_wrong_call(e, "--output needs a file, since the command has standard output");
    if (json_object_get(names, name.bytes))
        return err_wrong_call(
            e, "two outputs would have one name; give this one another, as %s:FILE", word);
    json_object_set_new_nocheck(names, name.bytes, json_true());
    return download_file_open(&trial, name.bytes, e);
}

int run_outputs_request(const struct call *call, json_t *request, struct err *e)
{
    AUTO_JSON json_t *outputs = json_array(), *names = json_object();
    const char *word;
    for (size_t i = 0; (word = call_value_at(call, "output", i)); i++) {
        char path[PATH_MAX];
        split(word, path);
        json_t *output = json_pack("{ss}", "path", path);
        if (json_array_append_new(outputs, output) < 0)
            return err_wrong_call(e, "an --output is not valid UTF-8");
        if (settings_read_exclusions(call, output, e) < 0 || check_file(word, names, e) < 0)
            return err_code(e);
    }
    if (json_array_size(outputs) && json_object_set(request, "outputs", outputs) < 0)
        return err_no_memory(e);
    return 0;
}

void run_outputs_close(struct run_outputs *outputs)
{
    if (outputs->is_open)
        download_file_close(&outputs->file);
    outputs->is_open = false;
}

static int open_file(struct run_outputs *outputs, const char *word, const json_t *line,
                     struct err *e)
{
    AUTO_BUF struct buf name = {0};
    if (name_file(word, text_equal(json_text(line, "type"), "archive"), &name, e) < 0)
        return err_code(e);
    outputs->is_open = true;
    return download_file_open(&outputs->file, name.bytes, e);
}

int run_outputs_take(struct run_outputs *outputs, const json_t *line, struct err *e)
{
    AUTO_BUF struct buf bytes = {0};
    const char *data = json_text(line, "data");
    const char *word = call_value_at(outputs->call, "output", (size_t)json_int(line, "index"));
    if (!word || (data && !base64_decode(&bytes, BASE64_STANDARD, data, strlen(data))))
        return err_set(e, -EBADMSG, "the daemon sent a malformed line of an output");
    if (json_text(line, "error")) {
        print_notice("the output %s is missing: %s", word, json_text(line, "error"));
        outputs->missing++;
        run_outputs_close(outputs);
        return 0;
    }
    if (!outputs->is_open && open_file(outputs, word, line, e) < 0)
        return err_code(e);
    if (io_write(outputs->file.fd, buf_text(&bytes), bytes.length) < 0)
        return err_sys(e, "writing %s", outputs->file.path);
    if (!json_flag(line, "end"))
        return buf_check(&bytes, e);
    int result = download_file_commit(&outputs->file, e);
    run_outputs_close(outputs);
    return result;
}
