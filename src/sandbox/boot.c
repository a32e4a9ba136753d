#include "sandbox/boot.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "project/projects.h"
#include "project/quota.h"
#include "project/tenant.h"

#define DEFAULT_CWD "/vercel/sandbox"
#define FETCH_TIMEOUT (4 * MINUTE_MS) /* clients wait five minutes for a reply's headers */

int boot_refuse_guest_written(const char *what, struct err *e)
{
    return err_refuse(e, -EINVAL, "writer_mismatch",
                      "%s was written by a guest kernel, and the container runtime would mount it "
                      "in the host's; start it on a host with the vm runtime",
                      what);
}

/* Decided on the signed record, so that no edit of a row can bring such a disk to the host. */
int boot_check_source(struct service *service, const struct project_row *project,
                      const struct source *source, struct err *e)
{
    if (source->record.writer == WRITER_GUEST_KERNEL &&
        !runtime_traits(service->runtime)->guest_writes_disks)
        return boot_refuse_guest_written(source->content.name, e);
    return quota_check(project, QUOTA_DISK_SIZE, (int64_t)source->record.root.disk_size, e);
}

/* A tenant can leave a disk that does not mount. That is no fault of the server's, and recurs. */
int boot_explain_mount_failure(const struct source *source, struct err *e)
{
    int code = e->code;
    if (e->reason ||
        (code != -EIO && code != -EINVAL && code != -EUCLEAN && code != -EBADMSG && code != -EROFS))
        return err_code(e);
    log_warning("starting from %s: %s", source->content.name, e->text);
    return err_refuse(
        e, -EINVAL, "snapshot_damaged",
        "the disk of %s does not mount; `firsthand snapshot verify` tells whether its "
        "stored blocks are whole",
        source->content.name);
}

static int start_machine(struct live_session *live, const struct session_row *session,
                         const struct source *source, enum disk_use use, int *channel_fd,
                         struct err *e)
{
    char hostname[64];
    TEXT_COPY(hostname, session->sandbox_name);
    for (char *underscore; (underscore = strchr(hostname, '_'));)
        *underscore = '-';
    struct machine_spec spec = {.project = session->project_id,
                                .hostname = hostname,
                                .vcpus = (uint32_t)session->vcpus,
                                .memory_mb = (uint32_t)session->memory_mb,
                                .disk_sizes = {source->record.root.disk_size}};
    if (runtime_traits(live->service->runtime)->network)
        spec.network_policy = session->network_policy;

    AUTO_FD int fuse_fd = -1;
    if (machine_reserve(live->service->runtime, &spec, &live->machine, e) < 0 ||
        machine_take_disk(live->machine, 0, &fuse_fd, e) < 0 ||
        working_disk_open(live->service, session, source, fuse_fd, use, &live->disk, e) < 0 ||
        machine_adopt_disk_server(live->machine, disk_server_pid(live->disk.server), e) < 0)
        return err_code(e);
    /* Only the server may hold the connection, or its death would hang the guest's I/O. */
    fd_drop(&fuse_fd);
    live_publish_parts(live);
    return machine_start(live->machine, channel_fd, e) < 0 ? boot_explain_mount_failure(source, e)
                                                           : 0;
}

static int reach_agent(struct live_session *live, const struct project_row *project,
                       const struct session_row *session, const json_t *image_config,
                       const json_t *settings, int *channel_fd, struct err *e)
{
    struct service *service = live->service;
    struct tenant *tenant;
    AUTO_FD int logs_fd = session_log_dir_open(service, project->id, session->id, true, e);
    if (logs_fd < 0 || tenant_get(service, project, &tenant, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *env = json_object();
    json_t *image_env = json_object_get(image_config, "env");
    if ((image_env && json_object_update(env, image_env) < 0) ||
        json_object_update(env, json_object_get(settings, "env")) < 0)
        return err_no_memory(e);
    const char *user = json_text(image_config, "user");
    struct guest_spec spec = {.channel_fd = fd_take(channel_fd),
                              .log_dir_fd = logs_fd,
                              .budget = &tenant->logs,
                              .session_id = session->id,
                              .user = user ? user : "",
                              .cwd = session->cwd,
                              .env = env,
                              .no_sudo = json_flag(settings, "noSudo")};
    struct guest *guest;
    if (guest_open(&spec, runtime_traits(service->runtime)->timeout_ms, &guest, e) < 0)
        return err_code(e);
    live->guest = guest;
    return 0;
}

int boot_session(struct live_session *live, struct session_row *session, const json_t *settings,
                 const json_t *fetch, struct err *e)
{
    struct service *service = live->service;
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO(source_close) struct source source = {0};
    AUTO_FD int channel_fd = -1;
    bool new_disk = text_equal(session->disk_name, session->id);
    enum disk_use use = json_flag(settings, "persistent") ? DISK_TO_KEEP : DISK_TO_DISCARD;
    if (project_find(service, session->project_id, &project, e) < 0 ||
        source_open(service, project.id, session->disk_parent, session->image_id,
                    new_disk ? SOURCE_PUBLISHED : SOURCE_OF_DISK, &source, e) < 0 ||
        boot_check_source(service, &project, &source, e) < 0)
        return err_code(e);

    const char *workdir = json_text(source.image_config, "workdir");
    TEXT_COPY(session->cwd, workdir && *workdir ? workdir : DEFAULT_CWD);
    if (start_machine(live, session, &source, use, &channel_fd, e) < 0)
        return err_code(e);
    if (reach_agent(live, &project, session, source.image_config, settings, &channel_fd, e) < 0)
        return err_wrap(e, "starting from %s", source.content.name);
    return fetch ? guest_fetch_source(live->guest, fetch, FETCH_TIMEOUT, e) : 0;
}
