/* What a guest sends, on its way to its tenant; and what the agent reads. */
#include <sys/param.h>

#include "agent/tar.h"
#include "agent/task.h"
#include "guest/command_log.h"
#include "guest/frame.h"
#include "guest/output.h"
#include "guest/telemetry.h"
#include "tests/fuzz/fuzz.h"

static bool parse_frames(const uint8_t *bytes, size_t length)
{
    AUTO_HEARSAY struct hearsay *said = hearsay_new();
    struct frame frame = {.said = said};
    ssize_t size;
    while ((size = frame_decode(bytes, length, &frame, &fuzz_error)) > 0) {
        EXPECT(size >= WIRE_HEADER_SIZE && (size_t)size <= length);
        EXPECT(frame.type >= WIRE_REPLY_STARTED && frame.type <= WIRE_REPLY_RESUMED);
        EXPECT(hearsay_length(said) <= (size_t)size - WIRE_HEADER_SIZE);
        char line[HEARSAY_LOG_SIZE];
        EXPECT(!strpbrk(hearsay_for_log(said, line), "\n\r\x1b"));
        EXPECT(frame_decode(bytes, (size_t)size - 1, &frame, &fuzz_error) == 0);
        bytes += size;
        length -= (size_t)size;
    }
    return length == 0;
}

static void add_frame(struct buf *out, enum wire_reply type, const char *payload, uint32_t length)
{
    buf_add_u32(out, 1);
    buf_add_u8(out, (uint8_t)type);
    buf_add_u32(out, length);
    buf_add(out, payload, length);
}

static void seed_frames(void)
{
    AUTO_BUF struct buf frames = {0};
    add_frame(&frames, WIRE_REPLY_STARTED, "", 0);
    add_frame(&frames, WIRE_REPLY_STDOUT, "hello\n", 6);
    add_frame(&frames, WIRE_REPLY_CREDIT, "\0\1\0\0", 4);
    add_frame(&frames, WIRE_REPLY_EXITED, "\1", 1);
    fuzz_seed_from(&frames);
    add_frame(&frames, WIRE_REPLY_FAILED, "\1\0\0\0no such file", 16);
    fuzz_seed_from(&frames);
}
FUZZ_TARGET(frames)

static bool parse_command_log(const uint8_t *bytes, size_t length)
{
    AUTO_FD int fd = fuzz_file(bytes, length);
    struct command_log_summary summary;
    AUTO(command_facts_free) struct command_facts facts = {0};
    if (command_log_summarise(fd, &summary, &fuzz_error) < 0 ||
        command_log_read_exit_code(fd, &summary, &fuzz_error) < 0 ||
        command_log_parse_facts(fd, &summary, &facts, &fuzz_error) < 0)
        return false;
    EXPECT(facts.id && command_log_check_facts(fd, &summary, &fuzz_error) == 0);
    AUTO_HEARSAY struct hearsay *text = hearsay_new();
    uint32_t done = 0;
    while (command_log_read_facts(fd, &summary, &done, text, &fuzz_error) > 0)
        EXPECT(done < summary.facts_length);
    EXPECT(hearsay_length(text) == summary.facts_length - 1);
    struct command_log_record record = {0};
    uint64_t position = 0;
    int status;
    while ((status = command_log_next(fd, &summary, &position, &record, &fuzz_error)) > 0)
        EXPECT(position < length);
    buf_free(&record.bytes);
    return status == 0 && position > 0;
}

static void seed_command_log(void)
{
    SEED("FHCL\2\0\1\0\0"
         "\0\0\0\0\0\0\0\0"
         "\5\0\0\0\0\0\0\0"
         "\1\0\0\0\107\0\0\0"
         "\1\0\0\0\3\0\0\0"
         "{\"id\":\"c\",\"name\":\"n\",\"args\":[],\"cwd\":\"/"
         "\",\"sessionId\":\"s\",\"startedAt\":1}\211"
         "\1\3\0\0\0out");
    SEED("FHCL\1\0\1\0\0"
         "\0\1\0\0\0\0\0\0"
         "\5\0\0\0\0\0\0\0"
         "\1\0\0\0\107\0\0\0"
         "{\"id\":\"c\",\"name\":\"n\",\"args\":[],\"cwd\":\"/"
         "\",\"sessionId\":\"s\",\"startedAt\":1}\211"
         "\1\3\0\0\0out"
         "\2\3\0\0\0err");
}
FUZZ_TARGET(command_log)

/* Whatever a command prints, and however it is split, its tenant reads the same text. */
static bool parse_output(const uint8_t *bytes, size_t length)
{
    struct output_encoder encoder = {.format = {"{\"stream\":\"stdout\",\"data\":\"",
                                                "{\"stream\":\"stderr\",\"data\":\"", "\"}\n",
                                                .as_base64 = false}};
    AUTO_BUF struct buf lines = {0}, joined = {0};
    for (size_t done = 0, piece; done < length; done += piece) {
        piece = MIN(1U + bytes[done] % 16, length - done);
        output_encode(&encoder, false, bytes + done, piece, &lines);
    }
    output_finish(&encoder, &lines);
    for (const char *line = buf_text(&lines), *end; *line; line = end + 1) {
        EXPECT(end = strchr(line, '\n'));
        AUTO_JSON json_t *record = json_loadb(line, (size_t)(end - line), JSON_ALLOW_NUL, NULL);
        const json_t *data = json_object_get(record, "data");
        EXPECT(json_object_size(record) == 2 && text_equal(json_text(record, "stream"), "stdout"));
        buf_add(&joined, json_string_value(data), json_string_length(data));
    }
    AUTO_JSON json_t *whole = json_string_lossy((const char *)bytes, length);
    EXPECT(same_bytes(&joined, json_string_value(whole), json_string_length(whole)));
    return true;
}

static void seed_output(void)
{
    SEED("\"}\n{\"stream\":\"stderr\"}\0caf\xc3\xa9 \xf0\x9f\x98\x80 \xe2\x82");
}
FUZZ_TARGET(output)

static bool parse_telemetry(const uint8_t *bytes, size_t length)
{
    AUTO_JSON json_t *values = telemetry_decode((const char *)bytes, length), *read_back = NULL;
    AUTO_BUF struct buf reply = {0};
    EXPECT(values && json_object_size(values) <= TELEMETRY_MAX_NAMES);
    json_append(&reply, values);
    EXPECT(json_parse(reply.bytes, reply.length, &read_back, &fuzz_error) == 0);
    return json_object_size(values) > 0;
}

static void seed_telemetry(void)
{
    SEED("progress 0.5\nbuild/step linking now\ncount 12\n");
}
FUZZ_TARGET(telemetry)

static bool parse_agent_task(const uint8_t *bytes, size_t length)
{
    struct reader payload = rd_over(bytes, length);
    AUTO(task_free) struct task task = {0};
    if (task_decode(&payload, &task, &fuzz_error) < 0)
        return false;
    size_t used = strlen(task.user) + strlen(task.cwd);
    const char **lists[] = {task.arguments, task.session_env, task.own_env};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const char **text = lists[i]; *text; text++)
            used += strlen(*text);
    }
    EXPECT(used < length);
    return true;
}

static void seed_agent_task(void)
{
    SEED("\1\10\0\0\0\0\0\0\0"
         "\5\0\0\0root\0\2\0\0\0/\0"
         "\1\0\0\0\3\0\0\0sh\0"
         "\1\0\0\0\4\0\0\0A=b\0"
         "\0\0\0\0");
}
FUZZ_TARGET(agent_task)

enum { TAR_SUM_AT = 148, TAR_TYPE_AT = 156, TAR_MAGIC_AT = 257 };

/* A fuzzer cannot keep a checksum right, so it is put right in whatever looks like a header. */
static void repair_checksums(struct buf *archive)
{
    for (size_t at = 0; at + TAR_BLOCK <= archive->length; at += TAR_BLOCK) {
        char *header = archive->bytes + at;
        if (memcmp(header + TAR_MAGIC_AT, "ustar", 5) != 0)
            continue;
        unsigned sum = 0;
        memset(header + TAR_SUM_AT, ' ', 8);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += (uint8_t)header[i];
        text_format(header + TAR_SUM_AT, 7, "%06o", sum);
    }
}

static bool parse_agent_tar(const uint8_t *bytes, size_t length)
{
    AUTO_BUF struct buf archive = {0};
    buf_add(&archive, bytes, length);
    repair_checksums(&archive);
    AUTO(tar_close_drop) struct tar *tar = tar_open(fuzz_file(archive.bytes, length));
    struct tar_entry entry;
    int status;
    while ((status = tar_next(tar, &entry, &fuzz_error)) > 0) {
        EXPECT(strnlen(entry.path, PATH_MAX) < PATH_MAX &&
               strnlen(entry.link, PATH_MAX) < PATH_MAX);
        char piece[4000];
        uint64_t total = 0;
        ssize_t got;
        while ((got = tar_read(tar, piece, sizeof piece, &fuzz_error)) > 0)
            total += (uint64_t)got;
        if (got < 0)
            return false;
        EXPECT(entry.type != TAR_FILE || total == entry.size);
    }
    return status == 0;
}

static void add_member(struct buf *archive, char type, const char *name, const char *contents)
{
    char blocks[2 * TAR_BLOCK] = {0};
    text_copy(blocks, 100, name);
    text_copy(blocks + 100, 8, "0000644");
    text_format(blocks + 124, 12, "%011zo", strlen(contents) + (type == 'L'));
    text_copy(blocks + 136, 12, "00000000001");
    blocks[TAR_TYPE_AT] = type;
    text_copy(blocks + TAR_TYPE_AT + 1, 100, "target");
    memcpy(blocks + TAR_MAGIC_AT, "ustar\00000", sizeof "ustar\00000");
    text_copy(blocks + TAR_BLOCK, TAR_BLOCK, contents);
    buf_add(archive, blocks, *contents ? sizeof blocks : TAR_BLOCK);
}

static void seed_agent_tar(void)
{
    static const char end[2 * TAR_BLOCK];
    AUTO_BUF struct buf archive = {0};
    add_member(&archive, '0', "file", "hi");
    buf_add(&archive, end, sizeof end);
    fuzz_seed_from(&archive);
    add_member(&archive, 'L', "././@LongLink", "a/long/name");
    add_member(&archive, '2', "link", "");
    add_member(&archive, '5', "directory/", "");
    buf_add(&archive, end, sizeof end);
    fuzz_seed_from(&archive);
}
FUZZ_TARGET(agent_tar)
