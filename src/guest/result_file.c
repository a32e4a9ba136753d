#include "guest/result_file.h"

#include "base/base64.h"
#include "guest/hearsay_bytes.h"

json_t *args_with_exclusions(const char *first, const char *second, const json_t *exclude)
{
    AUTO_JSON json_t *args = json_pack("[ss]", first, second);
    return exclude && json_array_extend(args, (json_t *)exclude) < 0 ? NULL : TAKE(args);
}

int result_file_open(struct guest *guest, const char *path, const json_t *exclude,
                     struct result_file *out, struct err *e)
{
    AUTO_JSON json_t *args = args_with_exclusions(path, "", exclude);
    struct task_spec task = {.kind = OPEN_BUILTIN,
                             .flags = OPEN_WITH_OUTPUT | OPEN_PASS_OR_FAIL,
                             .program = "read",
                             .args = args,
                             .failure_reason = REFUSED_FILE_ERROR};
    if (!args)
        return err_no_memory(e);
    int result = stream_open(guest, &task, &out->stream, e);
    if (result == 0 || e->reason != REFUSED_FILE_ERROR)
        return result;
    task.program = "pack";
    out->is_archive = true;
    return stream_open(guest, &task, &out->stream, e);
}

void result_file_close(struct result_file *file)
{
    stream_close_drop(&file->stream);
    received_free(&file->received);
    *file = (struct result_file){0};
}

ssize_t result_file_read(struct result_file *file, const char *before, const char *after,
                         struct hearsay *lines, int64_t deadline, struct err *e)
{
    AUTO_HEARSAY struct hearsay *piece = hearsay_new();
    AUTO_BUF struct buf line = {0};
    if (!piece)
        return err_no_memory(e);
    ssize_t count = stream_read(file->stream, piece, WIRE_MAX_DATA, deadline, e);
    if (count <= 0)
        return count;
    received_add(&file->received, hearsay_bytes(piece), (size_t)count);
    buf_add_text(&line, before);
    base64_encode(&line, BASE64_STANDARD, hearsay_bytes(piece), (size_t)count);
    buf_add_text(&line, after);
    return line.failed || !hearsay_add_text(lines, line.bytes) ? err_no_memory(e) : count;
}
