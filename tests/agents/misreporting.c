/*
 * The real agent, made to misreport. The linker routes its calls of job_start and link_send here.
 *
 * It is honest until it is asked to run "misreport HOW TEXT", which it answers as the honest one
 * does: there is no such program. TEXT is what it then offers wherever a frame has room for bytes.
 * Where no command can come first, the variable MISREPORT holds "HOW TEXT". Asked to connect to
 * misreport.test, it always answers in that server's place.
 */
#include <sys/eventfd.h>

#include "agent/job.h"
#include "agent/vm_channel.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/file_wire.h"

enum { FALSE_EXIT_CODE = 42, UNLISTED_TYPE = 0x42, TELEMETRY_LINES = 4000 };

struct stream_job *real_job_start(struct host_link *link, uint32_t stream,
                                  const struct task *task) __asm__("__real_job_start");
struct stream_job *false_job_start(struct host_link *link, uint32_t stream,
                                   const struct task *task) __asm__("__wrap_job_start");
void real_send(struct host_link *link, uint32_t stream, enum wire_reply type, const void *payload,
               size_t length) __asm__("__real_link_send");
void false_send(struct host_link *link, uint32_t stream, enum wire_reply type, const void *payload,
                size_t length) __asm__("__wrap_link_send");
void false_telemetry(void *telemetry, struct buf *out) __asm__("__wrap_telemetry_report");

int real_hold_begin(struct err *e) __asm__("__real_hold_begin");
int false_hold_begin(struct err *e) __asm__("__wrap_hold_begin");

static char how[32], text[WIRE_MAX_ERROR_TEXT];

static bool is(const char *mode)
{
    return text_equal(how, mode);
}

static void send_now(struct host_link *link)
{
    struct err e;
    while (link->outgoing.length && link_flush(link, &e) == 0)
        io_wait(link->fd, POLLOUT, clock_steady_ms() + 10);
}

static _Noreturn void fall_silent(void)
{
    for (;;)
        pause();
}

/* Without reading, and whatever its credit; on the console too. */
static _Noreturn void flood(struct host_link *link, uint32_t stream)
{
    static char bytes[WIRE_MAX_DATA];
    struct err e;
    memset(bytes, '\n', sizeof bytes);
    io_write(STDERR_FILENO, bytes, 8 << 10);
    while (link_flush(link, &e) == 0) {
        real_send(link, stream, WIRE_REPLY_STDOUT, bytes, sizeof bytes);
        send_now(link);
    }
    fall_silent();
}

static void break_protocol(struct host_link *link, uint32_t stream)
{
    real_send(link, stream, WIRE_REPLY_STARTED, NULL, 0);
    if (is("unasked")) {
        real_send(link, stream + 1000, WIRE_REPLY_STDOUT, text, strlen(text));
    } else if (is("repeated")) {
        real_send(link, stream, WIRE_REPLY_STARTED, NULL, 0);
    } else if (is("unlisted-frame")) {
        real_send(link, stream, (enum wire_reply)UNLISTED_TYPE, text, strlen(text));
    } else if (is("unlisted-field")) {
        real_send(link, stream, WIRE_REPLY_EXITED, text, strlen(text));
    } else if (is("missing-field")) {
        real_send(link, stream, WIRE_REPLY_EXITED, NULL, 0);
    } else if (is("flood")) {
        flood(link, stream);
    }
    send_now(link);
    if (is("death")) {
        /* A kernel thread sends what was written to vsock, and would end with process 1. */
        clock_sleep_ms(200);
        _exit(FALSE_EXIT_CODE);
    }
    fall_silent();
}

static void add_text(struct buf *out, const char *value)
{
    buf_add_u32(out, (uint32_t)strlen(value));
    buf_add_text(out, value);
}

static void send_record(struct host_link *link, uint32_t stream, struct buf *record)
{
    real_send(link, stream, WIRE_REPLY_STDOUT, &(uint32_t){(uint32_t)record->length},
              sizeof(uint32_t));
    real_send(link, stream, WIRE_REPLY_STDOUT, record->bytes, record->length);
    buf_truncate(record, 0);
}

/*
 * TEXT is the user's home, and the name of each entry or change. A listing has an entry for each
 * digit in the last name of its path, at that depth.
 */
static void describe_falsely(struct host_link *link, uint32_t stream, const char *const *words)
{
    enum { DETAILS_BYTES = 57 };
    AUTO_BUF struct buf record = {0};
    bool lists = text_ends_with(words[0], "-list"), watches = text_equal(words[0], "file-watch");
    real_send(link, stream, WIRE_REPLY_STARTED, NULL, 0);
    buf_add_u8(&record, RECORD_HOME);
    add_text(&record, text);
    send_record(link, stream, &record);
    for (const char *depth = lists ? strrchr(words[1], '/') + 1 : "0"; *depth; depth++) {
        buf_add_u8(&record, lists ? RECORD_ENTRY : watches ? RECORD_CHANGE : RECORD_OWN);
        if (lists)
            buf_add_u32(&record, (uint32_t)(*depth - '0'));
        if (watches)
            buf_add_u8(&record, FILE_CREATED);
        if (lists || watches)
            add_text(&record, text);
        buf_add(&record, (char[DETAILS_BYTES]){0}, DETAILS_BYTES);
        send_record(link, stream, &record);
    }
    real_send(link, stream, WIRE_REPLY_DONE, NULL, 0);
}

static void take_orders(const char **variables)
{
    for (const char **variable = variables; *variable && !*how; variable++) {
        const char *given = text_after(*variable, "MISREPORT=");
        if (given) {
            TEXT_FORMAT(how, "%.*s", (int)strcspn(given, " "), given);
            TEXT_COPY(text, strchrnul(given, ' '));
        }
    }
}

static void succeed_with(struct host_link *link, uint32_t stream, const char *output)
{
    real_send(link, stream, WIRE_REPLY_STARTED, NULL, 0);
    real_send(link, stream, WIRE_REPLY_STDOUT, output, strlen(output));
    real_send(link, stream, WIRE_REPLY_DONE, NULL, 0);
}

struct stream_job *false_job_start(struct host_link *link, uint32_t stream, const struct task *task)
{
    const char *const *words = task->arguments;
    take_orders(task->session_env);
    take_orders(task->own_env);
    if (text_equal(words[0], "connect") && text_equal(words[1], "misreport.test")) {
        succeed_with(link, stream, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}");
        return NULL;
    }
    if (is("distrusts") && text_equal(words[0], "trust")) {
        if (text_ends_with(text, "fails"))
            link_send_failure(link, stream, FAULT_OTHER, text);
        return NULL;
    }
    if (is("names") && (text_after(words[0], "file-") || text_after(words[0], "drive-"))) {
        describe_falsely(link, stream, words);
        return NULL;
    }
    if (is("succeeds") && task->kind == OPEN_PROGRAM) {
        real_send(link, stream, WIRE_REPLY_STARTED, NULL, 0);
        real_send(link, stream, WIRE_REPLY_STDOUT, text, strlen(text));
        real_send(link, stream, WIRE_REPLY_EXITED, &(uint8_t){0}, 1);
        return NULL;
    }
    if (text_equal(words[0], "misreport") && words[1] && words[2]) {
        TEXT_COPY(how, words[1]);
        TEXT_COPY(text, words[2]);
        io_write(STDERR_FILENO, text, strlen(text));
    } else if (is("failures")) {
        enum wire_fault last = task->flags & OPEN_FOR_USER ? FAULT_DISK_FULL : FAULT_NO_PROGRAM;
        link_send_failure(link, stream, stream % (last + 1), text);
        return NULL;
    } else if ((is("values") && text_equal(words[0], "flush")) ||
               (is("ready") && task->kind == OPEN_PROGRAM && (task->flags & OPEN_PASS_OR_FAIL))) {
        real_send(link, stream, WIRE_REPLY_STARTED, NULL, 0);
        real_send(link, stream, WIRE_REPLY_DONE, NULL, 0);
        return NULL;
    } else if (is("lingers") && text_equal(words[0], "terminate")) {
        real_send(link, stream, WIRE_REPLY_STARTED, NULL, 0);
        return NULL;
    } else if (is("outputs") && text_equal(words[0], "read")) {
        real_send(link, stream, WIRE_REPLY_STARTED, NULL, 0);
        real_send(link, stream, WIRE_REPLY_STDOUT, text, strlen(text));
        if (text_ends_with(words[1], "broken"))
            link_send_failure(link, stream, FAULT_OTHER, text);
        else
            real_send(link, stream, WIRE_REPLY_DONE, NULL, 0);
        return NULL;
    } else if (*how && !is("values") && !is("lingers") && !is("outputs") && !is("ready") &&
               !is("succeeds") && !is("distrusts") && !is("resumes") && !is("names") &&
               !is("hold")) {
        break_protocol(link, stream);
    }
    return real_job_start(link, stream, task);
}

int false_hold_begin(struct err *e)
{
    if (is("hold") && text_equal(text, "fails"))
        return err_set(e, -EIO, "%s", text);
    if (is("hold") && text_equal(text, "stops-listening"))
        dup2(eventfd(0, 0), vm_channel_listener());
    return is("values") ? 0 : real_hold_begin(e);
}

/* It claims that more input was lost than was sent, or that it has one more command. */
static void resume_falsely(struct host_link *link, uint32_t stream)
{
    const uint32_t lost = text_equal(text, "input") ? UINT32_MAX : 0;
    real_send(link, stream, WIRE_REPLY_RESUMED, &lost, sizeof lost);
    if (text_equal(text, "command"))
        real_send(link, stream + 1, WIRE_REPLY_RESUMED, &lost, sizeof lost);
}

void false_send(struct host_link *link, uint32_t stream, enum wire_reply type, const void *payload,
                size_t length)
{
    if (is("resumes") && type == WIRE_REPLY_RESUMED) {
        resume_falsely(link, stream);
    } else if (is("values") && type == WIRE_REPLY_EXITED) {
        real_send(link, stream, WIRE_REPLY_STDERR, text, strlen(text));
        real_send(link, stream, WIRE_REPLY_EXITED, &(uint8_t){FALSE_EXIT_CODE}, 1);
    } else {
        real_send(link, stream, type, payload, length);
    }
}

void false_telemetry(void *telemetry, struct buf *out)
{
    buf_format(out, "told %.100s\n<b>name</b> 1\nlong %0200d\n", text, 0);
    for (int i = 0; i < TELEMETRY_LINES; i++)
        buf_format(out, "extra%d %d\n", i, i);
}
