#include "runtime/launcher/lease.h"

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

#define LEASE_DIR RUN_DIR "/leases"
#define LEASE_VERSION 1
/* Neither useradd nor systemd hands out ids between here and 0x7ffe0000. The first range is the
 * helpers'. */
#define FIRST_UID 0x70000000u
#define SLOT_COUNT 4093u
#define GUEST_EXIT_TIMEOUT_MS (20 * SECOND_MS)
#define DISK_SERVER_EXIT_TIMEOUT_MS (2 * MINUTE_MS)

struct note {
    uint32_t version;
    char owner[OWNER_SIZE];
    char boot_id[40]; /* where /run is on a disk, a lease can outlive the kernel that it is about */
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

static const char *slot_path(char out[static 64], uint32_t slot)
{
    text_format(out, 64, LEASE_DIR "/%u", slot);
    return out;
}

static void settle_in(struct lease *lease, uint32_t slot, const char *owner,
                      const struct cgroup_homes *homes)
{
    lease->slot = slot;
    lease->first_uid = FIRST_UID + (slot + 1) * LEASE_UID_COUNT;
    lease->helper_uid = FIRST_UID + slot;
    lease->cgroup.homes = homes;
    TEXT_FORMAT(lease->cgroup.name, "firsthand-%s-%u", owner, slot);
    lease->disk_cgroup.homes = homes;
    TEXT_FORMAT(lease->disk_cgroup.name, "%s-disk", lease->cgroup.name);
}

struct cgroup lease_disk_cgroup(const struct launcher *launcher, uint32_t slot)
{
    struct lease lease;
    settle_in(&lease, slot, launcher->owner, &launcher->cgroups);
    return lease.disk_cgroup;
}

int lease_take(const struct launcher *launcher, struct lease *out, struct err *e)
{
    struct note note = {.version = LEASE_VERSION, .homes = launcher->cgroups};
    TEXT_COPY(note.owner, launcher->owner);
    if (read_boot_id(note.boot_id, e) < 0)
        return err_code(e);
    /* It gets its name only when it is written and locked, so a sweep never sees it half made. */
    AUTO_FD int fd = open(LEASE_DIR, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || io_write(fd, &note, sizeof note) < 0)
        return err_sys(e, "writing a lease in " LEASE_DIR);
    uint32_t start;
    random_fill(&start, sizeof start);
    for (uint32_t i = 0; i < SLOT_COUNT; i++) {
        char path[64];
        uint32_t slot = (start % SLOT_COUNT + i) % SLOT_COUNT;
        if (linkat(fd, "", AT_FDCWD, slot_path(path, slot), AT_EMPTY_PATH) == 0) {
            out->fd = fd_take(&fd);
            settle_in(out, slot, launcher->owner, &launcher->cgroups);
            return 0;
        }
        if (errno != EEXIST)
            return err_sys(e, "taking the lease %s", path);
    }
    return err_set(e, -EUSERS, "all %u uid ranges of this host are in use", SLOT_COUNT);
}

int lease_note_loop(const struct lease *lease, struct loop_id loop, struct err *e)
{
    if (io_write_at(lease->fd, &loop, sizeof loop, offsetof(struct note, loop)) < 0)
        return err_sys(e, "noting a loop device in a lease");
    return 0;
}

int lease_clear_guest(const struct lease *lease, struct err *e)
{
    return cgroup_remove(&lease->cgroup, GUEST_EXIT_TIMEOUT_MS, e);
}

int lease_release(struct lease *lease, struct err *e)
{
    char path[64];
    AUTO_FD int fd = fd_take(&lease->fd);
    if (fd < 0)
        return 0;
    if (cgroup_remove(&lease->disk_cgroup, DISK_SERVER_EXIT_TIMEOUT_MS, e) < 0)
        return err_code(e);
    return unlink(slot_path(path, lease->slot)) < 0 ? err_sys(e, "removing %s", path) : 0;
}

struct sweep {
    const char *owner;
    enum sweep_depth depth;
    char boot_id[40];
};

static int sweep_one(void *context, int dir_fd, const char *name, struct err *e)
{
    const struct sweep *sweep = context;
    struct note note;
    struct stat status;
    uint64_t slot;
    AUTO_FD int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || !text_to_u64(name, &slot) || io_read(fd, &note, sizeof note) < 0 ||
        note.version != LEASE_VERSION || !text_equal(note.owner, sweep->owner))
        return 0;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0 || status.st_nlink == 0)
        return 0;
    /* The keeper's processes were killed with it. Those on a frozen filesystem go once it thaws. */
    if (text_equal(note.boot_id, sweep->boot_id))
        volume_thaw_abandoned(note.loop);
    struct lease lease = {.fd = fd_take(&fd)};
    settle_in(&lease, (uint32_t)slot, sweep->owner, &note.homes);
    struct err gone;
    disk_cgroup_lift(&lease.disk_cgroup, &gone);
    if (lease_clear_guest(&lease, e) < 0 ||
        (sweep->depth == SWEEP_ALL && lease_release(&lease, e) < 0))
        log_warning("clearing up after a machine: %s", e->text);
    fd_drop(&lease.fd);
    return 0;
}

int lease_sweep(const struct launcher *launcher, enum sweep_depth depth, struct err *e)
{
    struct sweep sweep = {.owner = launcher->owner, .depth = depth};
    if (mkdir(LEASE_DIR, 0700) < 0 && errno != EEXIST)
        return err_sys(e, "making " LEASE_DIR);
    AUTO_FD int dir = open(LEASE_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return err_sys(e, "opening " LEASE_DIR);
    if (read_boot_id(sweep.boot_id, e) < 0)
        return err_code(e);
    return dir_each(dir, sweep_one, &sweep, e);
}
