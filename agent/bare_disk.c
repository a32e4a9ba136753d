#include "agent/bare_disk.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

static int bare_fd = -1;

void bare_disk_keep(const char *path)
{
    bare_fd = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

int bare_disk_fd(void)
{
    return bare_fd;
}

int bare_disk_enter(struct err *e)
{
    return fchdir(bare_fd) < 0 || chroot(".") < 0 ? err_sys(e, "cannot enter the disk") : 0;
}
