#include "project/quota.h"

#include <inttypes.h>

#include "base/fields.h"
#include "base/text.h"
#include "base/units.h"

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
    return err_refuse(e, -EDQUOT, REFUSED_QUOTA_EXCEEDED,
                      "the project's quota `%s` (%s) is %s, and this needs %s; free some, or ask "
                      "the operator for more",
                      quota_kinds[quota].key, quota_kinds[quota].what,
                      quota_format(limit_text, quota, limit),
                      quota_format(wanted_text, quota, wanted));
}

int quota_refuse(const struct project_row *project, enum quota quota, struct err *e)
{
    char limit_text[UNITS_TEXT_SIZE];
    return err_refuse(e, -EDQUOT, REFUSED_QUOTA_EXCEEDED,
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
