#include "runtime/container/isolation.h"

#include <linux/capability.h>
#include <stddef.h>
#include <sys/mount.h>

#define KEEP(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
#define INERT (MS_NOSUID | MS_NOEXEC | MS_NODEV)

/* The agent drops the first two once it has booted. All apply only in the user namespace. */
const struct capability container_capabilities[] = {KEEP(CAP_SYS_ADMIN),
                                                    KEEP(CAP_NET_ADMIN),
                                                    KEEP(CAP_AUDIT_WRITE),
                                                    KEEP(CAP_CHOWN),
                                                    KEEP(CAP_DAC_OVERRIDE),
                                                    KEEP(CAP_FOWNER),
                                                    KEEP(CAP_FSETID),
                                                    KEEP(CAP_KILL),
                                                    KEEP(CAP_NET_BIND_SERVICE),
                                                    KEEP(CAP_NET_RAW),
                                                    KEEP(CAP_SETFCAP),
                                                    KEEP(CAP_SETGID),
                                                    KEEP(CAP_SETPCAP),
                                                    KEEP(CAP_SETUID),
                                                    KEEP(CAP_SYS_CHROOT),
                                                    KEEP(CAP_SYS_PTRACE),
                                                    {0}};

const struct mount_point container_mounts[] = {
    {"/proc", "proc", INERT, ""},
    {"/dev", "tmpfs", MS_NOSUID, "mode=755,size=1m,nr_inodes=1024"},
    {"/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0620,gid=5,max=256"},
    {"/sys", "sysfs", INERT | MS_RDONLY, ""},
    {0},
};

const struct sysctl container_sysctls[] = {
    {"net.ipv4.ping_group_range", "0 65535"},
    {"net.ipv4.ip_unprivileged_port_start", "0"},
    {0},
};

/* These files reveal the host or other tenants, though anyone may read them. */
const char *const container_masked_paths[] = {"/proc/acpi",
                                              "/proc/cmdline",
                                              "/proc/diskstats",
                                              "/proc/interrupts",
                                              "/proc/kcore",
                                              "/proc/key-users",
                                              "/proc/keys",
                                              "/proc/partitions",
                                              "/proc/sched_debug",
                                              "/proc/scsi",
                                              "/proc/timer_list",
                                              "/proc/fs",
                                              "/sys/devices/virtual/block",
                                              "/sys/devices/virtual/powercap",
                                              "/sys/firmware",
                                              "/sys/fs/ext4",
                                              NULL};

const char *const container_read_only_paths[] = {"/proc/sys", "/proc/sysrq-trigger", NULL};
