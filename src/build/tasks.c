#include "build/tasks.h"

#include "catalog/snapshots.h"
#include "guest/commands.h"
#include "sandbox/snapshot_reader.h"

struct guest_task {
    struct build *build;
    struct stream *stream;
};

static int64_t next_look(void)
{
    return clock_steady_ms() + BUILD_LOOK_EVERY_MS;
}

static int open_builtin(struct guest *guest, const char *name, unsigned flags, json_t *args,
                        struct stream **out, struct err *e)
{
    AUTO_JSON json_t *owned = args;
    const struct task_spec spec = {.kind = OPEN_BUILTIN,
                                   .flags = flags | OPEN_AS_ROOT | OPEN_PASS_OR_FAIL,
                                   .program = name,
                                   .args = owned,
                                   .failure_reason = REFUSED_BUILD_FAILED};
    return owned ? stream_open(guest, &spec, out, e) : err_no_memory(e);
}

static int await_end(struct build *build, struct stream *stream, struct err *e)
{
    int result;
    while ((result = stream_await_end(stream, NULL, next_look(), e)) == -EAGAIN) {
        if (events_check(build->events, e) < 0)
            return err_code(e);
    }
    return result;
}

int task_open(struct build *build, struct guest *guest, const char *builtin, json_t *args,
              struct guest_task **out, struct err *e)
{
    AUTO_STREAM struct stream *stream = NULL;
    if (open_builtin(guest, builtin, OPEN_WITH_INPUT, args, &stream, e) < 0)
        return err_code(e);
    if (!(*out = malloc(sizeof **out)))
        return err_no_memory(e);
    **out = (struct guest_task){build, TAKE(stream)};
    return 0;
}

int task_run(struct build *build, struct guest *guest, const char *builtin, json_t *args,
             struct err *e)
{
    AUTO_STREAM struct stream *stream = NULL;
    return open_builtin(guest, builtin, 0, args, &stream, e) < 0 ? err_code(e)
                                                                 : await_end(build, stream, e);
}

void task_close(struct guest_task *task)
{
    stream_close(task->stream);
    free(task);
}

/* A task that has stopped reading is judged by how it ends. */
int task_write(void *state, const void *bytes, size_t length, struct err *e)
{
    struct guest_task *task = state;
    uint64_t offset = stream_bytes_written(task->stream);
    int result;
    do {
        if (events_check(task->build->events, e) < 0)
            return err_code(e);
        result = stream_write(task->stream, offset, bytes, length, BUILD_LOOK_EVERY_MS, e);
    } while (result == -EAGAIN);
    return result < 0 ? await_end(task->build, task->stream, e) : 0;
}

static int pump(struct stream *from, struct guest_task *task, struct err *e)
{
    AUTO_HEARSAY struct hearsay *piece = hearsay_new();
    if (!piece)
        return err_no_memory(e);
    while (events_check(task->build->events, e) == 0) {
        bool is_reading = hearsay_length(piece) == 0;
        ssize_t result = is_reading ? stream_read(from, piece, WIRE_WINDOW, next_look(), e)
                                    : stream_pass_on(task->stream, piece, next_look(), e);
        if (result == -EAGAIN)
            continue;
        if (is_reading && result <= 0)
            return (int)result;
        if (result < 0)
            return await_end(task->build, task->stream, e);
    }
    return err_code(e);
}

/* A project may have more builds than readers, so this waits for as long as the build may. */
static int open_reader(struct build *build, const struct build_disk *disk,
                       struct snapshot_reader **out, struct err *e)
{
    AUTO(source_close) struct source source = {0};
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    const char *project = build->project.id;
    if ((*disk->snapshot &&
         snapshot_find_usable(build->service, project, disk->snapshot, &row, e) < 0) ||
        source_open(build->service, project, disk->snapshot, disk->image, SOURCE_PUBLISHED, &source,
                    e) < 0)
        return err_code(e);
    while (snapshot_reader_open(build->service, &source, NULL, out, e) < 0) {
        if (e->reason != REFUSED_NO_CAPACITY || events_check(build->events, e) < 0)
            return err_code(e);
        clock_sleep_ms(BUILD_LOOK_EVERY_MS);
    }
    return 0;
}

int task_write_from_disk(struct guest_task *task, const struct build_disk *disk, json_t *patterns,
                         struct err *e)
{
    struct build *build = task->build;
    AUTO(snapshot_reader_close_drop) struct snapshot_reader *reader = NULL;
    AUTO_STREAM struct stream *from = NULL;
    if (open_reader(build, disk, &reader, e) < 0 ||
        open_builtin(snapshot_reader_guest(reader), "export", OPEN_WITH_OUTPUT,
                     json_incref(patterns), &from, e) < 0)
        return err_code(e);
    return pump(from, task, e);
}

int task_finish(struct guest_task *task, struct err *e)
{
    stream_end_input(task->stream);
    return await_end(task->build, task->stream, e);
}

static int follow(struct build *build, struct command_view *command, struct err *e)
{
    AUTO_HEARSAY struct hearsay *lines = hearsay_new();
    if (!lines)
        return err_no_memory(e);
    for (int more = 1; more != 0;) {
        more = command_read_lines(command, build->request.format, lines, next_look(), e);
        if ((more < 0 && more != -EAGAIN) || events_check(build->events, e) < 0 ||
            events_pass_on(build->events, lines, e) < 0)
            return err_code(e);
    }
    return 0;
}

int task_run_command(struct build *build, struct guest *guest, const json_t *argv,
                     const json_t *env, struct err *e)
{
    AUTO_COMMAND_VIEW struct command_view *command = NULL;
    AUTO_JSON json_t *args = json_copy((json_t *)argv);
    struct command_status status;
    if (json_array_remove(args, 0) < 0)
        return err_no_memory(e);
    const struct command_spec spec = {json_string_value(json_array_get(argv, 0)), .args = args,
                                      .env = env};
    if (command_start(guest, &spec, &command, e) < 0 || follow(build, command, e) < 0 ||
        command_get_status(command, &status, e) < 0 || command_refuse_if_lost(&status, e) < 0)
        return err_code(e);
    if (status.truncation != NOT_TRUNCATED &&
        events_note(build->events, e, "The rest of this step's output is past a limit on logs") < 0)
        return err_code(e);
    if (status.state != COMMAND_EXITED)
        return err_build(e, "its sandbox was stopped");
    if (status.reported_exit_code != 0)
        return err_build(e, "it exited with %u", status.reported_exit_code);
    return 0;
}
