/* boot_root.c: moving onto the sandbox's disk, and giving this copy of it an identity. */
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/boot_steps.h"
#include "agent/name_files.h"
#include "base/hex.h"
#include "base/id.h"
#include "base/scope.h"
#include "base/text.h"

/* The disk is the tenant's, so anything may have taken the place of a mount point. */
static int take_along(const char *path, struct err *e)
{
    const char *name = path + 1;
    struct stat status;
    if (lstat(name, &status) < 0 || !S_ISDIR(status.st_mode)) {
        unlink(name);
        mkdir(name, 0755);
    }
    if (move_mount(AT_FDCWD, path, AT_FDCWD, name, 0) < 0)
        return err_sys(e, "moving %s onto the disk", path);
    return 0;
}

int boot_switch_root(bool from_initramfs, struct err *e)
{
    static const char *const kept[] = {"/proc", "/sys", "/dev", "/run"};
    if (chdir("/disk0") < 0)
        return err_sys(e, "entering the disk");
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (take_along(kept[i], e) < 0)
            return err_code(e);
    }
    /* An initramfs cannot be unmounted, only covered. */
    bool switched = from_initramfs
                        ? mount(".", "/", NULL, MS_MOVE, NULL) == 0 && chroot(".") == 0
                        : syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0;
    return switched && chdir("/") == 0 ? 0 : err_sys(e, "making the disk the root");
}

/* A random UUID, as 32 digits. */
static const char *fresh_id(char out[static HEX_SIZE(16)])
{
    uint8_t bytes[16];
    random_fill(bytes, sizeof bytes);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return hex_encode(out, bytes, sizeof bytes);
}

int boot_take_identity(const struct boot_config *boot, struct err *e)
{
    char id[HEX_SIZE(16)], machine_id[40], boot_id[40], hostname[80];
    TEXT_FORMAT(machine_id, "%s\n", fresh_id(id));
    fresh_id(id);
    TEXT_FORMAT(boot_id, "%.8s-%.4s-%.4s-%.4s-%.12s\n", id, id + 8, id + 12, id + 16, id + 20);
    TEXT_FORMAT(hostname, "%s\n", boot->hostname);
    if (sethostname(boot->hostname, strlen(boot->hostname)) < 0)
        return err_sys(e, "naming the sandbox");
    if (boot_cover("/etc/machine-id", machine_id, e) < 0 ||
        boot_cover("/etc/hostname", hostname, e) < 0 ||
        boot_cover("/proc/sys/kernel/random/boot_id", boot_id, e) < 0)
        return err_code(e);
    return name_files_update(boot, e);
}
