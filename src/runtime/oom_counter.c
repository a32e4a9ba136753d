#include "runtime/oom_counter.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Both versions of cgroups have this line. */
#define LABEL "\noom_kill "

uint32_t oom_counter_read(int fd)
{
    char text[256] = "";
    const char *line =
        fd >= 0 && pread(fd, text, sizeof text - 1, 0) > 0 ? strstr(text, LABEL) : NULL;
    return line ? (uint32_t)strtoul(line + strlen(LABEL), NULL, 10) : 0;
}
