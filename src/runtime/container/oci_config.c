#include "runtime/container/oci_config.h"

#include "base/text.h"

/* The agent sheds the first two when it has booted. All count only in the user namespace. */
static const char *const capabilities[] = {"CAP_SYS_ADMIN",
                                           "CAP_NET_ADMIN",
                                           "CAP_AUDIT_WRITE",
                                           "CAP_CHOWN",
                                           "CAP_DAC_OVERRIDE",
                                           "CAP_FOWNER",
                                           "CAP_FSETID",
                                           "CAP_KILL",
                                           "CAP_NET_BIND_SERVICE",
                                           "CAP_NET_RAW",
                                           "CAP_SETFCAP",
                                           "CAP_SETGID",
                                           "CAP_SETPCAP",
                                           "CAP_SETUID",
                                           "CAP_SYS_CHROOT",
                                           "CAP_SYS_PTRACE",
                                           NULL};

/* Files that tell of the host or of other tenants, though anyone may read them. */
static const char *const masked[] = {"/proc/acpi",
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

static const char *const read_only[] = {"/proc/sys", "/proc/sysrq-trigger", NULL};

static const struct mount_point {
    const char *destination, *type;
    const char *options[7];
} mounts[] = {
    {"/proc", "proc", {"nosuid", "noexec", "nodev"}},
    {"/dev", "tmpfs", {"nosuid", "mode=755", "size=1m", "nr_inodes=1024"}},
    {"/dev/pts", "devpts", {"nosuid", "noexec", "ptmxmode=0666", "mode=0620", "gid=5", "max=256"}},
    {"/sys", "sysfs", {"nosuid", "noexec", "nodev", "ro"}},

};

static json_t *text_list(const char *const *texts)
{
    json_t *list = json_array();
    for (; *texts; texts++)
        json_array_append_new(list, json_string(*texts));
    return list;
}

static json_t *mount_list(void)
{
    json_t *list = json_array();
    for (const struct mount_point *m = mounts; m < mounts + COUNT_OF(mounts); m++)
        json_array_append_new(list, json_pack("{ss ss ss so}", "destination", m->destination,
                                              "type", m->type, "source", m->type, "options",
                                              text_list(m->options)));
    return list;
}

/* Without no-new-privileges, because sudo has to work. */
static json_t *process(void)
{
    AUTO_JSON json_t *set = text_list(capabilities);
    return json_pack("{s[s] ss s{si si} sb s{sO sO sO}}", "args", BOOT_IMAGE_AGENT, "cwd", "/",
                     "user", "uid", 0, "gid", 0, "noNewPrivileges", false, "capabilities",
                     "bounding", set, "effective", set, "permitted", set);
}

static json_t *isolation(const struct supervisor *s, int user_namespace_fd)
{
    char user_namespace[48], cgroup[CGROUP_PATH_SIZE];
    /*
     * Since 1.1.11, runc takes any path that starts with /proc/PID for that process's own
     * namespace, and compares the mappings of the wrong one. The dot makes it open the path
     * instead.
     */
    TEXT_FORMAT(user_namespace, "/proc/./%d/fd/%d", getpid(), user_namespace_fd);
    json_t *namespaces = json_pack("[{ss ss}]", "type", "user", "path", user_namespace);
    static const char *const fresh[] = {"pid", "mount", "network", "ipc", "uts", "cgroup"};
    for (size_t i = 0; i < COUNT_OF(fresh); i++)
        json_array_append_new(namespaces, json_pack("{ss}", "type", fresh[i]));
    /* runc 1.1 wants the mappings even of a namespace that it only joins. */
    AUTO_JSON json_t *ids = json_pack("[{si sI si}]", "containerID", 0, "hostID",
                                      (json_int_t)s->slot.first_uid, "size", SLOT_UID_COUNT);
    return json_pack("{so sO sO ss so so s{ss ss}}", "namespaces", namespaces, "uidMappings", ids,
                     "gidMappings", ids, "cgroupsPath", cgroup_oci_path(&s->slot.cgroup, cgroup),
                     "maskedPaths", text_list(masked), "readonlyPaths", text_list(read_only),
                     "sysctl", "net.ipv4.ping_group_range", "0 65535",
                     "net.ipv4.ip_unprivileged_port_start", "0");
}

int oci_config_write(const struct supervisor *s, int user_namespace_fd, struct err *e)
{
    AUTO_JSON json_t *config =
        json_pack("{ss s{ss sb} so so so}", "ociVersion", "1.0.2", "root", "path", BOOT_IMAGE_DIR,
                  "readonly", true, "process", process(), "mounts", mount_list(), "linux",
                  isolation(s, user_namespace_fd));
    if (!config)
        return err_no_memory(e);
    if (json_dump_file(config, "config.json", JSON_COMPACT) < 0)
        return err_sys(e, "writing the container's configuration");
    return 0;
}
