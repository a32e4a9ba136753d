#include "sandbox/boot.h"

#include <string.h>

#include "base/text.h"
#include "project/projects.h"
#include "project/tenant.h"
#include "sandbox/machine_disks.h"

static int start_machine(struct live_session *live, const struct working_disk_spec *disk,
                         int *channel_fd, struct err *e)
{
    const struct session_row *session = disk->session;
    char hostname[64];
    TEXT_COPY(hostname, session->sandbox_name);
    for (char *underscore; (underscore = strchr(hostname, '_'));)
        *underscore = '-';
    struct machine_spec spec = {.project = session->project_id,
                                .hostname = hostname,
                                .vcpus = (uint32_t)session->vcpus,
                                .memory_mb = (uint32_t)session->memory_mb};
    if (runtime_traits(live->service->runtime)->network)
        spec.network_policy = &session->network_policy;

    if (machine_assemble(live->service, &spec, disk, 1, &live->machine, &live->disk, e) < 0)
        return err_code(e);
    live_publish_parts(live);
    return machine_boot(live->machine, disk->parent, channel_fd, e);
}

static int connect_to_agent(struct live_session *live, const struct project_row *project,
                            const struct session_row *session, const json_t *image_config,
                            const struct sandbox_settings *settings, int *channel_fd, struct err *e)
{
    struct service *service = live->service;
    struct tenant *tenant;
    AUTO_FD int logs_fd = session_log_dir_open(service, project->id, session->id, true, e);
    if (logs_fd < 0 || tenant_get(service, project, &tenant, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *env = json_object();
    json_t *image_env = json_object_get(image_config, "env");
    if ((image_env && json_object_update(env, image_env) < 0) ||
        json_object_update(env, settings->env) < 0)
        return err_no_memory(e);
    const char *user = json_text(image_config, "user");
    struct guest_spec spec = {.channel_fd = fd_take(channel_fd),
                              .log_dir_fd = logs_fd,
                              .budget = &tenant->logs,
                              .session_id = session->id,
                              .user = user ? user : "",
                              .cwd = session->cwd,
                              .env = env,
                              .no_sudo = settings->no_sudo == TOGGLE_ON};
    struct guest *guest;
    if (guest_open(&spec, runtime_traits(service->runtime)->timeout_ms, &guest, e) < 0)
        return err_code(e);
    live->guest = guest;
    return 0;
}

int boot_session(struct live_session *live, struct session_row *session,
                 const struct disk_row *disk, const struct sandbox_settings *settings,
                 const json_t *image_config, struct err *e)
{
    struct service *service = live->service;
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO(source_close) struct source source = {0};
    AUTO_FD int channel_fd = -1;
    bool new_disk = text_equal(disk->id, session->id);
    const struct working_disk_spec wanted = {&source, disk, session,
                                             .stores_ahead = settings->persistent};
    if (project_find(service, session->project_id, &project, e) < 0 ||
        source_open(service, project.id, disk->parent_id, session->image_id,
                    new_disk ? SOURCE_PUBLISHED : SOURCE_OF_DISK, &source, e) < 0 ||
        machine_check_source(service, &project, &source, e) < 0)
        return err_code(e);

    image_config = image_config ? image_config : source.image_config;
    const char *workdir = json_text(image_config, "workdir");
    TEXT_COPY(session->cwd, workdir && *workdir ? workdir : settings->default_cwd);
    if (start_machine(live, &wanted, &channel_fd, e) < 0)
        return err_code(e);
    if (connect_to_agent(live, &project, session, image_config, settings, &channel_fd, e) < 0)
        return err_wrap(e, "starting from %s", source.content.name);
    return 0;
}
