#include "sandbox/boot.h"

#include <string.h>

#include "base/text.h"
#include "project/projects.h"
#include "project/tenant.h"
#include "sandbox/machine_disks.h"
#include "sandbox/process_restore.h"
#include "sandbox/session_drives.h"
#include "sandbox/session_network.h"

_Static_assert(SESSION_MAX_DISKS <= MACHINE_MAX_DISKS, "a machine takes every disk of a session");
_Static_assert(MOUNT_PATH_SIZE <= sizeof((struct boot_drive *)NULL)->path, "and every path");

/* A session's disks, by role, and what lies beneath each. */
struct boot_disks {
    size_t count;
    struct source parents[SESSION_MAX_DISKS];
    struct working_disk_spec wanted[SESSION_MAX_DISKS];
};

static void boot_disks_close(struct boot_disks *disks)
{
    for (size_t i = 0; i < COUNT_OF(disks->parents); i++)
        source_close(&disks->parents[i]);
}

static int open_parent(struct service *service, const struct working_disk_spec *wanted,
                       struct source *out, struct err *e)
{
    const struct disk_row *row = wanted->row;
    if (wanted->drive_name)
        return session_drive_open_parent(service, row, wanted->drive_name, out, e);
    return source_open(service, row->project_id, row->parent_id, wanted->session->image_id,
                       disk_is_inherited(row) ? SOURCE_OF_DISK : SOURCE_PUBLISHED, out, e);
}

static int open_disks(struct service *service, const struct project_row *project,
                      const struct session_row *session, const struct disk_row *rows,
                      const struct sandbox_settings *settings, struct boot_disks *out,
                      struct err *e)
{
    out->count = DISK_MOUNT + settings->mounts.count;
    for (size_t i = 0; i <= settings->mounts.count; i++) {
        const struct drive_mount *mount =
            i == DISK_ROOT ? NULL : &settings->mounts.at[i - DISK_MOUNT];
        out->wanted[i] = (struct working_disk_spec){
            &out->parents[i], &rows[i], session, .drive_name = mount ? mount->drive : NULL,
            .stores_ahead = mount ? !mount->read_only : settings->persistent};
        if (open_parent(service, &out->wanted[i], &out->parents[i], e) < 0 ||
            machine_check_source(service, project, &out->parents[i], e) < 0)
            return err_code(e);
    }
    return 0;
}

static void describe_drives(struct live_session *live, const struct boot_disks *disks,
                            const struct mount_list *mounts, struct machine_spec *spec)
{
    for (size_t i = 0; i < mounts->count; i++) {
        const struct disk_row *row = disks->wanted[DISK_MOUNT + i].row;
        TEXT_COPY(spec->drives[i].path, mounts->at[i].path);
        spec->drives[i].read_only = row->read_only;
        spec->drives[i].is_new = !*row->parent_id && !disk_is_inherited(row);
        live->written_drives |= row->read_only ? 0 : DISK_BIT(row->role);
    }
}

static void name_host(const struct session_row *session, char out[static BOOT_HOSTNAME_SIZE - 1])
{
    text_copy(out, BOOT_HOSTNAME_SIZE - 1, session->sandbox_name);
    for (char *underscore; (underscore = strchr(out, '_'));)
        *underscore = '-';
}

/* One start, as it goes along. */
struct boot {
    struct live_session *live;
    struct session_row *session;
    const struct sandbox_settings *settings;
    const json_t *image_config;
    struct project_row project;
    struct boot_disks disks;
    char hostname[BOOT_HOSTNAME_SIZE];
    int channel_fd;
    struct buf commands; /* those of a snapshot whose processes are restored */
    struct proxy_grant grant;
};

static void boot_clear(struct boot *boot)
{
    project_row_clear(&boot->project);
    boot_disks_close(&boot->disks);
    fd_drop(&boot->channel_fd);
    buf_free(&boot->commands);
    proxy_grant_clear(&boot->grant);
}

/* Returns NULL if neither the sandbox nor its image names one. */
static const char *default_user(const struct boot *boot)
{
    return *boot->settings->user ? boot->settings->user : json_text(boot->image_config, "user");
}

static int assemble_machine(struct boot *boot, struct err *e)
{
    struct live_session *live = boot->live;
    const struct session_row *session = boot->session;
    struct machine_spec spec = {.project = session->project_id,
                                .hostname = boot->hostname,
                                .vcpus = (uint32_t)session->vcpus,
                                .memory_mb = (uint32_t)session->memory_mb,
                                .user = default_user(boot),
                                .build_step = live->is_build_step};
    /*
     * A policy that needs a proxy comes once the machine has started, and until then nothing
     * passes.
     */
    static const struct network_policy deny_all;
    if (runtime_traits(live->service->runtime)->network)
        spec.network_policy = network_policy_needs_proxy(&session->network_policy)
                                  ? &deny_all
                                  : &session->network_policy;
    describe_drives(live, &boot->disks, &boot->settings->mounts, &spec);

    live->disk_count = boot->disks.count;
    if (machine_assemble(live->service, &spec, boot->disks.wanted, boot->disks.count,
                         &live->machine, live->disks, e) < 0)
        return err_code(e);
    live_publish_parts(live);
    return 0;
}

static int start_machine(struct boot *boot, bool from_disk, struct err *e)
{
    const struct source *root = &boot->disks.parents[DISK_ROOT];
    const struct disk_row *row = boot->disks.wanted[DISK_ROOT].row;
    const struct process_restore restore = {
        root,           boot->settings, from_disk, disk_is_inherited(row), &boot->channel_fd,
        &boot->commands};
    bool has_processes = record_has_memory(&root->record);
    if (assemble_machine(boot, e) < 0 ||
        (has_processes && process_restore_try(boot->live, boot->session, &restore, e) < 0))
        return err_code(e);
    return boot->session->processes_restored
               ? 0
               : machine_boot(boot->live->machine, root, &boot->channel_fd, e);
}

static int start_proxy(struct boot *boot, struct err *e)
{
    struct live_session *live = boot->live;
    const struct network_policy *policy = &boot->session->network_policy;
    if (!network_policy_needs_proxy(policy))
        return 0;
    LOCKED(&live->network.lock);
    if (session_network_prepare(live, policy, &boot->grant, e) < 0)
        return err_code(e);
    return session_network_apply(live, policy, &boot->grant, e);
}

static int open_guest(struct boot *boot, const struct guest_spec *spec, struct err *e)
{
    struct live_session *live = boot->live;
    int64_t timeout_ms = runtime_traits(live->service->runtime)->timeout_ms;
    struct guest *guest;
    if (!boot->session->processes_restored) {
        if (guest_open(spec, timeout_ms, &guest, e) < 0)
            return err_code(e);
        live->guest = guest;
        return 0;
    }
    if (guest_restore(spec, &boot->commands, boot->hostname, timeout_ms, &guest, e) < 0)
        return process_restore_explain(live, e);
    live->guest = guest;
    machine_unpause(live->machine);
    return guest_await_agent(guest, timeout_ms, e) < 0 ? process_restore_explain(live, e) : 0;
}

static int connect_to_agent(struct boot *boot, struct err *e)
{
    const struct session_row *session = boot->session;
    struct service *service = boot->live->service;
    struct tenant *tenant;
    AUTO_FD int oom_counter = -1;
    AUTO_FD int logs_fd = session_log_dir_open(service, session->project_id, session->id, true, e);
    if (logs_fd < 0 || tenant_get(service, &boot->project, &tenant, e) < 0 ||
        machine_open_oom_counter(boot->live->machine, &oom_counter, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *env = json_object();
    json_t *image_env = json_object_get(boot->image_config, "env");
    if ((image_env && json_object_update(env, image_env) < 0) ||
        json_object_update(env, boot->settings->env) < 0)
        return err_no_memory(e);
    const char *user = default_user(boot);
    const struct guest_spec spec = {.channel_fd = fd_take(&boot->channel_fd),
                                    .log_dir_fd = logs_fd,
                                    .budget = &tenant->logs,
                                    .oom_counter = &oom_counter,
                                    .session_id = session->id,
                                    .user = user ? user : "",
                                    .cwd = session->cwd,
                                    .env = env,
                                    .has_fresh_numbers = boot->settings->ephemeral,
                                    .no_sudo = boot->live->no_sudo};
    return open_guest(boot, &spec, e);
}

/* The guest is not asked why it failed, so the host can only say what may be the cause. */
static int blame_mounts(const struct mount_list *mounts, struct err *e)
{
    if (mounts->count == 0 ||
        (e->reason != REFUSED_GUEST_UNAVAILABLE && e->reason != REFUSED_SNAPSHOT_DAMAGED))
        return err_code(e);
    const struct err cause = *e;
    return err_refuse(e, cause.code, cause.reason,
                      "%.300s. Or one of its drives does not mount, or has a file at its path",
                      cause.text);
}

int boot_session(struct live_session *live, struct session_row *session,
                 const struct disk_row *rows, const struct sandbox_settings *settings,
                 const json_t *image_config, bool from_disk, struct err *e)
{
    struct service *service = live->service;
    AUTO(boot_clear)
    struct boot boot = {.live = live, .session = session, .settings = settings, .channel_fd = -1};
    if (project_find(service, session->project_id, &boot.project, e) < 0 ||
        open_disks(service, &boot.project, session, rows, settings, &boot.disks, e) < 0)
        return err_code(e);

    const struct source *root = &boot.disks.parents[DISK_ROOT];
    live->is_build_step = image_config != NULL; /* no other session brings settings of its own */
    live->no_sudo = settings->no_sudo == TOGGLE_ON;
    boot.image_config = image_config ? image_config : root->image_config;
    const char *workdir =
        *settings->workdir ? settings->workdir : json_text(boot.image_config, "workdir");
    TEXT_COPY(session->cwd, workdir && *workdir ? workdir : settings->default_cwd);
    name_host(session, boot.hostname);
    if (start_machine(&boot, from_disk, e) < 0)
        return blame_mounts(&settings->mounts, e);
    /* Restored processes go on at once, so their proxy comes before they do. */
    if (start_proxy(&boot, e) < 0)
        return err_code(e);
    if (connect_to_agent(&boot, e) < 0) {
        err_prefix(e, "starting from %s", root->content.name);
        return blame_mounts(&settings->mounts, e);
    }
    session_network_introduce(live, &boot.grant);
    return 0;
}
