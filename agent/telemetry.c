#include "agent/telemetry.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"

/* /dev is in memory, so this is part of no snapshot. */
#define PIPE_PATH "/dev/telemetry"

/* The agent rests after reading each pipeful. A faster publisher waits in its write. */
enum { PIPEFUL = 64 << 10, REST_MS = 50 };

void telemetry_open(struct telemetry *telemetry)
{
    bool made = getpid() == 1 && mkfifo(PIPE_PATH, 0600) == 0 && chmod(PIPE_PATH, 0622) == 0;
    /* The pipe is open for writing too, so that it does not hang up when a publisher closes. */
    telemetry->fd = made ? open(PIPE_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
}

struct pollfd telemetry_watch(const struct telemetry *telemetry, int64_t *wake_at)
{
    if (clock_steady_ms() >= telemetry->resting_until)
        return (struct pollfd){.fd = telemetry->fd, .events = POLLIN};
    if (telemetry->resting_until < *wake_at)
        *wake_at = telemetry->resting_until;
    return (struct pollfd){.fd = -1};
}

/* A name without a value withdraws it. */
static void publish(struct telemetry *telemetry, char *line)
{
    const char *name = strsep(&line, " ="), *value = line ? line : "";
    if (!*name || strlen(name) >= TELEMETRY_NAME_SIZE)
        return;
    struct telemetry_value *slot = NULL;
    for (size_t i = 0; i < TELEMETRY_NAMES; i++) {
        struct telemetry_value *reading = &telemetry->readings[i];
        if (text_equal(reading->name, name) || (!slot && !*reading->name))
            slot = reading;
    }
    if (slot) {
        TEXT_COPY(slot->name, *value ? name : "");
        TEXT_COPY(slot->value, value);
    }
}

void telemetry_collect(struct telemetry *telemetry)
{
    static char bytes[PIPEFUL];
    ssize_t count = telemetry->fd < 0 ? 0 : read(telemetry->fd, bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i++) {
        if (bytes[i] == '\n') {
            telemetry->line[telemetry->line_length] = '\0';
            telemetry->line_length = 0;
            publish(telemetry, telemetry->line);
        } else if (telemetry->line_length < sizeof telemetry->line - 1) {
            telemetry->line[telemetry->line_length++] = bytes[i];
        }
    }
    telemetry->resting_until = clock_steady_ms() + REST_MS;
}

void telemetry_report(struct telemetry *telemetry, struct buf *out)
{
    telemetry_collect(telemetry);
    for (size_t i = 0; i < TELEMETRY_NAMES; i++) {
        const struct telemetry_value *reading = &telemetry->readings[i];
        if (*reading->name)
            buf_format(out, "%s %s\n", reading->name, reading->value);
    }
}
