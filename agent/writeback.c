#include "agent/writeback.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"

enum { INTERVAL_MS = 2000 };

static pid_t start_syncing(void)
{
    pid_t child = fork();
    if (child != 0)
        return child < 0 ? 0 : child;
    closefrom(STDERR_FILENO + 1);
    _exit(syncfs(open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0);
}

void writeback_tend(struct writeback *writeback, bool busy, int64_t *wake_at)
{
    int64_t now = clock_steady_ms();
    if (writeback->due_at && now >= writeback->due_at && !writeback->pid) {
        writeback->pid = start_syncing();
        writeback->due_at = 0;
    }
    if (busy && !writeback->due_at)
        writeback->due_at = now + INTERVAL_MS;
    if (writeback->due_at && !writeback->pid && writeback->due_at < *wake_at)
        *wake_at = writeback->due_at;
}
