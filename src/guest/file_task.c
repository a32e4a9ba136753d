#include "guest/file_task.h"

#include "base/fields.h"
#include "base/text.h"
#include "guest/hearsay_bytes.h"
#include "guest/session.h"

struct file_task {
    struct stream *stream;
    struct hearsay *said; /* what has not been decoded yet */
    struct file_decoder decoder;
    size_t entries;
    bool awaits_mark;
};

int file_path_for_guest(const struct guest *guest, const char *path, char out[static PATH_MAX],
                        struct err *e)
{
    if (!*path)
        return guest_resolve_path(guest, NULL, NULL, out, e);
    if (!text_format(out, PATH_MAX, "%s%s", *path == '/' || path_is_in_home(path) ? "" : "~/",
                     path))
        return err_bad_request(e, "a path is longer than %d bytes", PATH_MAX - 3);
    return text_is_utf8(out, strlen(out)) ? 0 : err_bad_request(e, "a path must be UTF-8");
}

int file_task_open(struct guest *guest, const struct file_spec *spec, struct file_task **out,
                   struct err *e)
{
    AUTO_FILE_TASK struct file_task *task = calloc(1, sizeof *task);
    if (!task || !(task->said = hearsay_new()))
        return err_no_memory(e);
    task->decoder.expected = spec->gives;
    task->decoder.most_depth = spec->depth;
    if (file_path_for_guest(guest, spec->path, task->decoder.path, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *args = json_pack("[s]", task->decoder.path);
    if (!args || (spec->options && json_array_extend(args, (json_t *)spec->options) < 0))
        return err_no_memory(e);
    struct task_spec wanted = {.kind = OPEN_BUILTIN,
                               .flags = OPEN_PASS_OR_FAIL | OPEN_WITH_OUTPUT |
                                        (spec->takes_input ? OPEN_WITH_INPUT : 0),
                               .program = spec->builtin,
                               .args = args,
                               .user = spec->user,
                               .failure_reason = REFUSED_FILE_ERROR,
                               .missing_file_is_not_found = true};
    if (guest_grant_sudo(guest, &wanted.flags, e) < 0 ||
        stream_open(guest, &wanted, &task->stream, e) < 0)
        return err_code(e);
    *out = TAKE(task);
    return 0;
}

void file_task_close(struct file_task *task)
{
    stream_close_drop(&task->stream);
    hearsay_free(task->said);
    free(task);
}

struct stream *file_task_stream(const struct file_task *task)
{
    return task->stream;
}

/* Returns the record's size, or 0 if there is no further one. */
static ssize_t await_record(struct file_task *task, struct file_entry *out, int64_t deadline,
                            struct err *e)
{
    for (;;) {
        ssize_t size = file_record_decode(&task->decoder, hearsay_bytes(task->said),
                                          hearsay_length(task->said), out, e);
        if (size != 0)
            return size;
        ssize_t count = stream_read(task->stream, task->said, WIRE_MAX_DATA, deadline, e);
        if (count <= 0)
            return count;
    }
}

int file_task_next(struct file_task *task, struct file_entry *out, int64_t deadline, struct err *e)
{
    do {
        ssize_t size = await_record(task, out, deadline, e);
        if (size <= 0)
            return (int)size;
        hearsay_skip(task->said, (size_t)size);
    } while (out->kind == RECORD_HOME);
    task->awaits_mark &= out->kind != RECORD_MARK;
    if (out->kind == RECORD_ENTRY && ++task->entries > FILE_MAX_ENTRIES)
        return err_bad_request(e, "a listing may have %d entries", FILE_MAX_ENTRIES);
    return 1;
}

void file_task_ask_for_mark(struct file_task *task)
{
    struct err seen_by_the_reader;
    if (!task->awaits_mark)
        task->awaits_mark =
            stream_write(task->stream, STREAM_APPEND, "?", 1, 0, &seen_by_the_reader) == 0;
}
