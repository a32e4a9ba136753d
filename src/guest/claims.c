#include "guest/claims.h"

#include <endian.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/wire.h"

#define MAGIC "FHCL"
/*
 * When one sandbox has used up its project's budget, the others must stay usable. So each session
 * has a reserve beyond it, for its commands' facts and the beginning of their output.
 */
#define SESSION_RESERVE (16 * MIB)
#define RESERVED_OUTPUT (64 * KIB)

enum { VERSION = 1, STATE_AT = 6, OUTCOME_AT = 7, HEADER_SIZE = 33, RECORD_HEADER_SIZE = 5 };
enum { MAX_FACTS = 16 << 20, SIGNALLED = 128 };

struct claims_log {
    struct claims *claims;
    char id[ID_SIZE];
    int fd;
    struct claims_summary summary;
    int64_t began;
    uint64_t size, output_size;
};

static uint64_t exit_code_at(const struct claims_summary *summary)
{
    return HEADER_SIZE + (uint64_t)summary->facts_length;
}

/* Adds what fits of `wanted` to `used`. */
static uint64_t take(_Atomic uint64_t *used, uint64_t limit, uint64_t wanted)
{
    uint64_t before = *used, granted;
    do {
        uint64_t left = before < limit ? limit - before : 0;
        granted = wanted < left ? wanted : left;
    } while (!atomic_compare_exchange_weak(used, &before, before + granted));
    return granted;
}

/* Returns how much of `wanted` may be written. Its first `reserved` bytes may use the reserve. */
static uint64_t charge(struct claims *claims, uint64_t wanted, uint64_t reserved)
{
    uint64_t granted = take(&claims->budget->used, claims->budget->limit, wanted);
    reserved = reserved < wanted ? reserved : wanted;
    if (granted < reserved) {
        uint64_t extra = take(&claims->reserve_used, SESSION_RESERVE, reserved - granted);
        claims->budget->used += extra;
        granted += extra;
    }
    claims->written += granted;
    return granted;
}

static void refund(struct claims *claims, uint64_t bytes)
{
    claims->budget->used -= bytes;
    claims->written -= bytes;
}

static void encode_outcome(struct buf *out, const struct claims_summary *summary)
{
    buf_add_u8(out, (uint8_t)summary->cause);
    buf_add_u8(out, (uint8_t)summary->cut);
    buf_add_u64(out, summary->signals);
    buf_add_u64(out, summary->duration_ms);
}

static int write_outcome(const struct claims_log *log)
{
    AUTO_BUF struct buf outcome = {0};
    encode_outcome(&outcome, &log->summary);
    return outcome.failed ? -ENOMEM
                          : io_write_at(log->fd, outcome.bytes, outcome.length, OUTCOME_AT);
}

static int begin_file(struct claims_log *log, const json_t *facts, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf start = {0};
    json_append(&text, facts);
    log->summary.facts_length = (uint32_t)text.length;
    buf_add_text(&start, MAGIC);
    buf_add_u16(&start, VERSION);
    buf_add_u8(&start, CLAIMS_RUNNING);
    encode_outcome(&start, &log->summary);
    buf_add_u32(&start, log->summary.sequence);
    buf_add_u32(&start, log->summary.facts_length);
    buf_add(&start, text.bytes, text.length);
    buf_add_u8(&start, 0);
    if (buf_check(&text, e) < 0 || buf_check(&start, e) < 0)
        return err_code(e);

    log->size = charge(log->claims, start.length, start.length);
    if (log->size < start.length)
        return err_refuse(e, -EDQUOT, "quota_exceeded",
                          "this project's command logs have filled their allowance; stop the "
                          "sandboxes that wrote them, so that they can be cleared");
    log->fd = openat(log->claims->dir_fd, log->id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (log->fd < 0 || flock(log->fd, LOCK_EX) < 0 ||
        io_write(log->fd, start.bytes, start.length) < 0)
        return err_sys(e, "creating the log of %s", log->id);
    return 0;
}

int claims_create(struct claims *claims, const json_t *facts, struct claims_log **out,
                  struct err *e)
{
    struct claims_log *log = malloc(sizeof *log);
    if (!log)
        return err_no_memory(e);
    *log = (struct claims_log){.claims = claims,
                               .fd = -1,
                               .summary.sequence = ++claims->sequence,
                               .began = clock_steady_ms()};
    TEXT_COPY(log->id, json_text(facts, "id"));
    if (begin_file(log, facts, e) < 0) {
        claims_discard(log);
        return err_code(e);
    }
    *out = log;
    return 0;
}

static enum claims_cut write_record(struct claims_log *log, bool is_stderr,
                                    const struct hearsay *output, uint64_t length)
{
    uint64_t reserved = log->output_size < RESERVED_OUTPUT
                            ? RECORD_HEADER_SIZE + RESERVED_OUTPUT - log->output_size
                            : 0;
    uint64_t wanted = RECORD_HEADER_SIZE + length, granted = charge(log->claims, wanted, reserved);
    if (granted <= RECORD_HEADER_SIZE) {
        refund(log->claims, granted);
        return CUT_BY_PROJECT_LIMIT;
    }
    length = granted - RECORD_HEADER_SIZE;
    uint8_t header[RECORD_HEADER_SIZE] = {is_stderr ? 2 : 1};
    memcpy(header + 1, &(uint32_t){htole32((uint32_t)length)}, sizeof(uint32_t));
    if (io_write_at(log->fd, header, sizeof header, log->size) < 0 ||
        hearsay_to_claims(output, length, log->fd, log->size + sizeof header) < 0) {
        if (ftruncate(log->fd, (off_t)log->size) == 0)
            refund(log->claims, granted);
        return CUT_BY_HOST_FAULT;
    }
    log->size += granted;
    log->output_size += length;
    return granted < wanted ? CUT_BY_PROJECT_LIMIT : CUT_NONE;
}

bool claims_append(struct claims_log *log, bool is_stderr, const struct hearsay *output)
{
    if (log->summary.cut)
        return false;
    uint64_t length = hearsay_length(output), room = CLAIMS_MAX_OUTPUT - log->output_size;
    if (room > 0)
        log->summary.cut = write_record(log, is_stderr, output, length < room ? length : room);
    if (!log->summary.cut && length > room)
        log->summary.cut = CUT_BY_COMMAND_LIMIT;
    if (log->summary.cut)
        write_outcome(log);
    return !log->summary.cut;
}

void claims_note_signal(struct claims_log *log, int signal)
{
    log->summary.signals |= UINT64_C(1) << (signal - 1);
}

void claims_note_cause(struct claims_log *log, enum claims_cause cause)
{
    if (!log->summary.cause)
        log->summary.cause = cause;
}

/* If a write fails the log stays "running" without a writer, which reads as lost. */
void claims_finish(struct claims_log *log, const struct hearsay *exit_code)
{
    struct claims_summary *summary = &log->summary;
    uint8_t state = summary->cause ? CLAIMS_TERMINATED : exit_code ? CLAIMS_EXITED : CLAIMS_LOST;
    summary->duration_ms = (uint64_t)(clock_steady_ms() - log->began);
    if ((!exit_code || hearsay_to_claims(exit_code, 1, log->fd, exit_code_at(summary)) == 0) &&
        write_outcome(log) == 0)
        io_write_at(log->fd, &state, sizeof state, STATE_AT);
    close(log->fd);
    free(log);
}

void claims_discard(struct claims_log *log)
{
    if (log->fd >= 0)
        unlinkat(log->claims->dir_fd, log->id, 0);
    refund(log->claims, log->size);
    fd_drop(&log->fd);
    free(log);
}

static int read_summary(int log_fd, struct claims_summary *out, struct err *e)
{
    /* The state first and by itself: once that is final, so is the rest. */
    uint8_t state, header[HEADER_SIZE];
    if (io_read_at(log_fd, &state, sizeof state, STATE_AT) < 0 ||
        io_read_at(log_fd, header, sizeof header, 0) < 0)
        return err_sys(e, "reading a command's log");
    struct reader r = rd_over(header, sizeof header);
    bool known = memcmp(rd_bytes(&r, strlen(MAGIC)), MAGIC, strlen(MAGIC)) == 0;
    known &= rd_u16(&r) == VERSION;
    rd_bytes(&r, sizeof state);
    out->state = state;
    out->cause = rd_u8(&r);
    out->cut = rd_u8(&r);
    out->signals = rd_u64(&r);
    out->duration_ms = rd_u64(&r);
    out->sequence = rd_u32(&r);
    out->facts_length = rd_u32(&r);
    if (!known || out->state > CLAIMS_LOST || out->cause > CAUSE_STOP ||
        out->cut > CUT_BY_HOST_FAULT || out->facts_length > MAX_FACTS)
        return err_set(e, -EBADMSG, "a command's log is damaged, or of an unknown version");
    return 0;
}

int claims_summarise(int log_fd, struct claims_summary *out, struct err *e)
{
    if (read_summary(log_fd, out, e) < 0)
        return err_code(e);
    if (out->state != CLAIMS_RUNNING || flock(log_fd, LOCK_SH | LOCK_NB) < 0)
        return 0;
    flock(log_fd, LOCK_UN);
    if (read_summary(log_fd, out, e) < 0)
        return err_code(e);
    if (out->state == CLAIMS_RUNNING)
        out->state = CLAIMS_LOST;
    return 0;
}

static json_t *describe_outcome(const struct claims_summary *summary, int claimed_code)
{
    static const char *const causes[] = {NULL, "timeout", "kill", "stop"};
    json_int_t duration = (json_int_t)summary->duration_ms;
    if (summary->state == CLAIMS_TERMINATED)
        return json_pack("{si sI ss? s[]}", "exitCode", SIGNALLED + SIGKILL, "durationMs", duration,
                         "terminatedBy", causes[summary->cause], "guestReported");
    if (summary->state != CLAIMS_EXITED)
        return json_pack("{sn s[s] so*}", "exitCode", "guestReported", "exitCode", "lost",
                         summary->state == CLAIMS_LOST ? json_true() : NULL);
    /* A signal that can be caught was the cause only if the guest says that it was. */
    int signal = claimed_code - SIGNALLED;
    bool killed = signal >= 1 && signal <= 64 && (summary->signals >> (signal - 1) & 1);
    return json_pack("{si sI ss* s[ss*]}", "exitCode", claimed_code, "durationMs", duration,
                     "terminatedBy", killed ? "kill" : NULL, "guestReported", "exitCode",
                     killed ? "terminatedBy" : NULL);
}

int claims_describe(int log_fd, const struct claims_summary *summary, json_t **out, struct err *e)
{
    AUTO_JSON json_t *command = NULL;
    size_t length = summary->facts_length;
    AUTO_FREE uint8_t *bytes = malloc(length + 1);
    if (!bytes)
        return err_no_memory(e);
    if (io_read_at(log_fd, bytes, length + 1, HEADER_SIZE) < 0)
        return err_sys(e, "reading a command's log");
    if (json_parse(bytes, length, &command, e) < 0)
        return err_wrap(e, "a command's log is damaged");
    if (json_object_update_new(command, describe_outcome(summary, bytes[length])) < 0 ||
        (summary->cut && json_object_set_new(command, "outputTruncated", json_true()) < 0))
        return err_no_memory(e);
    *out = TAKE(command);
    return 0;
}

static int not_whole_yet(int result, struct err *e)
{
    return result == -ENODATA ? 0 : err_sys(e, "reading a command's log");
}

int claims_next(int log_fd, const struct claims_summary *summary, uint64_t *position,
                struct claims_record *out, struct err *e)
{
    uint8_t header[RECORD_HEADER_SIZE];
    uint64_t at = exit_code_at(summary) + 1 + *position;
    int result = io_read_at(log_fd, header, sizeof header, at);
    if (result < 0)
        return not_whole_yet(result, e);
    struct reader r = rd_over(header, sizeof header);
    uint8_t stream = rd_u8(&r);
    uint32_t length = rd_u32(&r);
    if (stream < 1 || stream > 2 || length > WIRE_MAX_DATA)
        return err_set(e, -EBADMSG, "a command's log is damaged");
    buf_truncate(&out->bytes, 0);
    if (!buf_extend(&out->bytes, length))
        return err_no_memory(e);
    result = io_read_at(log_fd, out->bytes.bytes, length, at + sizeof header);
    if (result < 0)
        return not_whole_yet(result, e);
    out->is_stderr = stream == 2;
    *position += sizeof header + length;
    return 1;
}
