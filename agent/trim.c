#include "agent/trim.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/filesystem.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/units.h"

#define DISK_COUNT (1 + BOOT_MAX_DRIVES)

struct writable_disk {
    char path[sizeof((struct boot_drive){0}.path)]; /* empty if there is none at this index */
    int64_t waste_when_trimmed;
};

/* Each flush runs in a child of its own, so this is in memory that they share. */
static struct writable_disk *disks;

static int open_root(const struct writable_disk *disk)
{
    return open(disk->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static uint64_t bytes_written_since_mount(unsigned index)
{
    struct err ignored;
    char path[64];
    AUTO_BUF struct buf text = {0};
    TEXT_FORMAT(path, "/sys/fs/ext4/vd%c/session_write_kbytes", 'a' + index);
    if (file_read(AT_FDCWD, path, 4 * KIB, &text, &ignored) < 0)
        return 0;
    return strtoull(buf_text(&text), NULL, 10) * KIB;
}

static void watch(unsigned index, const char *path)
{
    TEXT_COPY(disks[index].path, path);
    AUTO_FD int root = open_root(&disks[index]);
    disks[index].waste_when_trimmed = filesystem_waste(root, 0);
}

int trim_set_up(const struct boot_config *boot, struct err *e)
{
    void *shared = mmap(NULL, DISK_COUNT * sizeof *disks, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return err_sys(e, "making room to count deletions");
    disks = shared;
    watch(0, "/");
    for (unsigned i = 1; i < boot->disk_count && i < DISK_COUNT; i++) {
        if (!boot->drives[i - 1].read_only)
            watch(i, boot->drives[i - 1].path);
    }
    return 0;
}

static void trim_if_wasteful(unsigned index)
{
    struct writable_disk *disk = &disks[index];
    AUTO_FD int root = open_root(disk);
    int64_t waste = filesystem_waste(root, bytes_written_since_mount(index));
    if (filesystem_trim_is_due(waste, disk->waste_when_trimmed) && filesystem_trim(root))
        disk->waste_when_trimmed = waste;
}

void trim_disks(void)
{
    for (unsigned i = 0; disks && i < DISK_COUNT; i++) {
        if (*disks[i].path)
            trim_if_wasteful(i);
    }
}
