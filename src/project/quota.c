#include "project/quota.h"

#include <inttypes.h>

#include "base/fields.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/disk_servers.h"
#include "project/tenant.h"

#define QUOTA_KIND(id, ...) {__VA_ARGS__},
const struct quota_kind quota_kinds[QUOTA_COUNT] = {QUOTAS(QUOTA_KIND)};

int64_t quota_limit(const struct project_row *project, enum quota quota)
{
    const json_t *set = json_object_get(project->limits, quota_kinds[quota].key);
    return set ? json_integer_value(set) : quota_kinds[quota].by_default;
}

const char *quota_format(char out[static UNITS_TEXT_SIZE], enum quota quota, int64_t amount)
{
    if (quota_kinds[quota].in_bytes)
        return size_format(out, (uint64_t)amount);
    text_format(out, UNITS_TEXT_SIZE, "%" PRId64, amount);
    return out;
}

int quota_check(const struct project_row *project, enum quota quota, int64_t wanted, struct err *e)
{
    int64_t limit = quota_limit(project, quota);
    char limit_text[UNITS_TEXT_SIZE], wanted_text[UNITS_TEXT_SIZE];
    if (wanted <= limit)
        return 0;
    return err_refuse(e, -EDQUOT, "quota_exceeded",
                      "the project's quota `%s` (%s) is %s, and this needs %s; free some, or ask "
                      "the operator for more",
                      quota_kinds[quota].key, quota_kinds[quota].what,
                      quota_format(limit_text, quota, limit),
                      quota_format(wanted_text, quota, wanted));
}

int quota_refuse(const struct project_row *project, enum quota quota, struct err *e)
{
    char limit_text[UNITS_TEXT_SIZE];
    return err_refuse(e, -EDQUOT, "quota_exceeded",
                      "the project's quota `%s` (%s) is %s, and this needs more than is left; free "
                      "some, or ask the operator for more",
                      quota_kinds[quota].key, quota_kinds[quota].what,
                      quota_format(limit_text, quota, quota_limit(project, quota)));
}

int quota_set_limits(struct project_row *project, const json_t *changes, struct err *e)
{
    struct field fields[QUOTA_COUNT + 1] = {{0}};
    for (size_t i = 0; i < QUOTA_COUNT; i++) {
        fields[i] = (struct field){.name = quota_kinds[i].key,
                                   .type = FIELD_INTEGER,
                                   .max = INT64_C(1) << 53,
                                   .nullable = true};
    }
    if (fields_check(changes, fields, "limits", e) < 0)
        return err_code(e);
    for (size_t i = 0; i < QUOTA_COUNT; i++) {
        json_t *value = json_object_get(changes, fields[i].name);
        if (json_is_null(value))
            json_object_del(project->limits, fields[i].name);
        else if (value && json_object_set(project->limits, fields[i].name, value) < 0)
            return err_no_memory(e);
    }
    return 0;
}

int quota_measure_running(struct service *service, const struct project_row *project,
                          int64_t used[static QUOTA_COUNT], struct err *e)
{
    int64_t sums[3] = {0};
    if (db_numbers(service->db,
                   "SELECT COUNT(*), SUM(vcpus), SUM(memory_mb) FROM sessions"
                   " WHERE project_id = $1 AND ended_at = 0",
                   DB_ARGS(DB_STR(project->id)), sums, e) < 0)
        return err_code(e);
    used[QUOTA_SANDBOXES] = sums[0];
    used[QUOTA_VCPUS] = sums[1];
    used[QUOTA_MEMORY] = sums[2] * (int64_t)MIB;
    used[QUOTA_NAMES] = project->sandbox_count;
    used[QUOTA_STORED] = project->stored_bytes;
    return 0;
}

int quota_measure_overlays(struct service *service, const char *project, int64_t *bytes,
                           struct err *e)
{
    *bytes = 0;
    if (db_numbers(service->db,
                   "SELECT SUM(overlay_bytes) FROM sessions"
                   " WHERE project_id = $1 AND disk_name <> '' AND ended_at <> 0",
                   DB_ARGS(DB_STR(project)), bytes, e) < 0)
        return err_code(e);
    *bytes += disk_servers_total(service, project).overlay_bytes;
    return 0;
}

int quota_report(struct service *service, const struct project_row *project, json_t **out,
                 struct err *e)
{
    int64_t used[QUOTA_COUNT] = {0};
    struct tenant *tenant;
    if (quota_measure_running(service, project, used, e) < 0 ||
        quota_measure_overlays(service, project->id, &used[QUOTA_OVERLAY], e) < 0 ||
        tenant_get(service, project, &tenant, e) < 0)
        return err_code(e);
    used[QUOTA_STORED] += disk_servers_total(service, project->id).open_pack_bytes;
    used[QUOTA_LOGS] = (int64_t)tenant->logs.used;

    json_t *limits = json_object(), *usage = json_object();
    for (enum quota quota = 0; quota < QUOTA_COUNT; quota++) {
        const char *key = quota_kinds[quota].key;
        json_object_set_new(limits, key, json_integer(quota_limit(project, quota)));
        if (quota != QUOTA_DISK_SIZE && quota != QUOTA_REQUEST_RATE)
            json_object_set_new(usage, key, json_integer(used[quota]));
    }
    *out = json_pack("{so so}", "limits", limits, "usage", usage);
    return *out ? 0 : err_no_memory(e);
}
