#include "guest/telemetry.h"

#include <ctype.h>

#include "base/clock.h"
#include "guest/channel.h"
#include "guest/hearsay_bytes.h"
#include "guest/session.h"
#include "guest/stream.h"

enum { MAX_NAME = 64, MAX_VALUE = 128 };

static bool is_name(const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (!name[i] || (!isalnum((unsigned char)name[i]) && !strchr("_-./:", name[i])))
            return false;
    }
    return length > 0 && length <= MAX_NAME;
}

static json_t *decode_value(const char *text, size_t length)
{
    AUTO_JSON json_t *number = json_loadb(text, length, JSON_DECODE_ANY, NULL);
    return json_is_number(number) ? TAKE(number) : json_string_lossy(text, length);
}

json_t *telemetry_decode(const char *lines, size_t length)
{
    AUTO_JSON json_t *values = json_object();
    const char *end;
    while (values && json_object_size(values) < TELEMETRY_MAX_NAMES &&
           (end = memchr(lines, '\n', length))) {
        const char *space = memchr(lines, ' ', (size_t)(end - lines));
        size_t name_length = space ? (size_t)(space - lines) : 0;
        size_t value_length = space ? (size_t)(end - space) - 1 : 0;
        if (space && is_name(lines, name_length) && value_length <= MAX_VALUE &&
            !memchr(space, '\0', value_length + 1) &&
            json_object_setn_new(values, lines, name_length,
                                 decode_value(space + 1, value_length)) < 0)
            return NULL;
        length -= (size_t)(end - lines) + 1;
        lines = end + 1;
    }
    return TAKE(values);
}

int guest_read_telemetry(struct guest *guest, json_t **out, struct err *e)
{
    struct task_spec task = {.kind = OPEN_TELEMETRY, .flags = OPEN_WITH_OUTPUT | OPEN_PASS_OR_FAIL};
    int64_t deadline = clock_steady_ms() + guest->timeout_ms;
    AUTO_STREAM struct stream *stream = NULL;
    AUTO_HEARSAY struct hearsay *said = hearsay_new();
    if (!said)
        return err_no_memory(e);
    if (stream_open(guest, &task, &stream, e) < 0)
        return err_code(e);
    for (size_t room = WIRE_MAX_TELEMETRY; room > 0;) {
        ssize_t count = stream_read(stream, said, room, deadline, e);
        if (count < 0)
            return count == -EAGAIN ? err_guest_silent(e) : (int)count;
        room = count ? room - (size_t)count : 0;
    }
    char lines[WIRE_MAX_TELEMETRY];
    *out = telemetry_decode(lines, hearsay_take(said, lines, sizeof lines));
    return *out ? 0 : err_no_memory(e);
}
