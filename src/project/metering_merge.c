#include "project/metering_merge.h"

#include <sys/param.h>

#include "project/metering.h"

#define KEEP_MINUTES (35 * DAY_MS)

/* For each project. Rows without tags are at most one for each minute or hour. */
enum { MAX_TAGGED_ROWS = 1000000, MAX_TAGS_KEPT = 1000000, BATCH_ROWS = 2000 };

/* The index of minutes has the same condition. */
#define IS_MINUTE "at % 3600000 <> 0"
#define IN_THE_HOUR " FROM metering WHERE project_id = $1 AND at > $2 AND at < $2 + 3600000"
#define TAGGED " FROM metering WHERE project_id = $1 AND tag_set <> ''"
#define TAGGED_BEFORE TAGGED " AND at < $2"

/* The first value is the project's id. */
static int run_together(struct db *db, const char *const *statements, const struct db_value *args,
                        struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, db, args[0].text, e) < 0)
        return err_code(e);
    for (; *statements; statements++) {
        if (db_exec(db, *statements, args, e) < 0)
            return err_code(e);
    }
    return transaction_commit(&transaction, e);
}

static int merge_minutes(struct service *service, int64_t before, struct err *e)
{
    static const char *const statements[] = {
        (METERING_INSERT
         "SELECT project_id, $2, tag_set, " METERING_USE_SUMS ","
         " SUM(stored_change), SUM(stored_lag + stored_change * ((at - $2) / 1000))" IN_THE_HOUR
         " GROUP BY project_id, tag_set" METERING_OR_ADD),
        ("DELETE" IN_THE_HOUR),
        NULL,
    };
    while (!service_is_closing(service)) {
        int64_t oldest = 0;
        if (db_numbers(service->db, "SELECT MIN(at) FROM metering WHERE " IS_MINUTE, NULL, &oldest,
                       e) < 0)
            return err_code(e);
        int64_t hour = oldest - oldest % HOUR_MS;
        if (!oldest || hour + HOUR_MS > before)
            break;
        AUTO_BUF struct buf project = {0};
        int found = db_text(
            service->db, "SELECT project_id FROM metering WHERE " IS_MINUTE " AND at = $1 LIMIT 1",
            DB_ARGS(DB_INT(oldest)), &project, e);
        if (found < 0 ||
            (found && run_together(service->db, statements,
                                   DB_ARGS(DB_STR(project.bytes), DB_INT(hour)), e) < 0))
            return err_code(e);
    }
    return 0;
}

/* What a set of tags still stores at `until` returns to it then, for its snapshots' deletions. */
static int untag_batch(struct db *db, const char *project, int64_t until, struct err *e)
{
    static const char *const statements[] = {
        (METERING_INSERT
         "SELECT $1, $2, tag_set, 0, 0, 0, 0, 0, 0, SUM(stored_change), 0" TAGGED_BEFORE
         " GROUP BY tag_set HAVING SUM(stored_change) <> 0" METERING_OR_ADD),
        (METERING_INSERT "SELECT $1, $2, '', 0, 0, 0, 0, 0, 0, -SUM(stored_change), 0" TAGGED_BEFORE
                         " GROUP BY project_id HAVING SUM(stored_change) <> 0" METERING_OR_ADD),
        (METERING_INSERT "SELECT $1, at, '', " METERING_USE_SUMS ", SUM(stored_change),"
                         " SUM(stored_lag)" TAGGED_BEFORE " GROUP BY at" METERING_OR_ADD),
        ("DELETE" TAGGED_BEFORE),
        NULL,
    };
    return run_together(db, statements, DB_ARGS(DB_STR(project), DB_INT(until)), e);
}

static int untag(struct service *service, const char *project, int64_t before, struct err *e)
{
    static const char *const forget[] = {
        "DELETE FROM metered_tags WHERE project_id = $1 AND tag_set IN (SELECT tag_set"
        " FROM metered_tags WHERE project_id = $1 EXCEPT SELECT tag_set" TAGGED ")",
        NULL};
    for (int64_t until = 0; until < before && !service_is_closing(service);) {
        int64_t next = 0;
        if (db_numbers(service->db, "SELECT at" TAGGED " AND at > $2 ORDER BY at LIMIT 1 OFFSET $3",
                       DB_ARGS(DB_STR(project), DB_INT(until), DB_INT(BATCH_ROWS)), &next, e) < 0)
            return err_code(e);
        until = next ? MIN(next, before) : before;
        if (untag_batch(service->db, project, until, e) < 0)
            return err_code(e);
    }
    return run_together(service->db, forget, DB_ARGS(DB_STR(project)), e);
}

int metering_merge_old(struct service *service, int64_t now, struct err *e)
{
    AUTO_ROWS struct rows deleted = {0};
    if (merge_minutes(service, now - KEEP_MINUTES, e) < 0 ||
        rows_select(service->db, &project_table,
                    "WHERE deleted_at BETWEEN 1 AND $1"
                    " AND EXISTS (SELECT 1 FROM metered_tags WHERE project_id = projects.id)",
                    DB_ARGS(DB_INT(now - KEEP_MINUTES)), &deleted, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < deleted.count; i++) {
        const struct project_row *project = rows_at(&deleted, i);
        if (untag(service, project->id, metering_minute(now), e) < 0)
            return err_code(e);
    }
    return 0;
}

int metering_merge_excess(struct service *service, const char *project, struct err *e)
{
    int64_t by_rows = 0, by_tags = 0;
    if (db_numbers(service->db, "SELECT at" TAGGED " ORDER BY at DESC LIMIT 1 OFFSET $2",
                   DB_ARGS(DB_STR(project), DB_INT(MAX_TAGGED_ROWS)), &by_rows, e) < 0 ||
        db_numbers(service->db,
                   "SELECT created_at FROM metered_tags WHERE project_id = $1"
                   " ORDER BY created_at DESC LIMIT 1 OFFSET $2",
                   DB_ARGS(DB_STR(project), DB_INT(MAX_TAGS_KEPT)), &by_tags, e) < 0)
        return err_code(e);
    int64_t newest = MAX(by_rows, by_tags);
    return newest ? untag(service, project, metering_minute(newest) + MINUTE_MS, e) : 0;
}
