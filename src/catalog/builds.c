#include "catalog/builds.h"

#include <string.h>

#include "base/fields.h"
#include "base/hex.h"
#include "base/text.h"
#include "project/projects.h"

enum { MAX_ROWS = 10000 }; /* for each project and kind */

#define IS_UNFINISHED "status IN ('waiting', 'building')"
#define IS_TEMPLATES "kind = 'template'"
#define HOST_IS_THERE "node_id IN (SELECT id FROM nodes WHERE gone = 0)"

void build_id_spell(const char *digits, char out[static BUILD_ID_SIZE])
{
    text_format(out, BUILD_ID_SIZE, "%.8s-%.4s-4%.3s-8%.3s-%.12s", digits, digits + 8, digits + 13,
                digits + 17, digits + 20);
}

bool build_id_is_valid(const char *text)
{
    static const size_t groups[] = {8, 4, 4, 4, 12};
    for (size_t i = 0; text && i < COUNT_OF(groups); text += groups[i++] + 1) {
        if (strspn(text, "0123456789abcdef") != groups[i] ||
            text[groups[i]] != (i + 1 < COUNT_OF(groups) ? '-' : '\0'))
            return false;
    }
    return text != NULL;
}

int builds_find_waiting(struct service *service, const char *project, const char *name,
                        struct build_row *out, struct err *e)
{
    return row_find(service->db, &build_table,
                    "WHERE project_id = $1 AND name = $2 AND status = 'waiting' AND " HOST_IS_THERE
                    " ORDER BY created_at DESC LIMIT 1",
                    DB_ARGS(DB_STR(project), DB_STR(name)), out, e);
}

static int forget_oldest(struct transaction *transaction, const struct build_row *newest,
                         struct err *e)
{
    return db_exec(transaction->db,
                   "DELETE FROM builds WHERE id IN (SELECT id FROM builds WHERE project_id = $1"
                   " AND kind = $2 AND status <> 'building'"
                   " ORDER BY created_at DESC LIMIT 256 OFFSET $3)",
                   DB_ARGS(DB_STR(newest->project_id), DB_STR(build_kind_words[newest->kind]),
                           DB_INT(MAX_ROWS)),
                   e);
}

int builds_add(struct service *service, struct build_row *build, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO(build_row_clear) struct build_row other = {0};
    uint8_t random[16];
    char digits[HEX_SIZE(sizeof random)];
    random_fill(random, sizeof random);
    build_id_spell(hex_encode(digits, random, sizeof random), build->id);
    bool waits = build->kind == BUILD_OF_TEMPLATE;
    build->status = waits ? BUILD_WAITING : BUILD_RUNNING;
    build->created_at = build->updated_at = clock_wall_ms();
    if (transaction_begin(&transaction, service->db, build->project_id, e) < 0 ||
        project_find(service, build->project_id, &project, e) < 0 ||
        (waits && builds_find_waiting(service, project.id, build->name, &other, e) < 0))
        return err_code(e);
    TEXT_COPY(build->node_id, *other.node_id ? other.node_id : service->node);
    if (row_insert(service->db, &build_table, build, e) < 0 ||
        forget_oldest(&transaction, build, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int builds_find(struct service *service, const char *project, const char *name, const char *id,
                struct build_row *out, struct err *e)
{
    struct node_row node = {.gone = true};
    int found = !build_id_is_valid(id)
                    ? 0
                    : row_find(service->db, &build_table, "WHERE id = $1 AND project_id = $2",
                               DB_ARGS(DB_STR(id), DB_STR(project)), out, e);
    if (found < 0)
        return found;
    if (!found || out->kind != BUILD_OF_TEMPLATE || !text_equal(out->name, name))
        return err_not_found(e, "the build was not found");
    if (out->status > BUILD_RUNNING || text_equal(out->node_id, service->node))
        return 0;
    if (row_get(service->db, &node_table, out->node_id, &node, e) < 0)
        return err_code(e);
    if (node.gone)
        out->status = BUILD_FAILED;
    return 0;
}

int builds_check_running(struct transaction *transaction, const char *id, struct err *e)
{
    int found =
        db_exec(transaction->db, "SELECT 1 FROM builds WHERE id = $1 AND status = 'building'",
                DB_ARGS(DB_STR(id)), e);
    return found ? found : err_refuse(e, -ECANCELED, REFUSED_ABANDONED, "the build was cancelled");
}

/* Returns how many rows the statement changed. */
static int change(struct service *service, const char *project, const char *sql,
                  const struct db_value *args, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, project, e) < 0)
        return err_code(e);
    int count = db_exec(service->db, sql, args, e);
    return count < 0 || transaction_commit(&transaction, e) < 0 ? err_code(e) : count;
}

int builds_move(struct service *service, struct build_row *build, enum build_status to,
                struct err *e)
{
    int moved =
        change(service, build->project_id,
               "UPDATE builds SET status = $1, updated_at = $2 WHERE id = $3 AND status = $4",
               DB_ARGS(DB_STR(build_status_words[to]), DB_INT(clock_wall_ms()), DB_STR(build->id),
                       DB_STR(build_status_words[build->status])),
               e);
    if (moved > 0)
        build->status = to;
    return moved;
}

#define IS_AMONG(column, list)                                                                     \
    "(" list " = '*' OR ',' || " list " || ',' LIKE '%,' || " column " || ',%')"

int builds_list(struct service *service, const char *project, const char *name,
                const char *statuses, const char *ids, const struct page_request *page,
                struct buf *next, struct err *e)
{
    const struct page_query query = {&build_table, "created_at",
                                     "project_id = $1 AND name = $2 AND " IS_TEMPLATES
                                     " AND " IS_AMONG("status", "$3") " AND " IS_AMONG("id", "$4"),
                                     DB_ARGS(DB_STR(project), DB_STR(name),
                                             DB_STR(statuses ? statuses : "*"),
                                             DB_STR(ids ? ids : "*"))};
    return page_visit(service->db, &query, page, next, e);
}

int builds_list_all(struct service *service, const char *project, const struct page_request *page,
                    struct buf *next, struct err *e)
{
    const struct page_query query = {&build_table, "created_at", "project_id = $1",
                                     DB_ARGS(DB_STR(project))};
    return page_visit(service->db, &query, page, next, e);
}

int builds_count(struct service *service, const char *project, const char *name, int64_t *out,
                 struct err *e)
{
    return db_numbers(
        service->db,
        "SELECT COUNT(*) FROM builds WHERE project_id = $1 AND name = $2 AND " IS_TEMPLATES,
        DB_ARGS(DB_STR(project), DB_STR(name)), out, e);
}

int builds_collect_names(struct service *service, const char *project, json_t *names, struct err *e)
{
    return db_run(service->db,
                  "SELECT DISTINCT name FROM builds WHERE project_id = $1 AND " IS_TEMPLATES,
                  DB_ARGS(DB_STR(project)), db_collect_keys, names, e);
}

int builds_remove(struct service *service, const char *project, const char *name, struct err *e)
{
    return change(service, project,
                  "DELETE FROM builds WHERE project_id = $1 AND name = $2 AND " IS_TEMPLATES,
                  DB_ARGS(DB_STR(project), DB_STR(name)), e);
}

#define ABANDONED                                                                                  \
    " WHERE " IS_UNFINISHED " AND (NOT " HOST_IS_THERE                                             \
    " OR (status = 'waiting' AND updated_at < $1)"                                                 \
    " OR (status = 'building' AND (node_id = $3 OR updated_at < $4"                                \
    " OR (" IS_TEMPLATES " AND updated_at < $2))))"

int builds_fail_abandoned(struct service *service, bool has_just_started, struct err *e)
{
    /* A running build ends itself on time, so this limit is for one that could not record that. */
    int64_t now = clock_earliest_ms();
    struct db_value args[7] = {
        DB_INT(now - BUILD_MAX_WAIT), DB_INT(now - BUILD_MAX_RUN - 10 * MINUTE_MS),
        DB_STR(has_just_started ? service->node : ""), DB_INT(now - BUILD_MAX_FOLLOWED_RUN)};
    AUTO_JSON json_t *projects = json_object();
    const char *project;
    json_t *unused;
    int total = 0;
    if (db_run(service->db, "SELECT project_id FROM builds" ABANDONED, args, db_collect_keys,
               projects, e) < 0)
        return err_code(e);
    args[4] = DB_INT(clock_wall_ms());
    json_object_foreach (projects, project, unused) {
        args[5] = DB_STR(project);
        int count = change(service, project,
                           "UPDATE builds SET status = 'error', updated_at = $5" ABANDONED
                           " AND project_id = $6",
                           args, e);
        if (count < 0)
            return count;
        total += count;
    }
    return total;
}
