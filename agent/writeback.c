#include "agent/writeback.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/boot.h"
#include "base/clock.h"
#include "base/filesystem.h"
#include "base/scope.h"

enum { INTERVAL_MS = 2000, LOOK_EVERY_MS = 200, LARGE_GROWTH = 32 << 20 };

static int64_t used_bytes(void)
{
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    return filesystem_bytes_in_use(root);
}

static pid_t start_syncing(void)
{
    pid_t child = fork();
    if (child != 0)
        return child < 0 ? 0 : child;
    closefrom(STDERR_FILENO + 1);
    boot_sync_disks();
    _exit(0);
}

/* A large write is flushed early, so that the host can store it while the rest is written. */
static bool is_due(struct writeback *writeback, int64_t now)
{
    if (now < writeback->look_at)
        return false;
    writeback->look_at = now + LOOK_EVERY_MS;
    return now >= writeback->due_at || used_bytes() - writeback->used_before >= LARGE_GROWTH;
}

void writeback_tend(struct writeback *writeback, bool busy, int64_t *wake_at)
{
    int64_t now = clock_steady_ms();
    if (writeback->due_at && !writeback->pid && is_due(writeback, now)) {
        writeback->pid = start_syncing();
        writeback->due_at = 0;
    }
    if (busy && !writeback->due_at) {
        writeback->due_at = now + INTERVAL_MS;
        writeback->look_at = now + LOOK_EVERY_MS;
        writeback->used_before = used_bytes();
    }
    if (writeback->due_at && !writeback->pid)
        *wake_at = MIN(*wake_at, writeback->look_at);
}
