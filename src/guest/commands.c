#include "guest/commands.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"
#include "guest/channel.h"
#include "guest/session.h"

enum {
    BATCH_SIZE = 64 << 10,
    /* Escaping can make output six times as long, and a slow reader holds a whole batch. */
    PIECE_SIZE = 16 << 10,
    /* The most memory that parsing takes for a byte of JSON, as in a list of empty strings. */
    PARSED_PER_BYTE = 33,
    /* A view polls only while its session is stopping, when the guest can no longer be held. */
    POLL_MS = 20,
};

struct command_view {
    int log_fd;
    struct stream *stream;
    uint64_t events_seen, position;
    uint64_t stop_at; /* the position at which reading ends, or UINT64_MAX to follow */
    struct command_log_summary summary;
    struct command_log_record record;
    size_t record_done;
    uint32_t facts_done;
    struct output_encoder encoder;
};

static int open_view(struct log_dir *running, int dir_fd, const char *id, struct command_view **out,
                     struct err *e)
{
    AUTO_COMMAND_VIEW struct command_view *view = calloc(1, sizeof *view);
    if (!view)
        return err_no_memory(e);
    view->stop_at = UINT64_MAX;
    view->log_fd = log_dir_open_log(running, dir_fd, id, e);
    if (view->log_fd < 0)
        return err_code(e);
    *out = TAKE(view);
    return 0;
}

int command_view_open(struct guest *guest, const char *id, struct command_view **out, struct err *e)
{
    if (open_view(&guest->logs, guest->logs.fd, id, out, e) < 0)
        return err_code(e);
    (*out)->stream = stream_find(guest, id);
    return 0;
}

int command_view_open_ended(int log_dir_fd, const char *id, struct command_view **out,
                            struct err *e)
{
    return open_view(NULL, log_dir_fd, id, out, e);
}

void command_view_close(struct command_view *view)
{
    if (view->stream)
        stream_close(view->stream);
    fd_drop(&view->log_fd);
    buf_free(&view->record.bytes);
    free(view);
}

static int create_log(struct guest *guest, const struct command_spec *spec, const char *id,
                      struct command_log **out, struct err *e)
{
    char cwd[PATH_MAX];
    if (guest_resolve_directory(guest, spec->user, spec->cwd, cwd, e) < 0)
        return err_code(e);
    struct command_facts facts = {.id = id,
                                  .program = spec->program,
                                  .cwd = cwd,
                                  .session_id = guest_session_id(guest),
                                  .args = spec->args,
                                  .started_at = clock_wall_ms()};
    return command_log_create(&guest->logs, &facts, out, e);
}

int command_start(struct guest *guest, const struct command_spec *spec, struct command_view **out,
                  struct err *e)
{
    char id[ID_SIZE];
    id_mint(id, ID_COMMAND);
    struct task_spec task = {.kind = spec->builtin ? OPEN_BUILTIN : OPEN_PROGRAM,
                             .flags = OPEN_RESUMABLE | OPEN_WITH_OUTPUT |
                                      (spec->attach_stdin ? OPEN_WITH_INPUT : 0),
                             .program = spec->program,
                             .args = spec->args,
                             .env = spec->env,
                             .cwd = spec->cwd,
                             .user = spec->user,
                             .columns = spec->columns,
                             .rows = spec->rows,
                             .command_id = id,
                             .timeout_ms = spec->timeout_ms};
    if (spec->columns)
        task.flags |= OPEN_ON_TERMINAL | OPEN_WITH_INPUT;
    if ((spec->sudo && guest_grant_sudo(guest, &task.flags, e) < 0) ||
        (spec->user && guest_check_user(guest, spec->user, e) < 0) ||
        create_log(guest, spec, id, &task.log, e) < 0)
        return err_code(e);
    AUTO_COMMAND_VIEW struct command_view *view = NULL;
    if (open_view(&guest->logs, guest->logs.fd, id, &view, e) < 0) {
        command_log_discard(task.log);
        return err_code(e);
    }
    if (stream_open(guest, &task, &view->stream, e) < 0)
        return err_code(e);
    *out = TAKE(view);
    return 0;
}

struct stream *command_stream(const struct command_view *view)
{
    return view->stream;
}

int command_get_status(struct command_view *view, struct command_status *out, struct err *e)
{
    if (command_log_summarise(view->log_fd, &view->summary, e) < 0 ||
        command_log_read_exit_code(view->log_fd, &view->summary, e) < 0)
        return err_code(e);
    *out = view->summary.status;
    return 0;
}

int command_refuse_if_lost(const struct command_status *status, struct err *e)
{
    if (status->state != COMMAND_LOST)
        return 0;
    return err_refuse(e, -EPIPE, REFUSED_GUEST_UNAVAILABLE,
                      "contact with the sandbox was lost while the command ran, so how it ended "
                      "is unknown");
}

int command_get_facts(struct command_view *view, struct command_facts *out, struct err *e)
{
    if (command_log_summarise(view->log_fd, &view->summary, e) < 0)
        return err_code(e);
    return command_log_parse_facts(view->log_fd, &view->summary, out, e);
}

size_t command_facts_cost(struct command_view *view)
{
    struct err left_for_later;
    return command_log_summarise(view->log_fd, &view->summary, &left_for_later) < 0
               ? 0
               : (size_t)view->summary.facts_length * PARSED_PER_BYTE;
}

int command_begin_facts(struct command_view *view, struct err *e)
{
    view->facts_done = 0;
    if (command_log_summarise(view->log_fd, &view->summary, e) < 0)
        return err_code(e);
    return command_log_check_facts(view->log_fd, &view->summary, e);
}

int command_read_facts(struct command_view *view, struct hearsay *out, struct err *e)
{
    return command_log_read_facts(view->log_fd, &view->summary, &view->facts_done, out, e);
}

/* Reads the records from the first on, apart from the view's own position. */
static int replay(struct command_view *view, void *state,
                  void (*take)(void *state, const struct command_log_record *record), struct err *e)
{
    struct command_log_record record = {0};
    uint64_t position = 0;
    int found = command_log_summarise(view->log_fd, &view->summary, e);
    while (found >= 0 &&
           (found = command_log_next(view->log_fd, &view->summary, &position, &record, e)) > 0)
        take(state, &record);
    buf_free(&record.bytes);
    return found;
}

static void keep_tail(void *state, const struct command_log_record *record)
{
    struct buf *tail = state;
    buf_add(tail, record->bytes.bytes, record->bytes.length);
    if (tail->length > COMMAND_TAIL_SIZE)
        buf_consume(tail, tail->length - COMMAND_TAIL_SIZE);
}

void command_escape_tail(struct command_view *view, char out[static COMMAND_TAIL_SIZE])
{
    struct err partial;
    char escaped[4 * COMMAND_TAIL_SIZE + 8];
    AUTO_BUF struct buf tail = {0};
    replay(view, &tail, keep_tail, &partial);
    while (tail.length && tail.bytes[tail.length - 1] == '\n')
        buf_truncate(&tail, tail.length - 1);
    while (!text_copy(out, COMMAND_TAIL_SIZE,
                      text_escape(escaped, sizeof escaped, buf_text(&tail), tail.length)))
        buf_consume(&tail, 1);
}

static void add_to_digest(void *digests, const struct command_log_record *record)
{
    received_add((struct received *)digests + record->is_stderr, record->bytes.bytes,
                 record->bytes.length);
}

int command_digest_output(struct command_view *view, struct received out[static 2], struct err *e)
{
    return replay(view, out, add_to_digest, e);
}

/* Returns false once the deadline has passed. */
static bool await_event(struct command_view *view, int64_t deadline)
{
    if (clock_steady_ms() >= deadline)
        return false;
    if (view->stream)
        stream_await_event(view->stream, &view->events_seen, deadline);
    else
        clock_sleep_ms(POLL_MS);
    return true;
}

int command_await_end(struct command_view *view, int64_t deadline, struct err *e)
{
    if (view->stream && stream_await_end(view->stream, NULL, deadline, e) == -EAGAIN)
        return -EAGAIN;
    do {
        if (command_log_summarise(view->log_fd, &view->summary, e) < 0)
            return err_code(e);
        if (view->summary.status.state != COMMAND_RUNNING)
            return command_refuse_if_lost(&view->summary.status, e);
    } while (await_event(view, deadline));
    return -EAGAIN;
}

/* A notice of truncation has no kind of line, so it goes to stderr, where a person will see it. */
static void add_ending(struct command_view *view, struct buf *lines)
{
    static const char *const reasons[] = {
        [TRUNCATED_BY_COMMAND_LIMIT] = "a command's output is limited to 256 MiB",
        [TRUNCATED_BY_PROJECT_LIMIT] = "this project's command logs have filled their allowance",
        [TRUNCATED_BY_HOST_FAULT] = "the host's data directory is full, or cannot be written",
    };
    char notice[128];
    output_finish(&view->encoder, lines);
    if (!view->summary.status.truncation)
        return;
    TEXT_FORMAT(notice, "\n[firsthand: output truncated: %s]\n",
                reasons[view->summary.status.truncation]);
    output_encode(&view->encoder, true, notice, strlen(notice), lines);
}

/* Returns 1 if it stopped short of the records' present end. */
static int add_records(struct command_view *view, struct buf *lines, struct err *e)
{
    struct buf *bytes = &view->record.bytes;
    while (lines->length < BATCH_SIZE && !lines->failed) {
        if (view->record_done == bytes->length) {
            if (view->position >= view->stop_at)
                return 0;
            int found =
                command_log_next(view->log_fd, &view->summary, &view->position, &view->record, e);
            view->record_done = found > 0 ? 0 : bytes->length;
            if (found <= 0)
                return found;
        }
        size_t length = MIN(bytes->length - view->record_done, PIECE_SIZE);
        output_encode(&view->encoder, view->record.is_stderr, buf_text(bytes) + view->record_done,
                      length, lines);
        view->record_done += length;
    }
    return 1;
}

static int await_lines(struct command_view *view, struct buf *lines, int64_t deadline,
                       struct err *e)
{
    do {
        /* The state is read before the records, since a log that has ended has all of them. */
        if (command_log_summarise(view->log_fd, &view->summary, e) < 0)
            return err_code(e);
        int more = add_records(view, lines, e);
        if (more != 0)
            return more;
        if (view->summary.status.state != COMMAND_RUNNING || view->stop_at != UINT64_MAX) {
            add_ending(view, lines);
            return command_refuse_if_lost(&view->summary.status, e);
        }
        if (lines->length > 0)
            return 1;
    } while (await_event(view, deadline));
    return -EAGAIN;
}

/* The file may end inside a record that is being written, which the table's size never does. */
static int find_present(struct command_view *view, uint64_t *position, struct err *e)
{
    uint64_t size = 0;
    if (view->stream) {
        LOCKED(&view->stream->guest->lock);
        size = view->stream->entry ? PROGRESS_FILE_SIZE(&view->stream->entry->progress) : 0;
    }
    if (command_log_summarise(view->log_fd, &view->summary, e) < 0)
        return err_code(e);
    *position = command_log_position(view->log_fd, &view->summary, size);
    return 0;
}

int command_skip_output(struct command_view *view, struct err *e)
{
    return find_present(view, &view->position, e);
}

int command_stop_at_present(struct command_view *view, struct err *e)
{
    return find_present(view, &view->stop_at, e);
}

int command_read_lines(struct command_view *view, struct output_format format,
                       struct hearsay *lines, int64_t deadline, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    view->encoder.format = format;
    int result = await_lines(view, &text, deadline, e);
    return hearsay_add_buf(lines, &text) ? result : err_no_memory(e);
}
