#include "disk/budget.h"

#include <sys/mman.h>

#include "base/scope.h"
#include "disk/shared_memory.h"

int shared_budget_open(int inherited_fd, struct shared_budget *out, struct err *e)
{
    AUTO_FD int fd =
        inherited_fd >= 0 ? inherited_fd : shared_memory_make("budget", sizeof *out->budget, e);
    if (fd < 0 || !(out->budget = shared_memory_map(fd, sizeof *out->budget, e)))
        return err_code(e);
    out->fd = fd_take(&fd);
    return 0;
}

void shared_budget_close(struct shared_budget *shared)
{
    munmap(TAKE(shared->budget), sizeof *shared->budget);
    fd_drop(&shared->fd);
}
