/* boot_files.c: the mounts and small files that each step of a boot makes. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "agent/boot_steps.h"
#include "base/io.h"
#include "base/scope.h"
#include "base/text.h"

int boot_mount(const char *type, const char *target, unsigned long flags, const char *options,
               struct err *e)
{
    mkdir(target, 0755);
    if (mount(type, target, type, MS_NOSUID | flags, options) < 0)
        return err_sys(e, "mounting %s", target);
    return 0;
}

int boot_attach(unsigned index, const int *mounts, const char *target, unsigned long flags,
                struct err *e)
{
    char device[16];
    TEXT_FORMAT(device, "/dev/vd%c", 'a' + index);
    int result =
        mounts ? move_mount(mounts[index], "", AT_FDCWD, target,
                            MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS)
               : mount(device, target, "ext4", MS_NOATIME | MS_NODEV | flags,
                       "discard,noinit_itable,no_prefetch_block_bitmaps,inode_readahead_blks=4");
    return result < 0 ? err_sys(e, "mounting disk %u at %s", index, target) : 0;
}

int boot_write(const char *path, const char *text, struct err *e)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0 || io_write(fd, text, strlen(text)) < 0)
        return err_sys(e, "writing %s", path);
    return 0;
}

void boot_warn(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "firsthand-agent: %s\n", text);
}

const char *boot_cover_source(char out[static 64], const char *target)
{
    text_format(out, 64, BOOT_OWN_DIR "%s", strrchr(target, '/'));
    return out;
}

int boot_cover(const char *target, const char *text, struct err *e)
{
    char source[64];
    boot_cover_source(source, target);
    if (boot_write(source, text, e) < 0)
        return err_code(e);
    AUTO_FD int file = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (file < 0)
        return err_sys(e, "binding %s", source);
    if (move_mount(file, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0 && errno == ENOENT &&
        mknod(target, S_IFREG | 0644, 0) == 0)
        move_mount(file, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH);
    return 0;
}
