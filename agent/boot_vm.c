/* boot_vm.c: what an OCI runtime does for a container, and a VM's process 1 must do for itself. */
#include <fcntl.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <time.h>

#include "agent/boot_steps.h"
#include "agent/vm_channel.h"
#include "base/scope.h"
#include "base/text.h"

static int mount_kernel_filesystems(struct err *e)
{
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"}};
    if (boot_mount("proc", "/proc", MS_NODEV | MS_NOEXEC, NULL, e) < 0 ||
        boot_mount("sysfs", "/sys", MS_NODEV | MS_NOEXEC, NULL, e) < 0 ||
        boot_mount("cgroup2", "/sys/fs/cgroup", MS_NODEV | MS_NOEXEC, NULL, e) < 0 ||
        boot_mount("devtmpfs", "/dev", 0, NULL, e) < 0 ||
        mount(NULL, "/dev", NULL, MS_REMOUNT | MS_NOSUID, "size=1m,nr_inodes=1024") < 0 ||
        boot_mount("devpts", "/dev/pts", MS_NOEXEC, "ptmxmode=0666,mode=0620,gid=5", e) < 0)
        return err_sys(e, "mounting the kernel's filesystems");
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        if (symlink(links[i][0], links[i][1]) < 0)
            return err_sys(e, "making %s", links[i][1]);
    }
    return 0;
}

static int load_modules(struct err *e)
{
    for (unsigned i = 0;; i++) {
        char path[32];
        TEXT_FORMAT(path, "/" BOOT_MODULES "/%u", i);
        AUTO_FD int module = open(path, O_RDONLY | O_CLOEXEC);
        if (module < 0)
            return 0;
        if (syscall(SYS_finit_module, module, "", 0) < 0)
            return err_sys(e, "loading kernel module %u", i);
        unlink(path);
    }
}

static int open_standard_streams(struct err *e)
{
    AUTO_FD int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0)
        return err_sys(e, "opening /dev/null");
    /* The kernel's log reaches the console whenever that has appeared. */
    AUTO_FD int log = open("/dev/kmsg", O_WRONLY | O_CLOEXEC);
    return log < 0 || dup2(log, STDERR_FILENO) < 0 ? err_sys(e, "opening /dev/kmsg") : 0;
}

int boot_vm_begin(struct err *e)
{
    /* Descriptors 0 to 2 are reserved here, since a kernel with no console opens none. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/", O_RDONLY) < 0)
            return err_sys(e, "opening the root directory");
    }
    if (mount_kernel_filesystems(e) < 0 || open_standard_streams(e) < 0 || load_modules(e) < 0 ||
        boot_write("/proc/sys/net/ipv4/ping_group_range", "0 65535", e) < 0 ||
        boot_write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0", e) < 0)
        return err_code(e);
    return vm_channel_set_up(e);
}

int boot_vm_wake(const struct boot_config *boot, struct err *e)
{
    struct {
        int bits, length;
        uint8_t bytes[sizeof boot->entropy];
    } seed = {.bits = 8 * sizeof seed.bytes, .length = sizeof seed.bytes};
    memcpy(seed.bytes, boot->entropy, sizeof seed.bytes);
    AUTO_FD int generator = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (generator < 0 || ioctl(generator, RNDADDENTROPY, &seed) < 0 ||
        ioctl(generator, RNDRESEEDCRNG, 0) < 0)
        return err_sys(e, "reseeding the random generator");
    struct timespec now = {.tv_sec = boot->wall_ms / 1000,
                           .tv_nsec = boot->wall_ms % 1000 * 1000000};
    return clock_settime(CLOCK_REALTIME, &now) < 0 ? err_sys(e, "setting the clock") : 0;
}
