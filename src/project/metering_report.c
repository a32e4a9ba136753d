#include "project/metering_report.h"

#include <sys/param.h>

#include "base/text.h"
#include "project/metering.h"

#define REPORT_WAIT_MS (30 * SECOND_MS)

/*
 * Each result is the sum of one interval, by its number. All that came before the span is interval
 * -1, of which only the storage matters. `weight` is each change times its time, in seconds from
 * the span's start. That can pass 64 bits, so it is no integer.
 */
/* clang-format off */
#define REPORT(condition)                                                                          \
    "SELECT m.project_id, p.name, CASE WHEN t.value IS NULL THEN '' ELSE '=' || t.value END,"      \
    " CASE WHEN at < $2 THEN -1 ELSE at / $4 END, " METERING_USE_SUMS ", SUM(stored_change),"      \
    " SUM(stored_change * 1.0 * ((at - $2) / 1000) + stored_lag)"                                  \
    " FROM metering m JOIN projects p ON p.id = m.project_id LEFT JOIN metered_tags t"             \
    "  ON t.project_id = m.project_id AND t.tag_set = m.tag_set AND t.name = $5"                   \
    " WHERE " condition " AND at < $3 AND (at >= $2 OR stored_change <> 0)"                        \
    " GROUP BY 2, 1, 3, 4 ORDER BY 2, 1, 3, 4"

enum { AT_PROJECT, AT_NAME, AT_TAG, AT_INTERVAL, AT_CPU, AT_VCPU, AT_MEMORY, AT_INGRESS, AT_EGRESS,
       AT_SESSIONS, AT_CHANGE, AT_WEIGHT };
/* clang-format on */

/* A series is the rows of one project and one value of the tag. */
struct report {
    const struct report_query *query;
    report_visitor *visit;
    void *context;
    int64_t interval, now;

    char project_id[ID_SIZE], project_name[NAME_SIZE];
    struct buf tag;         /* "=" and the value, or empty */
    int64_t reached, level; /* the series has its rows up to this time, and then stores this much */
};

static void report_free(struct report *report)
{
    buf_free(&report->tag);
}

/* Visits the interval that begins where the series has got to. `row` has its amounts. */
static int visit_interval(struct report *r, struct report_row row, int64_t change, double weight,
                          struct err *e)
{
    row.project_id = r->project_id;
    row.project_name = r->project_name;
    row.tag = r->tag.length ? r->tag.bytes + 1 : NULL;
    row.from = r->reached;
    row.to = r->reached = MIN((row.from / r->interval + 1) * r->interval, r->query->to);
    int64_t end = MAX(row.from, MIN(row.to, r->now));
    double byte_seconds = (double)r->level * (double)(end - row.from) / SECOND_MS +
                          (double)change * (double)(end - r->query->from) / SECOND_MS - weight;
    row.stored_byte_hours = MAX(0, byte_seconds) / 3600;
    row.stored_bytes = r->level += change;
    bool is_empty = !row.cpu_ms && !row.vcpu_ms && !row.ingress_bytes && !row.egress_bytes &&
                    !row.sessions && !row.stored_bytes && row.stored_byte_hours == 0;
    return is_empty ? 0 : r->visit(r->context, &row, e);
}

/* Visits the intervals in which nothing happened, but something was stored. */
static int advance(struct report *r, int64_t until, struct err *e)
{
    while (r->level && r->reached < MIN(until, r->now)) {
        if (visit_interval(r, (struct report_row){0}, 0, 0, e) < 0)
            return err_code(e);
    }
    r->reached = until;
    return 0;
}

static int enter_series(struct report *r, const char *const *columns, struct err *e)
{
    if (text_equal(r->project_id, columns[AT_PROJECT]) &&
        text_equal(buf_text(&r->tag), columns[AT_TAG]))
        return 0;
    if (advance(r, r->query->to, e) < 0)
        return err_code(e);
    TEXT_COPY(r->project_id, columns[AT_PROJECT]);
    TEXT_COPY(r->project_name, columns[AT_NAME]);
    buf_truncate(&r->tag, 0);
    buf_add_text(&r->tag, columns[AT_TAG]);
    r->reached = r->query->from;
    r->level = 0;
    return buf_check(&r->tag, e);
}

static int take_result(void *context, const char *const *columns, size_t count, struct err *e)
{
    struct report *r = context;
    int64_t n[AT_WEIGHT] = {0};
    for (size_t i = AT_INTERVAL; i < AT_WEIGHT; i++)
        n[i] = strtoll(columns[i], NULL, 10);
    if (enter_series(r, columns, e) < 0)
        return err_code(e);
    if (n[AT_INTERVAL] < 0) {
        r->level = n[AT_CHANGE];
        return 0;
    }
    if (advance(r, MAX(n[AT_INTERVAL] * r->interval, r->query->from), e) < 0)
        return err_code(e);
    const struct report_row row = {.cpu_ms = n[AT_CPU],
                                   .vcpu_ms = n[AT_VCPU],
                                   .memory_mib_ms = n[AT_MEMORY],
                                   .ingress_bytes = n[AT_INGRESS],
                                   .egress_bytes = n[AT_EGRESS],
                                   .sessions = n[AT_SESSIONS]};
    return visit_interval(r, row, n[AT_CHANGE], strtod(columns[AT_WEIGHT], NULL), e);
}

static int run_report(struct service *service, struct report *r, struct err *e)
{
    const struct report_query *query = r->query;
    r->now = clock_wall_ms();
    if (db_run(service->db, query->project ? REPORT("m.project_id = $1") : REPORT("$1 = ''"),
               DB_ARGS(DB_STR(query->project ? query->project : ""), DB_INT(query->from),
                       DB_INT(query->to), DB_INT(r->interval),
                       DB_STR(query->tag ? query->tag : "")),
               take_result, r, e) < 0)
        return err_code(e);
    return advance(r, query->to, e);
}

int metering_report(struct service *service, const struct report_query *query,
                    report_visitor *visit, void *context, struct err *e)
{
    static pthread_mutex_t reporting = PTHREAD_MUTEX_INITIALIZER;
    AUTO(report_free)
    struct report report = {query, visit, context,
                            .interval = query->interval ? query->interval : INT64_MAX};
    if (!clock_lock_until(&reporting, clock_steady_ms() + REPORT_WAIT_MS))
        return err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE,
                          "this host is busy with other reports of usage; try again");
    int result = run_report(service, &report, e);
    pthread_mutex_unlock(&reporting);
    return result;
}
