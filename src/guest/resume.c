/*
 * resume.c: takes a channel up again, with the commands that were running on it: after a daemon has
 * died, and in a guest that is restored from its memory.
 *
 * Trust: which commands there are, and what each is, comes from the host's own table or from what
 *        the host saved. The guest is told, and is never asked.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/channel.h"

/* The settings go along because a sandbox's row may be changed for its next session. */
enum { LENT_CHANNEL, LENT_TABLE, LENT_SETTINGS, LENT_COUNT };

enum { ENTROPY_BYTES = 32 };

/* Lists a command that nobody holds. It takes the log. The channel has no thread yet. */
static struct stream *list_command(struct guest *guest, const struct command_entry *entry,
                                   struct command_log *log)
{
    struct stream *stream = channel_new_stream(guest, entry->flags, entry->id);
    if (!stream) {
        command_log_finish(log, NULL);
        return NULL;
    }
    stream->holders = 0;
    stream->log = log;
    stream->has_run = entry->started;
    stream->phase = entry->started ? PHASE_RUNNING : PHASE_OPENING;
    stream->input_sent = entry->input_sent;
    stream->input_ended = entry->input_ended;
    stream->output_before = entry->output_before;
    stream->killed = entry->killed;
    stream->timer_at = entry->timer_at;
    stream->muted = entry->progress.truncation != NOT_TRUNCATED;
    channel_list(stream, entry->stream);
    return stream;
}

/* These requests may have been lost with the rest of the channel, and do no harm a second time. */
static void repeat_requests(struct guest *guest)
{
    for (struct stream *stream = guest->streams; stream; stream = stream->next) {
        if (stream->input_ended)
            channel_send(guest, stream->id, WIRE_REQUEST_INPUT_END, NULL, 0);
        if (stream->muted)
            channel_send(guest, stream->id, WIRE_REQUEST_MUTE, NULL, 0);
        if (stream->killed)
            channel_send_number(stream, WIRE_REQUEST_SIGNAL, SIGKILL);
    }
}

/* `wake` is the payload of WIRE_REQUEST_WAKE, or NULL. */
static int attach(struct guest *guest, const struct buf *wake, struct err *e)
{
    channel_attach(guest);
    repeat_requests(guest);
    if (wake)
        channel_send(guest, 0, WIRE_REQUEST_WAKE, wake->bytes, wake->length);
    channel_send(guest, 0, WIRE_REQUEST_RELEASE, NULL, 0);
    return channel_start(guest, e);
}

int guest_lend(const struct guest *guest, struct message_fds *out, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *settings = json_pack("{ss sO}", "user", guest->user, "env", guest->env);
    json_append(&text, settings);
    if (buf_check(&text, e) < 0)
        return err_code(e);
    *out = (struct message_fds){{[LENT_CHANNEL] = fcntl(guest->fd, F_DUPFD_CLOEXEC, 0),
                                 [LENT_TABLE] = fcntl(guest->table_fd, F_DUPFD_CLOEXEC, 0),
                                 [LENT_SETTINGS] = memfd_create("settings", MFD_CLOEXEC)},
                                LENT_COUNT};
    if (out->fd[LENT_CHANNEL] < 0 || out->fd[LENT_TABLE] < 0 ||
        io_write(out->fd[LENT_SETTINGS], text.bytes, text.length) < 0)
        return err_sys(e, "lending a guest's channel");
    return 0;
}

static int read_settings(int fd, json_t **out, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    if (lseek(fd, 0, SEEK_SET) < 0)
        return err_sys(e, "reading a guest's settings");
    return file_read_fd(fd, SIZE_MAX / 2, &text, e) < 0
               ? err_code(e)
               : json_parse(text.bytes, text.length, out, e);
}

static int take_over_command(struct guest *guest, struct command_entry *entry, struct err *e)
{
    struct command_log *log;
    int runs = command_log_reopen(&guest->logs, entry->id, &entry->progress, &log, e);
    if (runs == 0)
        entry->stream = 0;
    if (runs <= 0)
        return runs;
    /* The daemon may have died between adding the command to the index and noting that. */
    entry->started = entry->started || log_dir_index_ends_with(&guest->logs, entry->id);
    struct stream *stream = list_command(guest, entry, log);
    if (!stream)
        return err_no_memory(e);
    stream->entry = entry;
    return 0;
}

int guest_take_over(const struct guest_spec *spec, struct message_fds *fds, int64_t timeout_ms,
                    struct guest **out, struct err *e)
{
    AUTO(guest_free_drop) struct guest *guest = NULL;
    struct guest_spec with_channel = *spec;
    AUTO_FD int new_channel = spec->channel_fd;
    AUTO_JSON json_t *settings = NULL;
    if (fds->count != LENT_COUNT)
        return err_set(e, -EPROTO, "its channel was not kept");
    if (read_settings(fds->fd[LENT_SETTINGS], &settings, e) < 0)
        return err_code(e);
    with_channel.user = json_text(settings, "user");
    with_channel.env = json_object_get(settings, "env");
    with_channel.channel_fd = fd_take(new_channel >= 0 ? &new_channel : &fds->fd[LENT_CHANNEL]);
    if (guest_new(&with_channel, fd_take(&fds->fd[LENT_TABLE]), timeout_ms, &guest, e) < 0)
        return err_code(e);
    struct command_table *table = guest->table;
    log_dir_take_up(&guest->logs);
    guest->logs.sequence = table->log_sequence;
    guest->logs.reserve_used = table->reserve_used;
    for (size_t i = 0; i < COUNT_OF(table->entries); i++) {
        if (table->entries[i].stream && take_over_command(guest, &table->entries[i], e) < 0)
            return err_code(e);
    }
    if (attach(guest, NULL, e) < 0)
        return err_code(e);
    *out = TAKE(guest);
    return 0;
}

#define SAVED_COMMAND "{ss ss so ss sI sI si sb sb sI sI sI}"
#define SAVED_TABLE "{ss sI so}"

/*
 * `room` is what is left of GUEST_MAX_SAVED_FACTS. A command that has failed to start has no log.
 */
static int save_command(struct guest *guest, const struct command_entry *entry, size_t *room,
                        json_t *list, struct err *e)
{
    struct command_log_summary summary;
    AUTO(command_facts_free) struct command_facts facts = {0};
    AUTO_FD int log = log_dir_open_log(&guest->logs, guest->logs.fd, entry->id, e);
    if (log < 0 || command_log_summarise(log, &summary, e) < 0)
        return log == -ENOENT ? 0 : err_code(e);
    if (summary.facts_length > *room)
        return err_bad_request(
            e,
            "the arguments of the running commands exceed %d MiB together, which "
            "is all that a snapshot of processes holds",
            GUEST_MAX_SAVED_FACTS >> 20);
    *room -= summary.facts_length;
    if (command_log_parse_facts(log, &summary, &facts, e) < 0)
        return err_code(e);
    uint64_t output = entry->output_before + PROGRESS_OUTPUT(&entry->progress);
    int64_t time_left = entry->timer_at ? MAX(1, entry->timer_at - clock_steady_ms()) : 0;
    /* clang-format off */
    json_t *saved = json_pack(SAVED_COMMAND,
        "id", facts.id, "name", facts.program, "args", json_incref((json_t *)facts.args),
        "cwd", facts.cwd, "startedAt", (json_int_t)facts.started_at,
        "stream", (json_int_t)entry->stream, "flags", (int)entry->flags,
        "started", entry->started, "inputEnded", entry->input_ended,
        "input", (json_int_t)entry->input_sent,
        "output", (json_int_t)output,
        "timeLeft", (json_int_t)time_left);
    /* clang-format on */
    return json_array_append_new(list, saved) < 0 ? err_no_memory(e) : 0;
}

static void suspend(struct guest *guest, struct command_table *copy)
{
    LOCKED(&guest->lock);
    guest->suspended = true;
    memcpy(copy, guest->table, sizeof *copy);
    channel_wake(guest);
}

int guest_suspend(struct guest *guest, bool loses_channel, struct buf *commands, struct err *e)
{
    const struct task_spec hold = {.kind = OPEN_HOLD,
                                   .flags = OPEN_PASS_OR_FAIL,
                                   .start_by = clock_steady_ms() + guest->timeout_ms,
                                   .for_lifecycle = true};
    AUTO_FREE struct command_table *table = malloc(sizeof *table);
    AUTO_JSON json_t *list = json_array();
    char marker[HEX_SIZE(WIRE_MARKER_SIZE)];
    size_t room = GUEST_MAX_SAVED_FACTS;
    if (!table)
        return err_no_memory(e);
    if (stream_run(guest, &hold, e) < 0 && loses_channel)
        return err_refuse(e, -EPIPE, REFUSED_GUEST_UNAVAILABLE,
                          "the sandbox's agent did not hold its processes, so they cannot be kept");
    suspend(guest, table);
    for (size_t i = 0; i < COUNT_OF(table->entries); i++) {
        /* A command that the host is killing is left out, so a restored guest cancels it. */
        const struct command_entry *entry = &table->entries[i];
        if (entry->stream && !entry->killed && save_command(guest, entry, &room, list, e) < 0)
            return err_code(e);
    }
    AUTO_JSON json_t *saved =
        json_pack(SAVED_TABLE, "marker", hex_encode(marker, table->marker, sizeof table->marker),
                  "lastStream", (json_int_t)table->last_stream_id, "commands", json_incref(list));
    json_append(commands, saved);
    return buf_check(commands, e);
}

/*
 * The descriptor keeps its number, since the channel's thread uses that without the lock. The old
 * connection is shut down because the supervisor holds it too.
 */
static void replace_channel(struct guest *guest, int new_channel)
{
    shutdown(guest->fd, SHUT_RDWR);
    if (!guest->gone && dup3(new_channel, guest->fd, O_CLOEXEC) < 0)
        channel_drop(guest, "the sandbox's channel was lost in a snapshot; stop the sandbox");
    close(new_channel);
}

void guest_release(struct guest *guest, int new_channel)
{
    LOCKED(&guest->lock);
    if (new_channel >= 0)
        replace_channel(guest, new_channel);
    guest->suspended = false;
    guest->sendable = SIZE_MAX;
    channel_send(guest, 0, WIRE_REQUEST_RELEASE, NULL, 0);
    channel_wake(guest);
}

static int refuse_saved(struct err *e)
{
    return err_set(e, -EBADMSG, "its list of commands is malformed");
}

static bool is_free_stream(const struct guest *guest, json_int_t id)
{
    for (const struct stream *stream = guest->streams; stream; stream = stream->next) {
        if (stream->id == id)
            return false;
    }
    return id > 0 && id <= guest->table->last_stream_id && guest->stream_count < WIRE_MAX_STREAMS;
}

/* What was saved has passed through a disk server, so it is checked as if that had written it. */
static int restore_command(struct guest *guest, json_t *saved, struct err *e)
{
    struct command_facts facts = {.session_id = guest->session_id};
    json_int_t started_at, id, input, output, time_left;
    int flags, started, input_ended;
    /* clang-format off */
    if (json_unpack(saved, SAVED_COMMAND,
            "id", &facts.id, "name", &facts.program, "args", &facts.args,
            "cwd", &facts.cwd, "startedAt", &started_at, "stream", &id, "flags", &flags,
            "started", &started, "inputEnded", &input_ended, "input", &input, "output", &output,
            "timeLeft", &time_left) < 0)
        return refuse_saved(e);
    /* clang-format on */
    if (!id_is_valid(facts.id, ID_COMMAND) || !json_is_array(facts.args) ||
        !is_free_stream(guest, id) || input < 0 || output < 0 || time_left < 0 ||
        time_left > INT64_MAX / 2)
        return refuse_saved(e);
    facts.started_at = started_at;
    struct command_entry entry = {.stream = (uint32_t)id,
                                  .flags = OPEN_RESUMABLE | OPEN_WITH_OUTPUT |
                                           ((unsigned)flags & (OPEN_WITH_INPUT | OPEN_ON_TERMINAL)),
                                  .started = started,
                                  .input_ended = input_ended,
                                  .timer_at = time_left ? clock_steady_ms() + time_left : 0,
                                  .input_sent = (uint64_t)input,
                                  .output_before = (uint64_t)output};
    struct command_log *log;
    TEXT_COPY(entry.id, facts.id);
    if (command_log_create(&guest->logs, &facts, &log, e) < 0)
        return err_code(e);
    if (started)
        command_log_note_start(log);
    struct stream *stream = list_command(guest, &entry, log);
    if (!stream)
        return err_no_memory(e);
    channel_note(stream);
    return 0;
}

static int restore_commands(struct guest *guest, const struct buf *text, struct err *e)
{
    AUTO_JSON json_t *saved = NULL;
    const char *marker;
    json_int_t last_stream;
    json_t *list;
    if (text->length > GUEST_MAX_SAVED_BYTES ||
        json_parse(text->bytes, text->length, &saved, e) < 0 ||
        json_unpack(saved, SAVED_TABLE, "marker", &marker, "lastStream", &last_stream, "commands",
                    &list) < 0 ||
        !hex_decode(guest->table->marker, WIRE_MARKER_SIZE, marker))
        return refuse_saved(e);
    guest->table->last_stream_id = (uint32_t)last_stream;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (restore_command(guest, json_array_get(list, i), e) < 0)
            return err_code(e);
    }
    return 0;
}

int guest_restore(const struct guest_spec *spec, const struct buf *commands, const char *hostname,
                  int64_t timeout_ms, struct guest **out, struct err *e)
{
    AUTO(guest_free_drop) struct guest *guest = NULL;
    AUTO_BUF struct buf wake = {0};
    uint8_t entropy[ENTROPY_BYTES];
    if (guest_new(spec, -1, timeout_ms, &guest, e) < 0 || restore_commands(guest, commands, e) < 0)
        return err_code(e);
    random_fill(entropy, sizeof entropy);
    buf_add_u64(&wake, (uint64_t)clock_wall_ms());
    buf_add(&wake, entropy, sizeof entropy);
    buf_add_text(&wake, hostname);
    if (buf_check(&wake, e) < 0 || attach(guest, &wake, e) < 0)
        return err_code(e);
    *out = TAKE(guest);
    return 0;
}
