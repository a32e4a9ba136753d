#include "guest/commands.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/id.h"
#include "base/text.h"
#include "guest/session.h"

enum {
    BATCH_SIZE = 64 << 10,
    LIST_BYTES = 16 << 20,
    /* Only for the moment in which a session is stopping and its guest can no longer be held. */
    POLL_MS = 20,
};

struct command_view {
    int log_fd;
    struct stream *stream;
    uint64_t news_seen, position;
    struct claims_summary summary;
    struct claims_record record;
};

static int open_log(int claims_dir_fd, const char *id, struct err *e)
{
    bool valid = id_is_valid(id, ID_COMMAND);
    int fd = valid ? openat(claims_dir_fd, id, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (fd >= 0)
        return fd;
    return !valid || errno == ENOENT ? err_not_found(e, "this session has no such command")
                                     : err_sys(e, "opening the log of %s", id);
}

int command_view_open(struct guest *guest, int claims_dir_fd, const char *id,
                      struct command_view **out, struct err *e)
{
    AUTO_COMMAND_VIEW struct command_view *view = calloc(1, sizeof *view);
    if (!view)
        return err_no_memory(e);
    view->log_fd = open_log(claims_dir_fd, id, e);
    if (view->log_fd < 0)
        return err_code(e);
    view->stream = guest ? stream_find(guest, id) : NULL;
    *out = TAKE(view);
    return 0;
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
                      struct claims_log **out, struct err *e)
{
    char cwd[PATH_MAX];
    if (guest_resolve_path(guest, spec->cwd, NULL, cwd, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *facts =
        json_pack("{ss ss so ss ss sI}", "id", id, "name", spec->program, "args",
                  spec->args ? json_incref((json_t *)spec->args) : json_array(), "cwd", cwd,
                  "sessionId", guest_session_id(guest), "startedAt", (json_int_t)clock_wall_ms());
    return facts ? claims_create(guest_claims(guest), facts, out, e) : err_no_memory(e);
}

int command_start(struct guest *guest, const struct command_spec *spec, struct command_view **out,
                  struct err *e)
{
    char id[ID_SIZE];
    id_mint(id, ID_COMMAND);
    struct task_spec task = {.kind = spec->builtin ? OPEN_BUILTIN : OPEN_PROGRAM,
                             .flags = OPEN_WITH_OUTPUT | (spec->attach_stdin ? OPEN_WITH_INPUT : 0),
                             .program = spec->program,
                             .args = spec->args,
                             .env = spec->env,
                             .cwd = spec->cwd,
                             .command_id = id,
                             .timeout_ms = spec->timeout_ms};
    if ((spec->sudo && guest_grant_sudo(guest, &task.flags, e) < 0) ||
        create_log(guest, spec, id, &task.log, e) < 0)
        return err_code(e);
    AUTO_COMMAND_VIEW struct command_view *view = NULL;
    if (command_view_open(NULL, guest_claims(guest)->dir_fd, id, &view, e) < 0) {
        claims_discard(task.log);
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

static int refuse_if_lost(const struct command_view *view, struct err *e)
{
    if (view->summary.state != CLAIMS_LOST)
        return 0;
    return err_refuse(e, -EPIPE, "guest_unavailable",
                      "contact with the sandbox was lost while the command ran, so how it ended "
                      "is unknown");
}

int command_describe(struct command_view *view, json_t **out, struct err *e)
{
    if (claims_summarise(view->log_fd, &view->summary, e) < 0 || refuse_if_lost(view, e) < 0)
        return err_code(e);
    return claims_describe(view->log_fd, &view->summary, out, e);
}

int command_describe_start(struct command_view *view, json_t **out, struct err *e)
{
    if (claims_summarise(view->log_fd, &view->summary, e) < 0)
        return err_code(e);
    struct claims_summary start = {.facts_length = view->summary.facts_length};
    return claims_describe(view->log_fd, &start, out, e);
}

/* False once the deadline has passed. */
static bool await_news(struct command_view *view, int64_t deadline)
{
    if (clock_steady_ms() >= deadline)
        return false;
    if (view->stream)
        stream_await_news(view->stream, &view->news_seen, deadline);
    else
        clock_sleep_ms(POLL_MS);
    return true;
}

int command_await_end(struct command_view *view, int64_t deadline, struct err *e)
{
    if (view->stream && stream_await_end(view->stream, NULL, deadline, e) == -EAGAIN)
        return -EAGAIN;
    do {
        if (claims_summarise(view->log_fd, &view->summary, e) < 0)
            return err_code(e);
        if (view->summary.state != CLAIMS_RUNNING)
            return refuse_if_lost(view, e);
    } while (await_news(view, deadline));
    return -EAGAIN;
}

/* The protocol has no kind of line for this, so it goes where a person will see it. */
static void add_ending(const struct command_view *view, struct output_encoder *encoder,
                       struct buf *lines)
{
    static const char *const reasons[] = {
        [CUT_BY_COMMAND_LIMIT] = "a command's output is limited to 256 MiB",
        [CUT_BY_PROJECT_LIMIT] = "this project's command logs have filled their allowance",
        [CUT_BY_HOST_FAULT] = "the host could not store more of it",
    };
    char notice[128];
    output_finish(encoder, lines);
    if (!view->summary.cut)
        return;
    TEXT_FORMAT(notice, "\n[firsthand: output truncated: %s]\n", reasons[view->summary.cut]);
    output_encode(encoder, true, notice, strlen(notice), lines);
}

/* Returns 1 if it stopped short of the records' present end. */
static int add_records(struct command_view *view, struct output_encoder *encoder, struct buf *lines,
                       struct err *e)
{
    struct claims_record *record = &view->record;
    while (lines->length < BATCH_SIZE) {
        int found = claims_next(view->log_fd, &view->summary, &view->position, record, e);
        if (found <= 0)
            return found;
        output_encode(encoder, record->is_stderr, record->bytes.bytes, record->bytes.length, lines);
        if (buf_check(lines, e) < 0)
            return err_code(e);
    }
    return 1;
}

int command_read_output(struct command_view *view, struct output_encoder *encoder,
                        struct buf *lines, int64_t deadline, struct err *e)
{
    size_t before = lines->length;
    do {
        /* In this order: a log that has ended has all of its records. */
        if (claims_summarise(view->log_fd, &view->summary, e) < 0)
            return err_code(e);
        int more = add_records(view, encoder, lines, e);
        if (more != 0)
            return more;
        if (view->summary.state != CLAIMS_RUNNING) {
            add_ending(view, encoder, lines);
            return refuse_if_lost(view, e);
        }
        if (lines->length > before)
            return 1;
    } while (await_news(view, deadline));
    return -EAGAIN;
}

struct listed {
    uint32_t sequence;
    char id[ID_SIZE];
};

/* Sequence numbers count up, so the latest ones never share a slot. */
struct listing {
    struct listed slots[COMMAND_LIST_LIMIT];
    size_t total;
};

/* A log that cannot be read was begun a moment ago, or was cut by a loss of power. */
static int note_command(void *context, int dir_fd, const char *name, struct err *e)
{
    struct listing *listing = context;
    struct claims_summary summary;
    AUTO_FD int fd = open_log(dir_fd, name, e);
    if (fd < 0 || claims_summarise(fd, &summary, e) < 0)
        return e->code == -ENOENT || e->code == -ENODATA || e->code == -EBADMSG ? 0 : err_code(e);
    struct listed *slot = &listing->slots[summary.sequence % COMMAND_LIST_LIMIT];
    if (summary.sequence > slot->sequence) {
        slot->sequence = summary.sequence;
        TEXT_COPY(slot->id, name);
    }
    listing->total++;
    return 0;
}

static int latest_first(const void *a, const void *b)
{
    uint32_t first = ((const struct listed *)a)->sequence;
    uint32_t second = ((const struct listed *)b)->sequence;
    return (first < second) - (first > second);
}

int command_list(int claims_dir_fd, json_t **out, size_t *total, struct err *e)
{
    AUTO_FREE struct listing *listing = calloc(1, sizeof *listing);
    AUTO_JSON json_t *commands = json_array();
    if (!listing || !commands)
        return err_no_memory(e);
    if (dir_each(claims_dir_fd, note_command, listing, e) < 0)
        return err_code(e);
    qsort(listing->slots, COMMAND_LIST_LIMIT, sizeof(struct listed), latest_first);

    size_t bytes = 0;
    for (size_t i = 0; i < COMMAND_LIST_LIMIT && listing->slots[i].sequence; i++) {
        struct claims_summary summary;
        json_t *command;
        AUTO_FD int fd = open_log(claims_dir_fd, listing->slots[i].id, e);
        if (fd == -ENOENT)
            continue; /* it turned out not to start */
        if (fd < 0 || claims_summarise(fd, &summary, e) < 0 ||
            claims_describe(fd, &summary, &command, e) < 0)
            return err_code(e);
        if (json_array_insert_new(commands, 0, command) < 0)
            return err_no_memory(e);
        if ((bytes += summary.facts_length) > LIST_BYTES)
            break;
    }
    *total = listing->total;
    *out = TAKE(commands);
    return 0;
}
