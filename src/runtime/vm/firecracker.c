/*
 * firecracker.c: the launcher's half of the Firecracker driver. It starts a jailed Firecracker that
 * has its files and no machine yet, and the daemon describes that through the API.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/units.h"
#include "runtime/launcher/child.h"
#include "runtime/launcher/disk_file.h"
#include "runtime/vm/firecracker_program.h"
#include "runtime/vm/guest_kernel.h"
#include "runtime/vm/jail.h"

/* This is for Firecracker itself, its state, the guest's page tables and the network's helpers. */
#define OVERHEAD_BYTES(memory_bytes) (256 * MIB + (memory_bytes) / 128)
#define MAX_SERVICE_THREADS 64

/* The launcher sets these once, and each supervisor inherits them. */
static char program[PATH_MAX];
static int kernel_fd, initramfs_fd;

/*
 * Holes in the dump say which pages were not written, so it must have no huge pages. The two files
 * are root's, and the mount has no room for any but them and the sockets.
 */
static int make_directory(const struct machine_shape *shape, struct err *e)
{
    static const char *const files[] = {FIRECRACKER_STATE, FIRECRACKER_DUMP};
    char size[24];
    TEXT_FORMAT(size, "%" PRIu64, shape->memory_mb * MIB + MACHINE_MAX_DEVICE_STATE);
    const char *const options[] = {"mode", "777",  "size",  size, "nr_inodes",
                                   "5",    "huge", "never", NULL};
    AUTO_FD int dir = mount_detached("tmpfs", options,
                                     MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, e);
    for (size_t i = 0; dir >= 0 && i < COUNT_OF(files); i++) {
        if (mknodat(dir, files[i], S_IFREG, 0) < 0 || fchmodat(dir, files[i], 0666, 0) < 0)
            return err_sys(e, "making Firecracker's %s", files[i]);
    }
    return fd_take(&dir);
}

static int open_disk(const struct supervisor *s, size_t index, struct err *e)
{
    if (!s->shape.blank)
        return disk_file_open(s->disk_mounts[index], e);
    AUTO_FD int zeros = memfd_create("blank", MFD_CLOEXEC);
    if (zeros < 0 || ftruncate(zeros, (off_t)s->shape.disk_sizes[index]) < 0)
        return err_sys(e, "making a blank disk");
    return fd_take(&zeros);
}

static int run(struct supervisor *s, enum start_mode mode, const int fds[static JAIL_FD_COUNT],
               struct err *e)
{
    static const char *const argv[] = {
        JAIL_PROGRAM, "--api-sock", (FIRECRACKER_DIR "/" FIRECRACKER_API),
        "--level",    "Error",      NULL};
    struct jail jail = {.supervisor = s, .supervisor_pid = getpid(), .mode = mode};
    struct child_spec spec = {.argv = argv,
                              .fds = fds,
                              .fd_count = JAIL_FD_COUNT,
                              .cgroup = &s->slot.cgroup,
                              .confine = firecracker_jail_enter,
                              .context = &jail};
    return child_start_vmm(s, &spec, e);
}

static int start(struct supervisor *s, const struct supervisor_request *request,
                 const struct message_fds *given, struct message_fds *out, struct err *e)
{
    enum start_mode mode = request->start_mode;
    AUTO(message_fds_close) struct message_fds disks = {0};
    if (child_check_start_mode(s, request, given, e) < 0 ||
        (out->fd[out->count++] = make_directory(&s->shape, e)) < 0)
        return err_code(e);
    for (size_t i = 0; i < shape_disk_count(&s->shape); i++) {
        if ((disks.fd[disks.count++] = open_disk(s, i, e)) < 0)
            return err_code(e);
    }
    AUTO_FD int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0)
        return err_sys(e, "opening /dev/null");
    AUTO_FD int original = firecracker_open_program(program, e);
    if (original < 0)
        return original;
    bool boots = mode < START_RESUMED;
    int fds[JAIL_FD_COUNT] = {[STDIN_FILENO] = nothing,
                              [STDOUT_FILENO] = s->console,
                              [STDERR_FILENO] = s->console,
                              [FIRECRACKER_FD_KERNEL] = boots ? kernel_fd : -1,
                              [FIRECRACKER_FD_INITRAMFS] = boots ? initramfs_fd : -1,
                              [FIRECRACKER_FD_MEMORY] = boots ? -1 : given->fd[0],
                              [JAIL_FD_PROGRAM] = original,
                              [JAIL_FD_DIR] = out->fd[0],
                              [JAIL_FD_NETWORK] = s->network ? network_namespace(s->network) : -1};
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++)
        fds[FIRECRACKER_FD_DISKS + i] = i < disks.count ? disks.fd[i] : -1;
    return run(s, mode, fds, e);
}

static int prepare(struct supervisor *s, struct err *e)
{
    return s->network ? network_offer_tap(s->network, s->slot.first_uid, e) : 0;
}

/* A dump may be as large as the memory. On tmpfs a saved VM's file is charged too, as in qemu.c. */
static struct cgroup_limits limits(const struct supervisor *s)
{
    const struct machine_shape *shape = &s->shape;
    uint64_t memory = shape->memory_mb * MIB, copies = s->launcher->data_in_memory ? 3 : 2;
    return (struct cgroup_limits){.memory_bytes = copies * memory + OVERHEAD_BYTES(memory),
                                  .cpus = shape->vcpus,
                                  .processes =
                                      shape->vcpus + MAX_SERVICE_THREADS + PROXY_MAX_CONNECTIONS};
}

static int set_up(const struct launcher *launcher, int *programs, struct err *e)
{
    kernel_fd = fd_take(&programs[0]);
    initramfs_fd = fd_take(&programs[1]);
    return firecracker_check_root(e) < 0 ? err_code(e) : firecracker_find(program, e);
}

const struct launcher_driver firecracker_launcher_driver = {
    .vmm = "Firecracker",
    .saves_machines = true,
    .program_count = GUEST_KERNEL_ELF_FILES,
    .set_up = set_up,
    .prepare = prepare,
    .limits = limits,
    .start = start,
};
