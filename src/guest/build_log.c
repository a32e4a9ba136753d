#include "guest/build_log.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/hearsay_bytes.h"

#define FAILURE_NAME "%s.failure"

/* The reserve is for the host's own entries, once the output has filled the rest. */
enum { MAX_LINE = 8 << 10, RESERVE = 256 << 10, MAX_FAILURE = 16 << 10 };

const struct output_format build_log_format = {
    .before_stdout = "{\"stream\":\"stdout\",\"data\":\"",
    .before_stderr = "{\"stream\":\"stderr\",\"data\":\"",
    .after = "\"}\n"};

struct build_log {
    int dir_fd, fd;
    char failure_name[NAME_MAX + 1];
    uint64_t size;
    bool output_is_cut;
    int64_t last_step;
    struct buf unfinished[2]; /* the lines of standard output and standard error */
};

int build_log_create(int dir_fd, const char *id, struct build_log **out, struct err *e)
{
    AUTO(build_log_close_drop) struct build_log *log = calloc(1, sizeof *log);
    if (!log)
        return err_no_memory(e);
    TEXT_FORMAT(log->failure_name, FAILURE_NAME, id);
    log->dir_fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0);
    log->fd = openat(dir_fd, id, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (log->dir_fd < 0 || log->fd < 0)
        return err_sys(e, "making a build's log");
    *out = TAKE(log);
    return 0;
}

void build_log_close(struct build_log *log)
{
    fd_drop(&log->dir_fd);
    fd_drop(&log->fd);
    for (size_t i = 0; i < COUNT_OF(log->unfinished); i++)
        buf_free(&log->unfinished[i]);
    free(log);
}

/* Returns false if there was no room. A torn entry has no newline, and the next overwrites it. */
static bool write_entry(struct build_log *log, const char *level, const char *message,
                        bool is_output)
{
    char time[CLOCK_TEXT_SIZE];
    AUTO_BUF struct buf line = {0};
    AUTO_JSON json_t *entry =
        json_pack("{ss ss so so*}", "timestamp", clock_format(time, clock_wall_ms()), "level",
                  level, "message", json_string_lossy(message, strlen(message)), "guestReported",
                  is_output ? json_true() : NULL);
    json_append(&line, entry);
    buf_add_text(&line, "\n");
    if (!entry || line.failed ||
        log->size + line.length > BUILD_LOG_MAX_BYTES - (is_output ? RESERVE : 0) ||
        io_write_at(log->fd, line.bytes, line.length, log->size) < 0)
        return false;
    log->size += line.length;
    return true;
}

static void finish_line(struct build_log *log, struct buf *line)
{
    if (line->length && !log->output_is_cut && !write_entry(log, "info", buf_text(line), true)) {
        log->output_is_cut = true;
        write_entry(log, "warn", "The rest of the steps' output does not fit in the log", false);
    }
    buf_truncate(line, 0);
}

static void finish_lines(struct build_log *log)
{
    for (size_t i = 0; i < COUNT_OF(log->unfinished); i++)
        finish_line(log, &log->unfinished[i]);
}

/* Clients show only an entry's message, so that begins with the stream, which no step can forge. */
static void add_output(struct build_log *log, const char *stream, const json_t *data)
{
    struct buf *line = &log->unfinished[text_equal(stream, "stderr")];
    const char *text = json_string_value(data);
    for (size_t i = 0; i < json_string_length(data) && !log->output_is_cut; i++) {
        bool is_within_character = (text[i] & 0xc0) == 0x80;
        if (text[i] == '\n' || text[i] == '\r' ||
            (line->length >= MAX_LINE && !is_within_character))
            finish_line(log, line);
        if (text[i] == '\n' || text[i] == '\r' || text[i] == '\0')
            continue;
        if (line->length == 0)
            buf_format(line, "[%s] ", stream);
        buf_add(line, &text[i], 1);
    }
}

static void add_event(struct build_log *log, const char *bytes, size_t length)
{
    AUTO_JSON json_t *event = json_loadb(bytes, length, JSON_ALLOW_NUL, NULL);
    const char *stream = json_text(event, "stream"), *data = json_text(event, "data");
    if (text_equal(stream, "stdout") || text_equal(stream, "stderr")) {
        add_output(log, stream, json_object_get(event, "data"));
        return;
    }
    finish_lines(log);
    if (text_equal(stream, "step"))
        log->last_step = json_int(event, "line");
    if (text_equal(stream, "cached"))
        data = "CACHED";
    if (data)
        write_entry(log, "info", data, false);
}

void build_log_add(struct build_log *log, struct hearsay *events)
{
    for (const char *start, *end; hearsay_length(events) > 0;) {
        start = hearsay_bytes(events);
        if (!(end = memchr(start, '\n', hearsay_length(events))))
            return;
        add_event(log, start, (size_t)(end - start));
        hearsay_skip(events, (size_t)(end + 1 - start));
    }
}

int64_t build_log_last_step(const struct build_log *log)
{
    return log->last_step;
}

void build_log_end(struct build_log *log, const char *failure, const char *step)
{
    AUTO_BUF struct buf text = {0};
    struct err ignored;
    finish_lines(log);
    if (!failure)
        return;
    write_entry(log, "error", failure, false);
    AUTO_JSON json_t *object =
        json_pack("{so ss}", "message", json_string_lossy(failure, strlen(failure)), "step", step);
    json_append(&text, object);
    if (object && !text.failed)
        file_replace(log->dir_fd, log->failure_name, text.bytes, text.length, 0600, &ignored);
}

int build_log_read(int dir_fd, const char *id, int64_t first, struct hearsay *out, struct err *e)
{
    AUTO_FD int fd = openat(dir_fd, id, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FILE FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    AUTO_FREE char *line = NULL;
    if (!file)
        return errno == ENOENT ? 0 : err_sys(e, "opening a build's log");
    fd = -1;
    size_t capacity = 0, added = 0;
    for (int64_t number = 0; added < BUILD_LOG_PAGE_BYTES; number++) {
        ssize_t length = getline(&line, &capacity, file);
        if (length <= 0 || line[length - 1] != '\n')
            break;
        if (number < first)
            continue;
        if (!hearsay_add_text(out, added ? "," : "") || !hearsay_add_text(out, line))
            return err_no_memory(e);
        added += (size_t)length;
    }
    return ferror(file) ? err_sys(e, "reading a build's log") : 0;
}

int build_log_read_failure(int dir_fd, const char *id, struct hearsay *out, struct err *e)
{
    char name[NAME_MAX + 1];
    AUTO_BUF struct buf text = {0};
    TEXT_FORMAT(name, FAILURE_NAME, id);
    int result = file_read(dir_fd, name, MAX_FAILURE, &text, e);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    return hearsay_add_buf(out, &text) ? 1 : err_no_memory(e);
}
