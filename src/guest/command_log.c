#include "guest/command_log.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/hearsay_bytes.h"
#include "guest/wire.h"
#include "runtime/oom_counter.h"

#define MAGIC "FHCL"
/* This much of a command's output may be paid from its session's reserve. */
#define RESERVED_OUTPUT (64 * KIB)

enum { VERSION = 2, STATE_AT = 6, OUTCOME_AT = 7, OOM_KILLS_AFTER_AT = 37 };
enum { HEADER_SIZE_1 = 33, HEADER_SIZE = 41, RECORD_HEADER_SIZE = 5 };
enum { MAX_FACTS = 16 << 20, FACTS_PIECE = 32 << 10 };

struct command_log {
    struct log_dir *dir;
    char id[ID_SIZE];
    int fd;
    bool in_memory;
    struct command_log_summary summary;
    int64_t began;
    uint64_t stored, output_size;
    struct buf gathered; /* records that follow the `stored` bytes */
    uint64_t paid;       /* the log_cost of both */
};

static uint64_t exit_code_at(const struct command_log_summary *summary)
{
    return summary->facts_at + (uint64_t)summary->facts_length;
}

static void encode_outcome(struct buf *out, const struct command_status *status)
{
    buf_add_u8(out, (uint8_t)status->cause);
    buf_add_u8(out, (uint8_t)status->truncation);
    buf_add_u64(out, status->signals);
    buf_add_u64(out, status->duration_ms);
}

static int write_outcome(const struct command_log *log)
{
    AUTO_BUF struct buf outcome = {0};
    encode_outcome(&outcome, &log->summary.status);
    return outcome.failed ? -ENOMEM
                          : io_write_at(log->fd, outcome.bytes, outcome.length, OUTCOME_AT);
}

static int begin_file(struct command_log *log, const struct command_facts *facts, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf start = {0};
    AUTO_JSON json_t *stored = json_pack(
        "{ss ss so ss ss sI}", "id", facts->id, "name", facts->program, "args",
        facts->args ? json_incref((json_t *)facts->args) : json_array(), "cwd", facts->cwd,
        "sessionId", facts->session_id, "startedAt", (json_int_t)facts->started_at);
    json_append(&text, stored);
    log->summary.facts_length = (uint32_t)text.length;
    buf_add_text(&start, MAGIC);
    buf_add_u16(&start, VERSION);
    buf_add_u8(&start, COMMAND_RUNNING);
    encode_outcome(&start, &log->summary.status);
    buf_add_u32(&start, log->summary.sequence);
    buf_add_u32(&start, log->summary.facts_length);
    buf_add_u32(&start, log->summary.oom_kills_before);
    buf_add_u32(&start, log->summary.oom_kills_before);
    buf_add(&start, text.bytes, text.length);
    buf_add_u8(&start, 0);
    if (buf_check(&text, e) < 0 || buf_check(&start, e) < 0)
        return err_code(e);

    if (!log_dir_pay(log->dir, log_cost(start.length), true))
        return err_refuse(e, -EDQUOT, REFUSED_QUOTA_EXCEEDED,
                          "this project's command logs have filled their allowance; stop the "
                          "sandboxes that wrote them, so that they can be cleared");
    log->paid = log_cost(start.length);
    log->stored = start.length;
    log->fd = log_dir_create(log->dir, log->id, &start, &log->in_memory, e);
    return log->fd < 0 ? err_code(e) : 0;
}

int command_log_create(struct log_dir *dir, const struct command_facts *facts,
                       struct command_log **out, struct err *e)
{
    struct command_log *log = malloc(sizeof *log);
    if (!log)
        return err_no_memory(e);
    *log = (struct command_log){.dir = dir,
                                .fd = -1,
                                .summary = {.sequence = ++dir->sequence,
                                            .facts_at = HEADER_SIZE,
                                            .oom_kills_before = oom_counter_read(dir->oom_counter)},
                                .began = clock_steady_ms()};
    TEXT_COPY(log->id, facts->id);
    if (begin_file(log, facts, e) < 0) {
        command_log_discard(log);
        return err_code(e);
    }
    *out = log;
    return 0;
}

void command_log_note_start(struct command_log *log)
{
    log_dir_add_to_index(log->dir, log->id);
}

/* Buys blocks for the file to grow to `size`. Returns the size that it may have. */
static uint64_t buy_room(struct command_log *log, uint64_t size, uint64_t reserved_size)
{
    uint64_t room = log->paid - LOG_INODE_COST;
    while (room < size && log_dir_pay(log->dir, LOG_BLOCK_SIZE, room < reserved_size))
        room += LOG_BLOCK_SIZE;
    log->paid = log_cost(room);
    return MIN(room, size);
}

/* Gathers as much of `length` as the limits allow, and returns the limit that was reached. */
static enum log_truncation gather(struct command_log *log, bool is_stderr, const char *output,
                                  uint64_t length)
{
    uint64_t begin = log->stored + log->gathered.length + RECORD_HEADER_SIZE;
    uint64_t end = begin + length;
    enum log_truncation truncation = NOT_TRUNCATED;
    if (length > COMMAND_MAX_OUTPUT - log->output_size) {
        end = begin + COMMAND_MAX_OUTPUT - log->output_size;
        truncation = TRUNCATED_BY_COMMAND_LIMIT;
    }
    if (log->in_memory && end > MAX_LOG_IN_MEMORY) {
        end = MAX_LOG_IN_MEMORY;
        truncation = TRUNCATED_BY_HOST_FAULT;
    }
    uint64_t reserved =
        log->output_size < RESERVED_OUTPUT ? begin + RESERVED_OUTPUT - log->output_size : 0;
    uint64_t room = end > begin ? buy_room(log, end, reserved) : end;
    if (room > begin) {
        buf_add_u8(&log->gathered, is_stderr ? 2 : 1);
        buf_add_u32(&log->gathered, (uint32_t)(room - begin));
        buf_add(&log->gathered, output, room - begin);
        log->output_size += room - begin;
    }
    return room < end ? TRUNCATED_BY_PROJECT_LIMIT : truncation;
}

bool command_log_append(struct command_log *log, bool is_stderr, const struct hearsay *output)
{
    if (log->summary.status.truncation)
        return false;
    log->summary.status.truncation =
        gather(log, is_stderr, hearsay_bytes(output), hearsay_length(output));
    if (log->summary.status.truncation)
        write_outcome(log);
    return !log->summary.status.truncation;
}

bool command_log_flush(struct command_log *log)
{
    struct buf *records = &log->gathered;
    if (!records->failed &&
        io_write_at(log->fd, records->bytes, records->length, log->stored) == 0) {
        log->stored += records->length;
    } else {
        if (ftruncate(log->fd, (off_t)log->stored) == 0) {
            log_dir_refund(log->dir, log->paid - log_cost(log->stored));
            log->paid = log_cost(log->stored);
        }
        log->summary.status.truncation = TRUNCATED_BY_HOST_FAULT;
        write_outcome(log);
    }
    buf_free(records);
    return !log->summary.status.truncation;
}

void command_log_note_signal(struct command_log *log, int signal)
{
    log->summary.status.signals |= UINT64_C(1) << (signal - 1);
}

void command_log_note_cause(struct command_log *log, enum command_cause cause)
{
    if (!log->summary.status.cause)
        log->summary.status.cause = cause;
}

static int write_oom_kills(const struct command_log *log)
{
    uint32_t kills = oom_counter_read(log->dir->oom_counter), stored = htole32(kills);
    if (log->summary.facts_at < HEADER_SIZE || kills <= log->summary.oom_kills_before)
        return 0;
    return io_write_at(log->fd, &stored, sizeof stored, OOM_KILLS_AFTER_AT);
}

/* If a write fails the log stays "running" without a writer, which reads as lost. */
void command_log_finish(struct command_log *log, const struct hearsay *exit_code)
{
    struct command_log_summary *summary = &log->summary;
    uint8_t state = summary->status.cause ? COMMAND_TERMINATED
                    : exit_code           ? COMMAND_EXITED
                                          : COMMAND_LOST;
    summary->status.duration_ms = (uint64_t)(clock_steady_ms() - log->began);
    command_log_flush(log);
    if ((!exit_code ||
         io_write_at(log->fd, hearsay_bytes(exit_code), 1, exit_code_at(summary)) == 0) &&
        write_outcome(log) == 0 && write_oom_kills(log) == 0)
        io_write_at(log->fd, &state, sizeof state, STATE_AT);
    close(log->fd);
    free(log);
}

void command_log_discard(struct command_log *log)
{
    if (log->fd >= 0)
        log_dir_remove(log->dir, log->id);
    log_dir_refund(log->dir, log->paid);
    fd_drop(&log->fd);
    free(log);
}

static int refuse_as_damaged(struct err *e)
{
    return err_refuse(e, -EPIPE, REFUSED_GUEST_UNAVAILABLE,
                      "the command's log is incomplete; the host may have lost power");
}

static int read_part(int log_fd, void *out, size_t length, uint64_t at, struct err *e)
{
    int result = io_read_at(log_fd, out, length, at);
    if (result == -ENODATA)
        return refuse_as_damaged(e);
    return result < 0 ? err_sys(e, "reading a command's log") : 0;
}

static int read_summary(int log_fd, struct command_log_summary *out, struct err *e)
{
    /*
     * The state is read first and by itself: once it is final, so is the rest. The facts make even
     * a log of version 1 longer than this header.
     */
    uint8_t state, header[HEADER_SIZE];
    if (read_part(log_fd, &state, sizeof state, STATE_AT, e) < 0 ||
        read_part(log_fd, header, sizeof header, 0, e) < 0)
        return err_code(e);
    struct reader r = rd_over(header, sizeof header);
    if (memcmp(rd_bytes(&r, strlen(MAGIC)), MAGIC, strlen(MAGIC)) != 0)
        return refuse_as_damaged(e);
    uint16_t version = rd_u16(&r);
    rd_bytes(&r, sizeof state);
    out->status.state = state;
    out->status.cause = rd_u8(&r);
    out->status.truncation = rd_u8(&r);
    out->status.signals = rd_u64(&r);
    out->status.duration_ms = rd_u64(&r);
    out->sequence = rd_u32(&r);
    out->facts_length = rd_u32(&r);
    out->facts_at = version == 1 ? HEADER_SIZE_1 : HEADER_SIZE;
    out->oom_kills_before = version == 1 ? 0 : rd_u32(&r);
    out->status.oom_kills = version == 1 ? 0 : rd_u32(&r) - out->oom_kills_before;
    if (version < 1 || version > VERSION || out->status.state > COMMAND_LOST ||
        out->status.cause > CAUSE_STOP || out->status.truncation > TRUNCATED_BY_HOST_FAULT ||
        out->facts_length > MAX_FACTS)
        return err_set(e, -EBADMSG, "a command's log is damaged, or of an unknown version");
    return 0;
}

void command_log_note_progress(const struct command_log *log, struct command_progress *out)
{
    const struct command_status *status = &log->summary.status;
    out->signals = status->signals;
    out->began = log->began;
    out->cause = (uint8_t)status->cause;
    /* Output that was gathered up to a limit counts only once it is in the file. */
    if (log->gathered.length > 0)
        return;
    out->sizes = log->output_size << 32 | log->stored;
    out->truncation = (uint8_t)status->truncation;
}

int command_log_reopen(struct log_dir *dir, const char *id, const struct command_progress *progress,
                       struct command_log **out, struct err *e)
{
    struct stat file;
    struct command_log_summary summary;
    AUTO_FD int fd = openat(dir->fd, id, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return 0;
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &file) < 0)
        return err_sys(e, "taking up the log of %s", id);
    if (read_summary(fd, &summary, e) < 0)
        return err_code(e);
    if (summary.status.state != COMMAND_RUNNING)
        return 0;
    uint64_t stored = PROGRESS_FILE_SIZE(progress);
    if (ftruncate(fd, (off_t)stored) < 0)
        return err_sys(e, "taking up the log of %s", id);
    struct command_log *log = *out = malloc(sizeof *log);
    if (!log)
        return err_no_memory(e);
    summary.status = (struct command_status){
        .cause = progress->cause, .truncation = progress->truncation, .signals = progress->signals};
    *log = (struct command_log){.dir = dir,
                                .fd = fd_take(&fd),
                                .summary = summary,
                                .began = progress->began,
                                .stored = stored,
                                .output_size = PROGRESS_OUTPUT(progress),
                                .paid = log_cost(MAX((uint64_t)file.st_size, stored))};
    TEXT_COPY(log->id, id);
    write_outcome(log);
    return 1;
}

int command_log_summarise(int log_fd, struct command_log_summary *out, struct err *e)
{
    if (read_summary(log_fd, out, e) < 0)
        return err_code(e);
    if (out->status.state != COMMAND_RUNNING || flock(log_fd, LOCK_SH | LOCK_NB) < 0)
        return 0;
    flock(log_fd, LOCK_UN);
    if (read_summary(log_fd, out, e) < 0)
        return err_code(e);
    if (out->status.state == COMMAND_RUNNING)
        out->status.state = COMMAND_LOST;
    return 0;
}

int command_log_read_exit_code(int log_fd, struct command_log_summary *summary, struct err *e)
{
    if (summary->status.state != COMMAND_EXITED)
        return 0;
    return read_part(log_fd, &summary->status.reported_exit_code, 1, exit_code_at(summary), e);
}

int command_log_parse_facts(int log_fd, const struct command_log_summary *summary,
                            struct command_facts *out, struct err *e)
{
    AUTO_JSON json_t *stored = NULL;
    size_t length = summary->facts_length;
    AUTO_FREE uint8_t *bytes = malloc(length + 1);
    if (!bytes)
        return err_no_memory(e);
    if (read_part(log_fd, bytes, length + 1, summary->facts_at, e) < 0)
        return err_code(e);
    if (json_parse(bytes, length, &stored, e) < 0)
        return e->code == -EBADMSG ? refuse_as_damaged(e) : err_code(e);
    json_int_t started_at;
    if (json_unpack(stored, "{ss ss so ss ss sI}", "id", &out->id, "name", &out->program, "args",
                    &out->args, "cwd", &out->cwd, "sessionId", &out->session_id, "startedAt",
                    &started_at) < 0)
        return refuse_as_damaged(e);
    out->started_at = started_at;
    out->storage = TAKE(stored);
    return 0;
}

/* The host wrote the facts as a JSON object. A power cut can only shorten them or leave zeros. */
int command_log_check_facts(int log_fd, const struct command_log_summary *summary, struct err *e)
{
    char piece[FACTS_PIECE];
    if (summary->facts_length < strlen("{}"))
        return refuse_as_damaged(e);
    for (size_t done = 0, length; done < summary->facts_length; done += length) {
        length = MIN(sizeof piece, summary->facts_length - done);
        if (read_part(log_fd, piece, length, summary->facts_at + done, e) < 0)
            return err_code(e);
        if (memchr(piece, '\0', length))
            return refuse_as_damaged(e);
    }
    return read_part(log_fd, piece, 1, exit_code_at(summary), e);
}

int command_log_read_facts(int log_fd, const struct command_log_summary *summary, uint32_t *done,
                           struct hearsay *out, struct err *e)
{
    char piece[FACTS_PIECE];
    uint32_t left = summary->facts_length - 1 - *done, length = MIN(left, sizeof piece);
    if (read_part(log_fd, piece, length, summary->facts_at + *done, e) < 0)
        return err_code(e);
    *done += length;
    struct reader r = rd_over(piece, length);
    return hearsay_hear(out, &r, length) ? length < left : err_no_memory(e);
}

/* A finished log ends between two records, unless a write to it failed. */
static int at_end(int result, int log_fd, const struct command_log_summary *summary, uint64_t at,
                  struct err *e)
{
    if (result != -ENODATA)
        return err_sys(e, "reading a command's log");
    bool may_be_partial = summary->status.state == COMMAND_RUNNING ||
                          summary->status.state == COMMAND_LOST ||
                          summary->status.truncation == TRUNCATED_BY_HOST_FAULT;
    return may_be_partial || lseek(log_fd, 0, SEEK_END) == (off_t)at ? 0 : refuse_as_damaged(e);
}

int command_log_next(int log_fd, const struct command_log_summary *summary, uint64_t *position,
                     struct command_log_record *out, struct err *e)
{
    uint8_t header[RECORD_HEADER_SIZE];
    uint64_t at = exit_code_at(summary) + 1 + *position;
    int result = io_read_at(log_fd, header, sizeof header, at);
    if (result < 0)
        return at_end(result, log_fd, summary, at, e);
    struct reader r = rd_over(header, sizeof header);
    uint8_t stream = rd_u8(&r);
    uint32_t length = rd_u32(&r);
    if (stream < 1 || stream > 2 || length > WIRE_MAX_DATA)
        return refuse_as_damaged(e);
    buf_truncate(&out->bytes, 0);
    if (!buf_extend(&out->bytes, length))
        return err_no_memory(e);
    result = io_read_at(log_fd, out->bytes.bytes, length, at + sizeof header);
    if (result < 0)
        return at_end(result, log_fd, summary, at, e);
    out->is_stderr = stream == 2;
    *position += sizeof header + length;
    return 1;
}

uint64_t command_log_position(int log_fd, const struct command_log_summary *summary, uint64_t size)
{
    int64_t end = size ? (int64_t)size : lseek(log_fd, 0, SEEK_END);
    return (uint64_t)MAX(0, end - (int64_t)(exit_code_at(summary) + 1));
}
