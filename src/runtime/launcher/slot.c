#include "runtime/launcher/slot.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "runtime/launcher/disk_cgroup.h"

/* The directory keeps its name, so that what an earlier release left there is still swept. */
#define SLOT_DIR RUN_DIR "/leases"
#define SLOT_VERSION 1
#define GUEST_EXIT_TIMEOUT_MS (20 * SECOND_MS)
#define DISK_SERVER_EXIT_TIMEOUT_MS (2 * MINUTE_MS)

struct slot_file {
    uint32_t version;
    char owner[OWNER_SIZE];
    char boot_id[40]; /* where /run is on a disk, a slot can outlive the kernel that it is about */
    struct loop_id loop;
    struct cgroup_homes homes;
};

static int read_boot_id(char out[static 40], struct err *e)
{
    AUTO_BUF struct buf text = {0};
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &text, e) < 0)
        return err_code(e);
    text_copy(out, 40, buf_text(&text));
    return 0;
}

static const char *slot_path(char out[static 64], uint32_t number)
{
    text_format(out, 64, SLOT_DIR "/%u", number);
    return out;
}

static void slot_init(struct machine_slot *slot, uint32_t number, const char *owner,
                      const struct cgroup_homes *homes)
{
    slot->number = number;
    slot->first_uid = SLOT_FIRST_UID + (number + 1) * SLOT_UID_COUNT;
    slot->helper_uid = SLOT_FIRST_UID + number;
    slot->cgroup.homes = homes;
    TEXT_FORMAT(slot->cgroup.name, "firsthand-%s-%u", owner, number);
    slot->disk_cgroup.homes = homes;
    TEXT_FORMAT(slot->disk_cgroup.name, "%s-disk", slot->cgroup.name);
}

struct cgroup slot_disk_cgroup(const struct launcher *launcher, uint32_t number)
{
    struct machine_slot slot;
    slot_init(&slot, number, launcher->owner, &launcher->cgroups);
    return slot.disk_cgroup;
}

int slot_take(const struct launcher *launcher, struct machine_slot *out, struct err *e)
{
    struct slot_file file = {.version = SLOT_VERSION, .homes = launcher->cgroups};
    TEXT_COPY(file.owner, launcher->owner);
    if (read_boot_id(file.boot_id, e) < 0)
        return err_code(e);
    /* The file is named only once it is written and locked, so a sweep never sees it half made. */
    AUTO_FD int fd = open(SLOT_DIR, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || io_write(fd, &file, sizeof file) < 0)
        return err_sys(e, "writing a slot in " SLOT_DIR);
    uint32_t start;
    random_fill(&start, sizeof start);
    for (uint32_t i = 0; i < SLOT_COUNT; i++) {
        char path[64];
        uint32_t number = (start % SLOT_COUNT + i) % SLOT_COUNT;
        if (linkat(fd, "", AT_FDCWD, slot_path(path, number), AT_EMPTY_PATH) == 0) {
            out->fd = fd_take(&fd);
            slot_init(out, number, launcher->owner, &launcher->cgroups);
            return 0;
        }
        if (errno != EEXIST)
            return err_sys(e, "taking the slot %s", path);
    }
    return err_set(e, -EUSERS, "all %u uid ranges of this host are in use", SLOT_COUNT);
}

/* The devices of further disks follow the structure, so a slot of an earlier release still reads.
 */
static uint64_t offset_of_loop(size_t disk)
{
    return disk == 0 ? offsetof(struct slot_file, loop)
                     : sizeof(struct slot_file) + (disk - 1) * sizeof(struct loop_id);
}

int slot_note_loop(const struct machine_slot *slot, size_t disk, struct loop_id loop, struct err *e)
{
    if (io_write_at(slot->fd, &loop, sizeof loop, offset_of_loop(disk)) < 0)
        return err_sys(e, "noting a loop device in a slot");
    return 0;
}

int slot_clear_guest(const struct machine_slot *slot, struct err *e)
{
    return cgroup_remove(&slot->cgroup, GUEST_EXIT_TIMEOUT_MS, e);
}

int slot_release(struct machine_slot *slot, struct err *e)
{
    char path[64];
    AUTO_FD int fd = fd_take(&slot->fd);
    if (fd < 0)
        return 0;
    if (cgroup_remove(&slot->disk_cgroup, DISK_SERVER_EXIT_TIMEOUT_MS, e) < 0)
        return err_code(e);
    return unlink(slot_path(path, slot->number)) < 0 ? err_sys(e, "removing %s", path) : 0;
}

struct sweep {
    const char *owner;
    enum sweep_depth depth;
    char boot_id[40];
};

static void thaw_loops(int slot_fd)
{
    struct loop_id loop;
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++) {
        if (pread(slot_fd, &loop, sizeof loop, (off_t)offset_of_loop(i)) == sizeof loop)
            loop_mount_thaw_abandoned(loop);
    }
}

static int sweep_one(void *context, int dir_fd, const char *name, struct err *e)
{
    const struct sweep *sweep = context;
    struct slot_file file;
    struct stat status;
    uint64_t number;
    AUTO_FD int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || !text_to_u64(name, &number) || io_read(fd, &file, sizeof file) < 0 ||
        file.version != SLOT_VERSION || !text_equal(file.owner, sweep->owner))
        return 0;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0 || status.st_nlink == 0)
        return 0;
    /* A dead supervisor's processes were killed, but cannot exit while their disk is frozen. */
    if (text_equal(file.boot_id, sweep->boot_id))
        thaw_loops(fd);
    struct machine_slot slot = {.fd = fd_take(&fd)};
    slot_init(&slot, (uint32_t)number, sweep->owner, &file.homes);
    struct err gone;
    disk_cgroup_lift(&slot.disk_cgroup, &gone);
    if (slot_clear_guest(&slot, e) < 0 || (sweep->depth == SWEEP_ALL && slot_release(&slot, e) < 0))
        log_warning("clearing up after a machine: %s", e->text);
    fd_drop(&slot.fd);
    return 0;
}

int slot_sweep(const struct launcher *launcher, enum sweep_depth depth, struct err *e)
{
    struct sweep sweep = {.owner = launcher->owner, .depth = depth};
    if (mkdir(SLOT_DIR, 0700) < 0 && errno != EEXIST)
        return err_sys(e, "making " SLOT_DIR);
    AUTO_FD int dir = open(SLOT_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return err_sys(e, "opening " SLOT_DIR);
    if (read_boot_id(sweep.boot_id, e) < 0)
        return err_code(e);
    return dir_each(dir, sweep_one, &sweep, e);
}
