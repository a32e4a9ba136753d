#include "runtime/launcher/loop_mount.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* These come after <sys/mount.h>, whose names they would otherwise define first. */
#include <linux/fs.h>
#include <linux/loop.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/launcher/disk_file.h"
#include "runtime/launcher/kernel_file.h"

#define SECTOR_SIZE 512
#define FILESYSTEM_BLOCK (4 * KIB)
#define READ_AHEAD_BYTES (512 * KIB)
#define LOOP_ATTEMPTS 1000
#define LOOP_LOCK_PAUSE_MS 10

static const char *device_path(char out[static 32], uint32_t number)
{
    text_format(out, 32, "/dev/loop%u", number);
    return out;
}

static uint64_t loop_figure(uint32_t number, const char *name, unsigned position)
{
    char directory[48];
    TEXT_FORMAT(directory, "/sys/block/loop%u", number);
    return kernel_file_number(directory, name, "", position);
}

static int attach_loop(struct loop_mount *m, int disk_fd, struct err *e)
{
    struct loop_config config = {.fd = (uint32_t)disk_fd,
                                 .block_size = FILESYSTEM_BLOCK,
                                 .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    /* Older loop drivers take the cached size, which for a FUSE file is 0 until someone asks. */
    if (fstat(disk_fd, &(struct stat){0}) < 0)
        return err_sys(e, "asking for the disk's size");
    AUTO_FD int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return err_sys(e, "opening /dev/loop-control");
    /* Supervisors take turns here; other programs may still get to a free device first. */
    flock(control, LOCK_EX);
    for (int attempt = 0; attempt < LOOP_ATTEMPTS; attempt++) {
        char path[32];
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            return err_sys(e, "finding a free loop device");
        AUTO_FD int device = open(device_path(path, (uint32_t)number), O_RDWR | O_CLOEXEC);
        /* udev does not probe a device that is locked, but holds a new one's lock for a moment. */
        if (device >= 0 && flock(device, LOCK_EX | LOCK_NB) < 0) {
            clock_sleep_ms(LOOP_LOCK_PAUSE_MS);
            continue;
        }
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0) {
            /* A device would otherwise keep whatever its last user had set. */
            ioctl(device, BLKRASET, READ_AHEAD_BYTES / SECTOR_SIZE);
            m->loop.number = (uint32_t)number;
            m->loop.sequence = loop_figure(m->loop.number, "diskseq", 0);
            m->device_fd = fd_take(&device);
            return 0;
        }
        if (errno != EBUSY && errno != ENXIO)
            return err_sys(e, "attaching the disk to %s", path);
    }
    return err_set(e, -EBUSY, "other programs took every free loop device first");
}

static int mount_ext4(uint32_t loop_number, enum loop_use use, struct err *e)
{
    static const unsigned attributes[] = {[LOOP_READ_ONLY] = MOUNT_ATTR_RDONLY,
                                          [LOOP_NO_EXECUTE] =
                                              MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NOSUID};
    char path[32];
    /* clang-format off */
    const char *const options[] = {
        "source", device_path(path, loop_number),
        "errors", "remount-ro", /* named, so that no superblock can ask for a panic of the host */
        use == LOOP_READ_ONLY ? "ro" : "discard", NULL,
        "noinit_itable", NULL,
        "no_prefetch_block_bitmaps", NULL,
        "inode_readahead_blks", "4", /* the usual 32 decode three blocks for one inode */
        NULL};
    /* clang-format on */
    return mount_detached("ext4", options, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME | attributes[use],
                          e);
}

static uint64_t bytes_written(const struct loop_mount *m)
{
    enum { SECTORS_WRITTEN = 6 };
    return loop_figure(m->loop.number, "stat", SECTORS_WRITTEN) * SECTOR_SIZE;
}

static int64_t waste(const struct loop_mount *m)
{
    return filesystem_waste(m->root_fd, bytes_written(m));
}

int loop_mount_open(struct loop_mount *m, int disk_fd, int user_namespace, enum loop_use use,
                    struct err *e)
{
    if (attach_loop(m, disk_fd, e) < 0)
        return err_code(e);
    m->read_only = use == LOOP_READ_ONLY;
    AUTO_FD int mount = mount_ext4(m->loop.number, use, e);
    if (mount < 0)
        return mount;
    struct mount_attr mapping = {.attr_set = MOUNT_ATTR_IDMAP,
                                 .userns_fd = (uint64_t)user_namespace};
    if (mount_setattr(mount, "", AT_EMPTY_PATH, &mapping, sizeof mapping) < 0)
        return err_sys(e, "mapping the disk's owners to the container's");
    m->root_fd = openat(mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (m->root_fd < 0)
        return err_sys(e, "opening the disk's root directory");
    m->waste_when_trimmed = waste(m);
    return fd_take(&mount);
}

static int freeze(struct loop_mount *m, struct err *e)
{
    m->written_when_frozen = 0;
    if (!m->frozen && ioctl(m->root_fd, FIFREEZE, 0) < 0)
        return err_sys(e, "freezing the filesystem");
    m->frozen = true;
    m->written_when_frozen = bytes_written(m);
    return 0;
}

/*
 * ext4 discards in the background, and goes on after a freeze has returned. Where that could
 * matter, the first freeze serves only to commit the journal, which releases the blocks for a trim.
 */
int loop_mount_freeze(struct loop_mount *m, struct err *e)
{
    if (freeze(m, e) < 0)
        return err_code(e);
    int64_t now = waste(m);
    if (!filesystem_trim_is_due(now, m->waste_when_trimmed))
        return 0;
    if (loop_mount_thaw(m, e) < 0)
        return err_code(e);
    if (filesystem_trim(m->root_fd))
        m->waste_when_trimmed = now;
    return freeze(m, e);
}

int loop_mount_thaw(struct loop_mount *m, struct err *e)
{
    if (m->frozen && ioctl(m->root_fd, FITHAW, 0) < 0)
        return err_sys(e, "thawing the filesystem");
    m->frozen = false;
    return 0;
}

/* The host's kernel counts what reaches the device, and a thaw writes the superblock. */
static bool only_thawed(const struct loop_mount *m)
{
    return m->written_when_frozen > 0 &&
           bytes_written(m) == m->written_when_frozen + FILESYSTEM_BLOCK;
}

bool loop_mount_is_as_last_frozen(const struct loop_mount *m)
{
    return only_thawed(m) && syncfs(m->root_fd) == 0 && only_thawed(m);
}

void loop_mount_close(struct loop_mount *m)
{
    fd_drop(&m->root_fd);
    fd_drop(&m->device_fd);
}

void loop_mount_thaw_abandoned(struct loop_id loop)
{
    struct err ignored;
    char path[32];
    if (loop.sequence == 0 || loop_figure(loop.number, "diskseq", 0) != loop.sequence)
        return;
    /* While it is open the device cannot pass to someone else, so look again. */
    AUTO_FD int device = open(device_path(path, loop.number), O_RDONLY | O_CLOEXEC);
    if (device < 0 || loop_figure(loop.number, "diskseq", 0) != loop.sequence)
        return;
    /* Mounting the device again is the only way back to the filesystem that still sits on it. */
    AUTO_FD int mount = mount_ext4(loop.number, LOOP_NO_EXECUTE, &ignored);
    AUTO_FD int root = mount < 0 ? -1 : openat(mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root >= 0)
        ioctl(root, FITHAW, 0);
}
