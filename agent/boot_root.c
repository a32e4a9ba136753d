/* boot_root.c: moving onto the sandbox's disk, giving it an identity, and mounting its drives. */
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/boot.h"
#include "agent/boot_steps.h"
#include "agent/name_files.h"
#include "agent/user.h"
#include "base/hex.h"
#include "base/id.h"
#include "base/scope.h"
#include "base/text.h"

/* The disk is the tenant's, so anything may have taken the place of a mount point. */
static void make_way(const char *name)
{
    struct stat status;
    if (lstat(name, &status) < 0 || !S_ISDIR(status.st_mode)) {
        unlink(name);
        mkdir(name, 0755);
    }
}

static int take_along(const char *path, struct err *e)
{
    make_way(path + 1);
    if (move_mount(AT_FDCWD, path, AT_FDCWD, path + 1, 0) < 0)
        return err_sys(e, "moving %s onto the disk", path);
    return 0;
}

static int take_own_directory_along(struct err *e)
{
    const char *path = BOOT_OWN_DIR;
    make_way("run");
    make_way(path + 1);
    if (mount(path, path + 1, NULL, MS_BIND | MS_REC, NULL) < 0)
        return err_sys(e, "binding %s onto the disk", path);
    return 0;
}

int boot_switch_root(bool from_initramfs, bool with_all_of_run, struct err *e)
{
    static const char *const kept[] = {"/proc", "/sys", "/dev"};
    if (chdir("/disk0") < 0)
        return err_sys(e, "entering the disk");
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (take_along(kept[i], e) < 0)
            return err_code(e);
    }
    if ((with_all_of_run ? take_along("/run", e) : take_own_directory_along(e)) < 0)
        return err_code(e);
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

typedef int file_setter(const char *target, const char *text, struct err *e);

static int set_identity(const struct boot_config *boot, file_setter *set, struct err *e)
{
    char id[HEX_SIZE(16)], machine_id[40], boot_id[40], hostname[80];
    TEXT_FORMAT(machine_id, "%s\n", fresh_id(id));
    fresh_id(id);
    TEXT_FORMAT(boot_id, "%.8s-%.4s-%.4s-%.4s-%.12s\n", id, id + 8, id + 12, id + 16, id + 20);
    TEXT_FORMAT(hostname, "%s\n", boot->hostname);
    if (sethostname(boot->hostname, strlen(boot->hostname)) < 0)
        return err_sys(e, "naming the sandbox");
    /* Dockerfiles remove or empty the machine id, so a build step sees the disk's own. */
    if ((!boot->build_step && set("/etc/machine-id", machine_id, e) < 0) ||
        set("/etc/hostname", hostname, e) < 0 ||
        set("/proc/sys/kernel/random/boot_id", boot_id, e) < 0)
        return err_code(e);
    return name_files_update(boot, e);
}

int boot_take_identity(const struct boot_config *boot, struct err *e)
{
    return set_identity(boot, boot_cover, e);
}

static int rewrite_cover(const char *target, const char *text, struct err *e)
{
    char source[64];
    return boot_write(boot_cover_source(source, target), text, e);
}

int boot_renew_identity(const struct boot_config *boot, struct err *e)
{
    return set_identity(boot, rewrite_cover, e);
}

/* These are set during the boot, before there is a second thread. */
static struct boot_drive mounted[BOOT_MAX_DRIVES];
static struct stat tops[BOOT_MAX_DRIVES];

/* Each new directory gets the owner of the one above, so that a user's home stays the user's. */
static int make_mount_point(const char *path, struct err *e)
{
    char part[sizeof mounted->path];
    struct stat above = {0};
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        TEXT_FORMAT(part, "%.*s", (int)(end - path), path);
        if ((mkdir(part, 0755) == 0 && chown(part, above.st_uid, above.st_gid) < 0) ||
            stat(part, &above) < 0)
            return err_sys(e, "making the mount point %s", part);
    }
    return 0;
}

/*
 * Programs such as git want a directory that is empty, and that belongs to whoever runs them. It is
 * synced, because a drive is saved after a crash too, and is then new no more.
 */
static void hand_over(const char *path, const char *user)
{
    struct account owner;
    user_find(user, &owner);
    AUTO_FD int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    unlinkat(root, "lost+found", AT_REMOVEDIR);
    if (fchown(root, owner.uid, owner.gid) < 0 || fsync(root) < 0)
        boot_warn("the new drive at %s may stay root's", path);
}

int boot_mount_drives(const struct boot_config *boot, const int *mounts, struct err *e)
{
    for (unsigned i = 0; i + 1 < boot->disk_count && i < BOOT_MAX_DRIVES; i++) {
        const struct boot_drive *drive = &boot->drives[i];
        if (make_mount_point(drive->path, e) < 0 ||
            boot_attach(i + 1, mounts, drive->path, drive->read_only ? MS_RDONLY : 0, e) < 0)
            return err_code(e);
        if (drive->is_new)
            hand_over(drive->path, boot->user);
        if (stat(drive->path, &tops[i]) < 0)
            return err_sys(e, "cannot find %s", drive->path);
        mounted[i] = *drive;
    }
    return 0;
}

bool boot_enter_drive(unsigned long index)
{
    struct stat here;
    return index < BOOT_MAX_DRIVES && chdir(mounted[index].path) == 0 && stat(".", &here) == 0 &&
           here.st_dev == tops[index].st_dev && here.st_ino == tops[index].st_ino;
}

static void sync_filesystem(const char *path)
{
    AUTO_FD int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root >= 0)
        syncfs(root);
}

void boot_sync_disks(void)
{
    sync_filesystem("/");
    for (size_t i = 0; i < BOOT_MAX_DRIVES; i++) {
        if (*mounted[i].path && !mounted[i].read_only)
            sync_filesystem(mounted[i].path);
    }
}
