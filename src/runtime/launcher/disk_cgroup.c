#include "runtime/launcher/disk_cgroup.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/launcher/kernel_file.h"

/* A server's own memory is at most its block cache and buffers, and its maps of written blocks. */
#define SERVER_BYTES(disk_size) (384 * MIB + (disk_size) / 256)

int disk_cgroup_limit(const struct cgroup *cgroup, const struct machine_shape *shape, struct err *e)
{
    uint64_t bytes = shape->memory_mb * MIB / 2;
    for (size_t i = 0; i < shape_disk_count(shape); i++)
        bytes += SERVER_BYTES(shape->disk_sizes[i]);
    if (cgroup_limit_cache(cgroup, bytes, e) < 0)
        return err_code(e);
    return disk_cgroup_boost(cgroup, shape, false, e);
}

int disk_cgroup_boost(const struct cgroup *cgroup, const struct machine_shape *shape, bool boost,
                      struct err *e)
{
    return cgroup_limit_cpus(cgroup, boost ? CGROUP_NO_LIMIT : shape->vcpus, e);
}

int disk_cgroup_lift(const struct cgroup *cgroup, struct err *e)
{
    if (cgroup_limit_cache(cgroup, CGROUP_NO_LIMIT, e) < 0)
        return err_code(e);
    return cgroup_limit_cpus(cgroup, CGROUP_NO_LIMIT, e);
}

static int note_directory_in_memory(void *found, int dir_fd, const char *name, struct err *e)
{
    AUTO_FD int directory = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *(bool *)found |= directory >= 0 && kernel_file_is_in_memory(directory);
    return 0;
}

/* A server holds its overlays' and its store's directories open, and can write nowhere else. */
static bool writes_to_memory(const char *process)
{
    struct err ignored;
    char path[48];
    bool found = false;
    TEXT_FORMAT(path, "%s/fd", process);
    AUTO_FD int fds = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fds >= 0)
        dir_each(fds, note_directory_in_memory, &found, &ignored);
    return found;
}

int disk_cgroup_adopt(const struct launcher *launcher, const struct cgroup *cgroup, int pidfd,
                      struct err *e)
{
    char process[32];
    pid_t pid = kernel_file_pid_of(pidfd);
    TEXT_FORMAT(process, "/proc/%d", pid);
    bool is_daemons_child =
        pid > 0 && (pid_t)kernel_file_number(process, "status", "\nPPid:", 0) == launcher->daemon &&
        kernel_file_number(process, "status", "\nUid:", 0) == launcher->setup.daemon_uid;
    bool in_memory = is_daemons_child && writes_to_memory(process);
    /* If the process is still alive now, then the pid was its own during the checks above. */
    if (io_wait(pidfd, POLLIN, 0) == 0)
        return 0;
    if (!is_daemons_child)
        return err_set(e, -EPERM, "process %d is not a child of the daemon", pid);

    /* Pages of a tmpfs cannot be dropped, so a limit would refuse writes that the quotas allow. */
    int result = in_memory ? cgroup_limit_cache(cgroup, CGROUP_NO_LIMIT, e) : 0;
    if (result == 0)
        result = cgroup_add_process(cgroup, pid, e);
    /* The server or its machine may have ended meanwhile. */
    return result == -ESRCH || result == -ENOENT || result == -ENODEV ? 0 : result;
}
