#include "catalog/retention.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/snapshots.h"
#include "project/events.h"

#define DEFAULT_LIFETIME (30 * DAY_MS)

/*
 * Selects the snapshots past the newest $2. Any that a sandbox would start from is left out,
 * because eviction must lose no work.
 */
#define EVICTED                                                                                    \
    "WHERE id IN (SELECT id FROM snapshots WHERE sandbox_id = $1 AND status = 'created'"           \
    " AND method IN ('automatic', $3) ORDER BY updated_at DESC LIMIT 256 OFFSET $2)"               \
    " AND " SNAPSHOT_IS_UNUSED

static int64_t ordinary_lifetime(const struct sandbox_settings *settings)
{
    return settings->snapshot_lifetime == LIFETIME_UNSET ? DEFAULT_LIFETIME
                                                         : settings->snapshot_lifetime;
}

static int evict(struct transaction *transaction, const struct sandbox_row *sandbox,
                 struct rows *evicted, struct err *e)
{
    const struct retention_rule *rule = &sandbox->settings.retention;
    const char *also =
        snapshot_method_words[rule->spares_manual ? METHOD_AUTOMATIC : METHOD_MANUAL];
    const struct db_value *args =
        DB_ARGS(DB_STR(sandbox->id), DB_INT(rule->count), DB_STR(also), DB_INT(rule->lifetime));
    if (rule->deletes_older) {
        if (rows_select(transaction->db, &snapshot_table, EVICTED, args, evicted, e) < 0)
            return err_code(e);
        return snapshots_mark_deleted(transaction, evicted, e);
    }
    if (rule->lifetime == LIFETIME_UNSET)
        return 0;

    AUTO_ROWS struct rows demoted = {0};
    if (rows_select(transaction->db, &snapshot_table, EVICTED " AND lifetime = $4", args, &demoted,
                    e) < 0)
        return err_code(e);
    for (size_t i = 0; i < demoted.count; i++) {
        snapshot_set_lifetime(rows_at(&demoted, i), ordinary_lifetime(&sandbox->settings));
        if (row_update(transaction->db, &snapshot_table, rows_at(&demoted, i), e) < 0)
            return err_code(e);
    }
    return 0;
}

/*
 * Eviction goes by `updated_at`, which nothing else changes while a snapshot lives. Each new one
 * gets a later value than its sandbox's others, even if a clock was set back or is another host's.
 */
static int place_last(struct transaction *transaction, struct snapshot_row *snapshot, struct err *e)
{
    int64_t latest = 0;
    if (db_numbers(transaction->db,
                   "SELECT MAX(updated_at) FROM snapshots WHERE sandbox_id = $1"
                   " AND status = 'created'",
                   DB_ARGS(DB_STR(snapshot->sandbox_id)), &latest, e) < 0)
        return err_code(e);
    snapshot->updated_at = MAX(snapshot->updated_at, latest + 1);
    return 0;
}

int retention_add_snapshot(struct transaction *transaction, struct snapshot_row *snapshot,
                           int64_t lifetime, struct rows *evicted, struct err *e)
{
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    int found = row_get(transaction->db, &sandbox_table, snapshot->sandbox_id, &sandbox, e);
    if (found <= 0)
        return found < 0 ? found : err_set(e, -ESTALE, "its sandbox has been deleted");
    const struct retention_rule *rule = &sandbox.settings.retention;
    if (lifetime == LIFETIME_UNSET && rule->count > 0)
        lifetime = rule->lifetime;
    snapshot_set_lifetime(
        snapshot, lifetime == LIFETIME_UNSET ? ordinary_lifetime(&sandbox.settings) : lifetime);
    TEXT_COPY(snapshot->project_image_id, sandbox.project_image_id);
    if (place_last(transaction, snapshot, e) < 0 ||
        row_insert(transaction->db, &snapshot_table, snapshot, e) < 0 ||
        event_add_for_snapshot(transaction, SNAPSHOT_CREATED_EVENT, snapshot, e) < 0)
        return err_code(e);

    if (snapshot->method == METHOD_FORK)
        return 0;
    if (snapshot->method == METHOD_MANUAL || !sandbox.snapshot_chosen) {
        TEXT_COPY(sandbox.snapshot_id, snapshot->id);
        sandbox.snapshot_chosen = false;
        sandbox.updated_at = snapshot->created_at;
        if (row_update(transaction->db, &sandbox_table, &sandbox, e) < 0)
            return err_code(e);
    }
    return rule->count > 0 ? evict(transaction, &sandbox, evicted, e) : 0;
}
