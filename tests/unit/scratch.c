#include "scratch.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

int scratch_setup(void **state)
{
    const char *parent = getenv("TMPDIR");
    struct scratch *scratch = calloc(1, sizeof *scratch);
    *state = scratch;
    if (!scratch || !TEXT_FORMAT(scratch->path, "%s/firsthand-XXXXXX", parent ? parent : "/tmp") ||
        !mkdtemp(scratch->path))
        return -1;
    scratch->fd = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return scratch->fd < 0 ? -1 : 0;
}

int scratch_teardown(void **state)
{
    struct err e;
    AUTO_FREE struct scratch *scratch = *state;
    AUTO_FD int parent = openat(scratch->fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fd_drop(&scratch->fd);
    return file_remove_tree(parent, strrchr(scratch->path, '/') + 1, &e);
}

int scratch_folder(const struct scratch *scratch, const char *path)
{
    int fd = -1;
    assert_succeeds(fd = dir_make(scratch->fd, path, &e));
    return fd;
}

int scratch_shell(const struct scratch *scratch, const char *script)
{
    const char *argv[] = {"sh", "-ec", "cd \"$0\"; eval \"$1\"", scratch->path, script, NULL};
    const int fds[] = {-1, STDERR_FILENO, STDERR_FILENO};
    struct process_spec spec = {.argv = argv, .fds = fds, .fd_count = COUNT_OF(fds)};
    AUTO(process_end) struct process shell = {0};
    int status = -1;
    assert_succeeds(process_start(&spec, &shell, &e));
    assert_succeeds(status = process_wait(&shell, PROCESS_NO_DEADLINE, &e));
    return status;
}
