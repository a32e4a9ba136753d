#include "runtime/launcher/vmm_memory.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_MAPS_BYTES (16 * MIB)

static int find_mapping(int process, uint64_t size, uint64_t *address, struct err *e)
{
    AUTO_BUF struct buf maps = {0};
    unsigned found = 0;
    if (file_read(process, "maps", MAX_MAPS_BYTES, &maps, e) < 0)
        return err_code(e);
    for (char *rest = maps.bytes, *line; (line = strsep(&rest, "\n")) && *line;) {
        uint64_t start = strtoull(line, &line, 16),
                 end = strtoull(line + (*line == '-'), &line, 16);
        if (end - start == size && text_after(line, " rw-p ")) {
            *address = start;
            found++;
        }
    }
    return found == 1 ? 0 : err_set(e, -EIO, "the VMM has %u mappings of its guest's size", found);
}

/*
 * If its opener has CAP_SYS_ADMIN, a page map also shows where in the host's memory each page is.
 */
static int open_page_map(int process)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3], fewer[COUNT_OF(held)];
    if (syscall(SYS_capget, &header, held) < 0)
        return -1;
    memcpy(fewer, held, sizeof fewer);
    fewer[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
    if (syscall(SYS_capset, &header, fewer) < 0)
        return -1;
    AUTO_FD int fd = openat(process, "pagemap", O_RDONLY | O_CLOEXEC);
    return syscall(SYS_capset, &header, held) < 0 ? -1 : fd_take(&fd);
}

int vmm_memory_open(pid_t vmm, uint64_t size, uint64_t *address, struct message_fds *fds,
                    struct err *e)
{
    char path[32];
    TEXT_FORMAT(path, "/proc/%d", vmm);
    AUTO_FD int process = open(path, O_PATH | O_CLOEXEC);
    AUTO_FD int page_map = process < 0 ? -1 : open_page_map(process);
    AUTO_FD int pages = page_map < 0 ? -1 : openat(process, "mem", O_RDONLY | O_CLOEXEC);
    if (pages < 0)
        return err_sys(e, "opening the VMM's memory");
    if (find_mapping(process, size, address, e) < 0)
        return err_code(e);
    fds->fd[fds->count++] = fd_take(&page_map);
    fds->fd[fds->count++] = fd_take(&pages);
    return 0;
}
