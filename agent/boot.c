#include "agent/boot.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "agent/bare_disk.h"
#include "agent/boot_network.h"
#include "agent/boot_steps.h"
#include "agent/hold.h"
#include "agent/modprobe.h"
#include "agent/reclaim.h"
#include "agent/size_view.h"
#include "agent/tree.h"
#include "agent/trim.h"
#include "agent/vm_channel.h"
#include "base/io.h"
#include "base/message.h"
#include "base/scope.h"
#include "base/text.h"

/* These filesystems must leave room for the agent, since killing a process frees none of them. */
static int mount_memory_filesystems(const struct boot_config *boot, struct err *e)
{
    char shared[64], run[64];
    TEXT_FORMAT(shared, "mode=1777,size=%um,nr_inodes=%u", boot->memory_mb / 2,
                boot->memory_mb * 16);
    TEXT_FORMAT(run, "mode=755,size=%um,nr_inodes=%u", boot->memory_mb / 8, boot->memory_mb * 16);
    if (boot_mount("tmpfs", "/dev/shm", MS_NODEV, shared, e) < 0 ||
        boot_mount("tmpfs", "/run", MS_NODEV, run, e) < 0)
        return err_code(e);
    return mkdir(BOOT_OWN_DIR, 0755) < 0 ? err_sys(e, "making " BOOT_OWN_DIR) : 0;
}

/* `mounts` holds a container's disks, and is NULL in a VM. */
static int attach_disks(const struct boot_config *boot, const int *mounts, struct err *e)
{
    unsigned long flags = boot->reader ? MS_NOEXEC | MS_NOSUID : 0;
    if (boot_attach(0, mounts, "/disk0", flags, e) < 0)
        return err_code(e);
    return boot->reader && boot->disk_count > 1 ? boot_attach(1, mounts, "/disk1", flags, e) : 0;
}

/* The image's /run comes last, so that it cannot take the room for the agent's own files. */
static int enter_disk(const struct boot_config *boot, bool is_vm, struct err *e)
{
    AUTO_FD int image_run = tree_open_directory(AT_FDCWD, "/disk0/run");
    if (boot->build_step)
        bare_disk_keep("/disk0");
    if ((is_vm && modprobe_set_up(e) < 0) || boot_switch_root(is_vm, !boot->build_step, e) < 0 ||
        (!is_vm && size_view_open(boot, e) < 0) || boot_take_identity(boot, e) < 0)
        return err_code(e);
    if (boot->build_step)
        return 0;
    boot_fill_run(image_run);
    mkdir("/run/lock", 0);
    chmod("/run/lock", 01777);
    return 0;
}

static int apply_config(struct boot_config *boot, const int *mounts, struct err *e)
{
    boot->hostname[sizeof boot->hostname - 1] = '\0';
    if (mount_memory_filesystems(boot, e) < 0 || attach_disks(boot, mounts, e) < 0)
        return err_code(e);
    if (boot->reader)
        return 0;
    if (enter_disk(boot, !mounts, e) < 0 || boot_mount_drives(boot, mounts, e) < 0)
        return err_code(e);
    return mounts ? 0 : trim_set_up(boot, e);
}

/*
 * Language runtimes size their heaps and thread pools by what they read here. Under cgroup v1 we
 * can mount only what the host has, so we try each way in which hosts group the controllers.
 */
static int show_limits(struct err *e)
{
    static const char *const v1[][2] = {
        {"/sys/fs/cgroup/cpu", "cpu"},         {"/sys/fs/cgroup/cpu", "cpu,cpuacct"},
        {"/sys/fs/cgroup/cpuacct", "cpuacct"}, {"/sys/fs/cgroup/cpuacct", "cpu,cpuacct"},
        {"/sys/fs/cgroup/cpuset", "cpuset"},   {"/sys/fs/cgroup/pids", "pids"}};
    const unsigned long flags = MS_RDONLY | MS_NODEV | MS_NOEXEC;
    if (boot_mount("tmpfs", "/sys/fs/cgroup", MS_NODEV, "mode=755,size=4k,nr_inodes=8", e) < 0)
        return err_code(e);
    if (boot_mount("cgroup", "/sys/fs/cgroup/memory", flags, "memory", e) < 0)
        return boot_mount("cgroup2", "/sys/fs/cgroup", flags, NULL, e);
    for (size_t i = 0; i < COUNT_OF(v1); i++)
        boot_mount("cgroup", v1[i][0], flags, v1[i][1], e);
    return 0;
}

static int boot_container(struct err *e)
{
    if (show_limits(e) < 0)
        return err_code(e);
    struct boot_config boot;
    AUTO(message_fds_close) struct message_fds fds = {0};
    ssize_t length = message_receive(BOOT_CHANNEL_FD, &boot, sizeof boot, &fds, e);
    if (length != sizeof boot || fds.count != 1 + boot.disk_count)
        return err_set(e, -EPROTO, "the host sent no boot configuration");
    if (boot_network_links(e) < 0 || apply_config(&boot, &fds.fd[1], e) < 0 ||
        boot_confine(fds.fd[0], e) < 0)
        return err_code(e);
    return BOOT_CHANNEL_FD;
}

static struct boot_config vm_config;

/*
 * The host saves a booted VM here, when it has no disk and no identity yet. Each copy of one whose
 * connection ends with that gets a new connection.
 */
static int await_config(struct err *e)
{
    for (;;) {
        AUTO_FD int channel = vm_channel_take(e);
        if (channel < 0 ||
            (io_write(channel, "", 1) == 0 && io_read(channel, &vm_config, sizeof vm_config) == 0))
            return fd_take(&channel);
    }
}

static int boot_vm(struct err *e)
{
    if (boot_vm_begin(e) < 0 || boot_network_links(e) < 0 || hold_set_up(e) < 0)
        return err_code(e);
    reclaim_set_up();
    AUTO_FD int channel = await_config(e);
    if (channel < 0 || boot_vm_wake(&vm_config, e) < 0 || apply_config(&vm_config, NULL, e) < 0)
        return err_code(e);
    return fd_take(&channel);
}

void boot_again(const struct boot_config *now)
{
    struct err e;
    TEXT_COPY(vm_config.hostname, now->hostname);
    if (boot_vm_wake(now, &e) < 0 || boot_renew_identity(&vm_config, &e) < 0)
        boot_warn("%s", e.text);
}

int boot(struct err *e)
{
    if (getpid() != 1)
        return err_set(e, -EPERM, "the agent runs only as process 1 of a sandbox");
    umask(022);
    bool has_channel = fcntl(BOOT_CHANNEL_FD, F_SETFD, FD_CLOEXEC) == 0;
    return has_channel ? boot_container(e) : boot_vm(e);
}
