#include "api/vercel/objects.h"

#include "api/authentication.h"
#include "api/shared_json.h"
#include "api/vercel/policy.h"
#include "api/vercel/settings.h"
#include "base/clock.h"
#include "catalog/snapshots.h"
#include "sandbox/ports.h"
#include "sandbox/sessions.h"
#include "sandbox/usage.h"

/* The `sandbox` CLI insists on one. Our shell is a route of the API, and no port is opened. */
enum { INTERACTIVE_PORT = 26661 };

static const char *const statuses[] = {
    [STATUS_PENDING] = "pending",   [STATUS_RUNNING] = "running",
    [STATUS_STOPPING] = "stopping", [STATUS_SNAPSHOTTING] = "snapshotting",
    [STATUS_STOPPED] = "stopped",   [STATUS_FAILED] = "failed"};

static json_t *toggle_json(enum toggle toggle)
{
    return toggle == TOGGLE_UNSET ? NULL : json_boolean(toggle == TOGGLE_ON);
}

static json_t *lifetime_json(int64_t lifetime)
{
    return lifetime == LIFETIME_UNSET ? NULL : json_integer(lifetime);
}

static json_t *mounts_json(const struct mount_list *list)
{
    json_t *mounts = list->count ? json_object() : NULL;
    for (const struct drive_mount *m = list->at; m < list->at + list->count; m++)
        json_object_set_new(mounts, m->path,
                            json_pack("{ss ss}", "drive", m->drive, "mode",
                                      m->read_only ? "snapshot" : "read-write"));
    return mounts;
}

/* `env` is never shown, since it may hold secrets. */
static json_t *settings_json(const struct sandbox_settings *s)
{
    const struct retention_rule *rule = &s->retention;
    const char *region = json_text(s->annotations, "region");
    /* clang-format off */
    return json_pack(
        "{sb sI sI sI sO so so* ss ss* so* so* so* so* sO* sO* so* so* so*}",
        "persistent", s->persistent, "vcpus", s->vcpus, "memory", s->memory_mb,
        "timeout", s->timeout, "tags", s->tags,
        "networkPolicy", vercel_policy_json(&s->network_policy),
        "keepLastSnapshots", rule->count == 0 ? NULL : json_pack(
            "{sI so* sb}", "count", rule->count, "expiration", lifetime_json(rule->lifetime),
            "deleteEvicted", rule->deletes_older),
        "region", region ? region : DEFAULT_REGION, "runtime", json_text(s->annotations, "runtime"),
        "autoResume", toggle_json(s->auto_resume), "noSudo", toggle_json(s->no_sudo),
        "snapshotExpiration", lifetime_json(s->snapshot_lifetime),
        "sealed", s->exclusive ? json_true() : NULL, "start", s->start, "ready", s->ready,
        "wakeOnVisit", s->wake_on_visit ? json_true() : NULL, "mounts", mounts_json(&s->mounts),
        "privatePorts", s->private_ports.count ? port_list_to_json(&s->private_ports) : NULL);
    /* clang-format on */
}

json_t *sandbox_json(const struct sandbox_row *sandbox)
{
    json_t *object =
        json_pack("{ss ss ss ss ss sI sI sI sI sI sI sI s[]}", "name", sandbox->name, "status",
                  statuses[sandbox->status], "currentSessionId", sandbox->session_id, "image",
                  sandbox->image_name, "cwd", sandbox->cwd, "createdAt", sandbox->created_at,
                  "updatedAt", sandbox->updated_at, "statusUpdatedAt", sandbox->status_updated_at,
                  "totalDurationMs", sandbox->total_duration, "totalActiveCpuDurationMs",
                  sandbox->total_cpu, "totalIngressBytes", sandbox->total_ingress,
                  "totalEgressBytes", sandbox->total_egress, "failoverRegions");
    if (json_object_update_new(object, settings_json(&sandbox->settings)) < 0)
        json_decref(TAKE(object));
    json_set_text(object, "currentSnapshotId", sandbox->snapshot_id);
    json_set_number(object, "expiresAt", sandbox->expires_at);
    json_set_number(object, "readyTimeout", sandbox->settings.ready_timeout);
    json_set_number(object, "stopGracePeriod", sandbox->settings.stop_grace);
    if (sandbox->wake_blocked)
        json_object_set_new(object, "stoppedByOperator", json_true());
    return object;
}

json_t *session_json(const struct session_row *session)
{
    json_t *object =
        json_pack("{ss ss ss ss ss ss sI sI sI sI sI sI si so}", "id", session->id, "status",
                  statuses[session->status], "sourceSandboxName", session->sandbox_name,
                  "projectId", session->project_id, "region", DEFAULT_REGION, "cwd", session->cwd,
                  "vcpus", session->vcpus, "memory", session->memory_mb, "timeout",
                  session->timeout, "requestedAt", session->created_at, "createdAt",
                  session->created_at, "updatedAt", session->updated_at, "interactivePort",
                  INTERACTIVE_PORT, "networkPolicy", vercel_policy_json(&session->network_policy));
    json_set_text(object, "sourceSnapshotId", session->source_snapshot);
    if (session->processes_restored || *session->boot_reason)
        json_object_set_new(object, "processesRestored", json_boolean(session->processes_restored));
    json_set_text(object, "bootReason", session->boot_reason);
    json_set_text(object, "stopReason", session->stop_reason);
    json_set_number(object, "startedAt", session->started_at);
    json_set_number(object, "requestedStopAt", session->requested_stop_at);
    json_set_number(object, "snapshottedAt", session->snapshotted_at);
    json_set_number(object, "stoppedAt", session->ended_at);
    if (session->ended_at)
        json_set_number(object, "oomKills", session->oom_kills);
    if (session->ended_at)
        json_object_update_new(object,
                               json_pack("{sI sI s{sI sI}}", "duration", session_duration(session),
                                         "activeCpuDurationMs", session->cpu, "networkTransfer",
                                         "ingress", session->ingress, "egress", session->egress));
    if (session->ended_at && (session->port_ingress || session->port_egress))
        json_object_set_new(
            object, "portTransfer",
            json_pack("{sI sI}", "ingress", session->port_ingress, "egress", session->port_egress));
    return object;
}

json_t *measured_session_json(struct service *service, const struct session_row *session)
{
    struct session_row now = *session;
    json_t *object = session_json(session);
    if (session->status == STATUS_RUNNING) {
        usage_refresh(service, &now);
        json_object_set_new(object, "usage", session_usage_json(&now));
    }
    return object;
}

json_t *snapshot_json(const struct snapshot_row *snapshot)
{
    struct snapshot_row now = *snapshot;
    char url[STORAGE_URL_SIZE];
    snapshot_apply_expiry(&now, clock_earliest_ms());
    json_t *object =
        json_pack("{ss ss ss ss ss s[s] ss sI sI sI}", "id", now.id, "status",
                  snapshot_status_words[now.status], "sourceSessionId", now.session_id,
                  "sourceSandboxName", now.sandbox_name, "region", DEFAULT_REGION, "regions",
                  DEFAULT_REGION, "creationMethod", snapshot_method_words[now.method], "sizeBytes",
                  now.size_bytes, "createdAt", now.created_at, "updatedAt", now.updated_at);
    json_set_text(object, "parentId", now.parent_id);
    json_set_number(object, "lastUsedAt", now.last_used_at);
    json_set_number(object, "expiresAt", now.expires_at);
    if (now.status != SNAPSHOT_FAILED)
        json_object_update_new(
            object,
            json_pack("{ss ss ss ss sI ss}", "storageUrl",
                      record_storage_url(url, now.project_id, now.id), "checksum", now.checksum,
                      "writer",
                      writer_name(now.guest_written ? WRITER_GUEST_KERNEL : WRITER_HOST_KERNEL),
                      "consistency", now.frozen ? "frozen" : "crash", "diskSize", now.disk_size,
                      "baseImage", now.image_id));
    if (*now.memory_checksum)
        json_object_update_new(object, json_pack("{sb ss sI sI sI}", "processes", true,
                                                 "memoryChecksum", now.memory_checksum,
                                                 "memorySizeBytes", now.memory_size_bytes, "memory",
                                                 now.memory_mb, "vcpus", now.vcpus));
    return object;
}

const char *drive_region(const struct drive_row *drive)
{
    return *drive->region ? drive->region : DEFAULT_REGION;
}

json_t *drive_json(const struct drive_row *drive)
{
    json_t *object = json_pack("{ss ss ss ss sI sI sI sI}", "id", drive->id, "name", drive->name,
                               "projectId", drive->project_id, "region", drive_region(drive),
                               "maxSizeBytes", drive->max_size, "sizeBytes", drive->size_bytes,
                               "createdAt", drive->created_at, "updatedAt", drive->updated_at);
    json_set_text(object, "parentDriveId", drive->parent_id);
    json_set_text(object, "rootDriveId", drive->root_id);
    json_set_text(object, "currentSessionId", drive->session_id);
    json_set_text(object, "currentSandboxName", drive->sandbox_name);
    json_set_text(object, "checksum", drive->checksum);
    if (*drive->checksum)
        json_set_text(object, "writer",
                      writer_name(drive->guest_written ? WRITER_GUEST_KERNEL : WRITER_HOST_KERNEL));
    return object;
}

int routes_json(const struct request *request, const char *sandbox_id, json_t **out, struct err *e)
{
    struct service *service = request_service(request);
    /* A port's token lets its holder change things in the sandbox. */
    bool shows_tokens = authorise_write(request, e) == 0;
    AUTO_ROWS struct rows routes = {0};
    if (ports_list(service->db, sandbox_id, &routes, e) < 0)
        return err_code(e);
    *out = json_array();
    for (size_t i = 0; i < routes.count; i++) {
        const struct port_row *route = rows_at(&routes, i);
        char url[PORT_URL_SIZE];
        json_array_append_new(*out, json_pack("{ss ss sI so* ss*}", "url",
                                              port_url(url, service, route->subdomain), "subdomain",
                                              route->subdomain, "port", route->port, "private",
                                              *route->token ? json_true() : NULL, "token",
                                              *route->token && shows_tokens ? route->token : NULL));
    }
    return 0;
}
