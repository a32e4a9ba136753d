#include "api/shared_json.h"

#include "sandbox/usage.h"

void json_set_number(json_t *object, const char *key, int64_t value)
{
    if (value)
        json_object_set_new(object, key, json_integer(value));
}

void json_set_text(json_t *object, const char *key, const char *value)
{
    if (*value)
        json_object_set_new(object, key, json_string(value));
}

json_t *usage_sample_json(const struct usage_sample *sample)
{
    return json_pack("{sI sI sI sI sI sI sI sI sI}", "measuredAt", sample->at, "cpuMs",
                     sample->cpu_ms, "cpuPercent", sample->cpu_percent, "memoryBytes",
                     sample->memory_bytes, "cacheBytes", sample->cache_bytes, "oomKills",
                     sample->oom_kills, "diskBytes", sample->written_bytes, "ingressBytes",
                     sample->ingress_bytes + sample->port_ingress_bytes, "egressBytes",
                     sample->egress_bytes + sample->port_egress_bytes);
}

json_t *session_usage_json(const struct session_row *session)
{
    struct usage_sample sample = usage_of_row(session);
    if (!sample.at)
        sample.at = session->created_at; /* Nothing has been noted yet. */
    return usage_sample_json(&sample);
}

json_t *project_json(const void *row)
{
    const struct project_row *project = row;
    return json_pack("{ss ss ss sI sI sI}", "id", project->id, "name", project->name, "teamId",
                     project->team_id, "sandboxes", project->sandbox_count, "storedBytes",
                     project->stored_bytes, "createdAt", project->created_at);
}

int reply_with_quotas(struct request *request, const struct project_row *project, struct err *e)
{
    int64_t used[QUOTA_COUNT] = {0};
    if (usage_of_project(request_service(request), project, used, e) < 0)
        return err_code(e);
    json_t *object = project_json(project), *limits = json_object(), *usage = json_object();
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++) {
        const char *key = quota_kinds[quota].key;
        json_object_set_new(limits, key, json_integer(quota_limit(project, quota)));
        if (quota != QUOTA_DISK_SIZE && quota != QUOTA_REQUEST_RATE)
            json_object_set_new(usage, key, json_integer(used[quota]));
    }
    json_object_update_new(object, json_pack("{so so}", "limits", limits, "usage", usage));
    return reply_json(request, object, e);
}
