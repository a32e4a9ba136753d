#include "catalog/retention.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/snapshots.h"

#define DEFAULT_LIFETIME (30 * DAY_MS)

/* Those past the newest $2, less any that a sandbox would start from: evicting must lose no work.
 */
#define EVICTED                                                                                    \
    "WHERE id IN (SELECT id FROM snapshots WHERE sandbox_id = $1 AND status = 'created'"           \
    " AND method IN ('manual', 'automatic') ORDER BY updated_at DESC LIMIT 256 OFFSET $2)"         \
    " AND " SNAPSHOT_IS_UNUSED

static int64_t ordinary_lifetime(const json_t *settings)
{
    const json_t *given = json_object_get(settings, "snapshotExpiration");
    return given ? json_integer_value(given) : DEFAULT_LIFETIME;
}

static int evict(struct service *service, const struct sandbox_row *sandbox, const json_t *rule,
                 struct rows *evicted, struct err *e)
{
    const struct db_value *args = DB_ARGS(DB_STR(sandbox->id), DB_INT(json_int(rule, "count")),
                                          DB_INT(json_int(rule, "expiration")));
    if (json_flag(rule, "deleteEvicted")) {
        if (rows_select(service->db, &snapshot_table, EVICTED, args, evicted, e) < 0)
            return err_code(e);
        return snapshots_mark_deleted(service, evicted, e);
    }
    if (!json_object_get(rule, "expiration"))
        return 0;

    AUTO_ROWS struct rows demoted = {0};
    if (rows_select(service->db, &snapshot_table, EVICTED " AND lifetime = $3", args, &demoted, e) <
        0)
        return err_code(e);
    for (size_t i = 0; i < demoted.count; i++) {
        snapshot_set_lifetime(rows_at(&demoted, i), ordinary_lifetime(sandbox->settings));
        if (row_update(service->db, &snapshot_table, rows_at(&demoted, i), e) < 0)
            return err_code(e);
    }
    return 0;
}

/*
 * Eviction goes by `updated_at`, which nothing else changes while a snapshot lives. Each new one
 * gets a later value than its sandbox's others, even if a clock was set back or is another host's.
 */
static int place_last(struct service *service, struct snapshot_row *snapshot, struct err *e)
{
    int64_t latest = 0;
    if (db_numbers(service->db,
                   "SELECT MAX(updated_at) FROM snapshots WHERE sandbox_id = $1"
                   " AND status = 'created'",
                   DB_ARGS(DB_STR(snapshot->sandbox_id)), &latest, e) < 0)
        return err_code(e);
    snapshot->updated_at = MAX(snapshot->updated_at, latest + 1);
    return 0;
}

int keeping_add(struct service *service, struct snapshot_row *snapshot, const int64_t *lifetime,
                struct rows *evicted, struct err *e)
{
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    int found = row_get(service->db, &sandbox_table, snapshot->sandbox_id, &sandbox, e);
    if (found <= 0)
        return found < 0 ? found : err_set(e, -ESTALE, "its sandbox has been deleted");
    const json_t *rule = json_object_get(sandbox.settings, "keepLastSnapshots");
    const json_t *kept_for = json_object_get(rule, "expiration");
    snapshot_set_lifetime(snapshot, lifetime   ? *lifetime
                                    : kept_for ? json_integer_value(kept_for)
                                               : ordinary_lifetime(sandbox.settings));
    if (place_last(service, snapshot, e) < 0 ||
        row_insert(service->db, &snapshot_table, snapshot, e) < 0)
        return err_code(e);

    if (snapshot->method == METHOD_FORK)
        return 0;
    if (snapshot->method == METHOD_MANUAL || !sandbox.snapshot_chosen) {
        TEXT_COPY(sandbox.snapshot_id, snapshot->id);
        sandbox.snapshot_chosen = false;
        sandbox.updated_at = snapshot->created_at;
        if (row_update(service->db, &sandbox_table, &sandbox, e) < 0)
            return err_code(e);
    }
    return rule ? evict(service, &sandbox, rule, evicted, e) : 0;
}
