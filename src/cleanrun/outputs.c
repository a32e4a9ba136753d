#include "cleanrun/outputs.h"

#include <string.h>

#include "base/text.h"
#include "guest/session.h"

static const char *type_of(const struct result_file *file)
{
    return file->is_archive ? "archive" : "file";
}

/* Returns as result_file_read does. */
static ssize_t read_piece(struct output_reading *r, struct guest *guest,
                          const struct run_plan *plan, struct hearsay *lines, int64_t deadline,
                          struct err *e)
{
    const struct run_output *output = &plan->outputs[r->index];
    char path[PATH_MAX], before[96], limit[UNITS_TEXT_SIZE];
    if (clock_steady_ms() >= r->left.deadline)
        return err_refuse(e, -EINVAL, REFUSED_FILE_ERROR,
                          "a run's outputs may take %d minutes together",
                          (int)(PLAN_COPY_TIME_MS / MINUTE_MS));
    if (!r->file.stream &&
        (guest_resolve_path(guest, plan->command.cwd, output->path, path, e) < 0 ||
         result_file_open(guest, path, output->exclude, &r->file, e) < 0))
        return err_code(e);
    TEXT_FORMAT(before, "{\"stream\":\"output\",\"index\":%zu,\"type\":\"%s\",\"data\":\"",
                r->index, type_of(&r->file));
    ssize_t count = result_file_read(&r->file, before, "\"}\n", lines, deadline, e);
    if (count <= 0)
        return count;
    if ((uint64_t)count > r->left.bytes) {
        r->left.bytes = 0;
        return err_refuse(e, -EINVAL, REFUSED_FILE_ERROR, "a run's outputs may hold %s together",
                          size_format(limit, PLAN_COPY_BYTES));
    }
    r->left.bytes -= (uint64_t)count;
    return count;
}

/* `error` is NULL for one that is whole. Its text may be the guest's, so no receipt has it. */
static int end_output(struct output_reading *r, const struct run_output *output, const char *error,
                      struct hearsay *lines, struct err *e)
{
    AUTO_JSON json_t *received =
        error ? json_pack("{sn}", "digest") : received_describe(&r->file.received);
    json_t *facts = json_pack("{ss sO* ss*}", "path", output->path, "exclude", output->exclude,
                              "type", error ? NULL : type_of(&r->file));
    json_t *line = json_pack("{ss sI ss* sb so*}", "stream", "output", "index",
                             (json_int_t)r->index, "type", error ? NULL : type_of(&r->file), "end",
                             true, "error", error ? json_string_lossy(error, strlen(error)) : NULL);
    bool failed = json_object_update_new(received, facts) < 0;
    if (!hearsay_add_json_line(lines, line) || failed ||
        json_array_append(r->received, received) < 0)
        return err_no_memory(e);
    result_file_close(&r->file);
    r->index++;
    return 1;
}

int outputs_read(struct output_reading *r, struct guest *guest, const struct run_plan *plan,
                 struct hearsay *lines, int64_t deadline, struct err *e)
{
    if (!r->received) {
        r->received = json_array();
        r->left = (struct copy_budget){PLAN_COPY_BYTES, clock_steady_ms() + PLAN_COPY_TIME_MS};
    }
    if (r->index == plan->output_count)
        return 0;
    struct err failure;
    ssize_t count = read_piece(r, guest, plan, lines, deadline, &failure);
    if (count > 0 || count == -EAGAIN)
        return count > 0 ? 1 : -EAGAIN;
    if (count < 0 && !failure.reason) {
        *e = failure;
        return err_code(e);
    }
    return end_output(r, &plan->outputs[r->index], count < 0 ? failure.text : NULL, lines, e);
}

void outputs_close(struct output_reading *r)
{
    result_file_close(&r->file);
    json_decref(TAKE(r->received));
}
