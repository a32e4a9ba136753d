#include "runtime/launcher/kernel_file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

int kernel_file_write(const char *directory, const char *name, const char *text, struct err *e)
{
    char path[PATH_MAX];
    TEXT_FORMAT(path, "%s/%s", directory, name);
    AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || io_write(fd, text, strlen(text)) < 0)
        return err_sys(e, "writing '%s' to %s", text, path);
    return 0;
}

uint64_t kernel_file_number(const char *directory, const char *name, const char *label,
                            unsigned skipped)
{
    struct err ignored;
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    TEXT_FORMAT(path, "%s/%s", directory, name);
    if (file_read(AT_FDCWD, path, 64 * KIB, &text, &ignored) < 0)
        return 0;
    char *at = strstr(buf_text(&text), label);
    if (!at)
        return 0;
    uint64_t number = strtoull(at + strlen(label), &at, 10);
    while (skipped-- > 0)
        number = strtoull(at, &at, 10);
    return number;
}

pid_t kernel_file_pid_of(int pidfd)
{
    char name[16];
    TEXT_FORMAT(name, "%d", pidfd);
    return (pid_t)kernel_file_number("/proc/self/fdinfo", name, "\nPid:", 0);
}

bool kernel_file_is_in_memory(int fd)
{
    struct statfs filesystem;
    return fstatfs(fd, &filesystem) == 0 &&
           (filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC);
}
