#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"

static _Thread_local char current_request[ID_SIZE];

void log_set_request(const char *request_id)
{
    TEXT_COPY(current_request, request_id ? request_id : "");
}

void log_line(const char *level, const char *format, ...)
{
    int saved = errno;
    char message[1536], escaped[2048], line[sizeof escaped + 128], now[CLOCK_TEXT_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    TEXT_FORMAT(line, "time=%s level=%s%s%s msg=\"%s\"\n", clock_format(now, clock_wall_ms()),
                level, *current_request ? " request=" : "", current_request,
                text_escape(escaped, sizeof escaped, message, strlen(message)));
    /* One write below PIPE_BUF, so lines from several threads and processes stay whole. */
    io_write(STDERR_FILENO, line, strlen(line));
    errno = saved;
}
