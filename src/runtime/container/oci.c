/* oci.c: starts a container through crun or runc, for an operator who asks for that. */
#include <string.h>
#include <sys/mount.h>

#include "base/text.h"
#include "runtime/container/isolation.h"
#include "runtime/container/starters.h"
#include "runtime/launcher/kernel_file.h"

static json_t *text_list(const char *const *texts)
{
    json_t *list = json_array();
    for (; *texts; texts++)
        json_array_append_new(list, json_string(*texts));
    return list;
}

static json_t *options_of(const struct mount_point *m)
{
    static const struct {
        unsigned long flag;
        const char *word;
    } words[] = {
        {MS_NOSUID, "nosuid"}, {MS_NOEXEC, "noexec"}, {MS_NODEV, "nodev"}, {MS_RDONLY, "ro"}};
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (m->flags & words[i].flag)
            json_array_append_new(list, json_string(words[i].word));
    }
    for (const char *at = m->options; *at; at += *at == ',') {
        size_t length = strcspn(at, ",");
        json_array_append_new(list, json_stringn(at, length));
        at += length;
    }
    return list;
}

static json_t *mount_list(void)
{
    json_t *list = json_array();
    for (const struct mount_point *m = container_mounts; m->destination; m++)
        json_array_append_new(list,
                              json_pack("{ss ss ss so}", "destination", m->destination, "type",
                                        m->type, "source", m->type, "options", options_of(m)));
    return list;
}

/* The process runs without no-new-privileges, because sudo has to work. */
static json_t *process(void)
{
    AUTO_JSON json_t *set = json_array();
    for (const struct capability *kept = container_capabilities; kept->name; kept++)
        json_array_append_new(set, json_string(kept->name));
    return json_pack("{s[s] ss s{si si} sb s{sO sO sO}}", "args", BOOT_IMAGE_AGENT, "cwd", "/",
                     "user", "uid", 0, "gid", 0, "noNewPrivileges", false, "capabilities",
                     "bounding", set, "effective", set, "permitted", set);
}

static json_t *isolation(const struct supervisor *s, int user_namespace)
{
    char user_path[48], cgroup[CGROUP_PATH_SIZE];
    /*
     * Since 1.1.11, runc takes any path that starts with /proc/PID for that process's own
     * namespace, and compares the mappings of the wrong one. The dot makes it open the path
     * instead.
     */
    TEXT_FORMAT(user_path, "/proc/./%d/fd/%d", getpid(), user_namespace);
    json_t *namespaces = json_pack("[{ss ss}]", "type", "user", "path", user_path);
    static const char *const fresh[] = {"pid", "mount", "network", "ipc", "uts", "cgroup"};
    for (size_t i = 0; i < COUNT_OF(fresh); i++)
        json_array_append_new(namespaces, json_pack("{ss}", "type", fresh[i]));
    /* runc 1.1 wants the mappings even of a namespace that it only joins. */
    AUTO_JSON json_t *ids = json_pack("[{si sI si}]", "containerID", 0, "hostID",
                                      (json_int_t)s->slot.first_uid, "size", SLOT_UID_COUNT);
    json_t *sysctls = json_object();
    for (const struct sysctl *sysctl = container_sysctls; sysctl->name; sysctl++)
        json_object_set_new(sysctls, sysctl->name, json_string(sysctl->value));
    return json_pack("{so sO sO ss so so so}", "namespaces", namespaces, "uidMappings", ids,
                     "gidMappings", ids, "cgroupsPath", cgroup_oci_path(&s->slot.cgroup, cgroup),
                     "maskedPaths", text_list(container_masked_paths), "readonlyPaths",
                     text_list(container_read_only_paths), "sysctl", sysctls);
}

static int write_config(const struct supervisor *s, int user_namespace, struct err *e)
{
    AUTO_JSON json_t *config = json_pack(
        "{ss s{ss sb} so so so}", "ociVersion", "1.0.2", "root", "path", BOOT_IMAGE_DIR, "readonly",
        true, "process", process(), "mounts", mount_list(), "linux", isolation(s, user_namespace));
    if (!config)
        return err_no_memory(e);
    if (json_dump_file(config, "config.json", JSON_COMPACT) < 0)
        return err_sys(e, "writing the container's configuration");
    return 0;
}

/*
 * The runtime exits once the agent runs, which makes the agent our child. crun is started inside
 * the cgroup and told to leave cgroups alone, which is quicker. runc has no such switch, and
 * joins the cgroup that its configuration names.
 */
pid_t oci_start(const char *program, const struct supervisor *s, int user_namespace, int channel,
                struct err *e)
{
    bool crun = text_ends_with(program, "/crun");
    const char *const argv[] = {program,
                                crun ? "--cgroup-manager=disabled" : "--rootless=false",
                                "--root=" SUPERVISOR_DIR "/state",
                                "run",
                                "--detach",
                                "--no-new-keyring",
                                "--preserve-fds=1",
                                "--pid-file=" SUPERVISOR_DIR "/pid",
                                "sandbox",
                                NULL};
    const int fds[] = {STDIN_FILENO, s->console, s->console, [BOOT_CHANNEL_FD] = channel};
    struct child_spec spec = {.argv = argv,
                              .fds = fds,
                              .fd_count = COUNT_OF(fds),
                              .cgroup = crun ? &s->slot.cgroup : NULL};
    AUTO(process_end) struct process runtime = {0};
    if (write_config(s, user_namespace, e) < 0 || child_start(&spec, &runtime, e) < 0)
        return err_code(e);
    int status = process_wait(&runtime, clock_steady_ms() + CONTAINER_START_TIMEOUT_MS, e);
    if (status != 0)
        return status < 0 ? status : err_set(e, -EIO, "%s exited with %d", argv[0], status);
    pid_t pid = (pid_t)kernel_file_number(".", "pid", "", 0);
    return pid > 0 ? pid : err_set(e, -EIO, "%s named no process", argv[0]);
}
