#include "api/usage_reply.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "api/paging.h"
#include "api/shared_json.h"
#include "base/csv.h"
#include "base/fields.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/metering.h"
#include "project/metering_report.h"
#include "sandbox/usage.h"

#define MAX_REPORT_BYTES PAGE_MAX_BYTES
#define MAX_TIME INT64_C(253402300800000) /* the end of the year 9999 */

static json_t *live_session_json(const void *row)
{
    const struct session_row *session = row;
    return json_pack("{ss ss ss ss sI sI sI sI so}", "id", session->id, "sandbox",
                     session->sandbox_name, "projectId", session->project_id, "host",
                     session->node_id, "vcpus", session->vcpus, "memory", session->memory_mb,
                     "startedAt", session->started_at, "timeout", session->timeout, "usage",
                     session_usage_json(session));
}

struct operators_look {
    const struct request *request;
    const struct page_request *reply;
};

static void show_to_operator(void *context, const void *row)
{
    const struct operators_look *look = context;
    const struct session_row *session = row;
    activity_note_look(request_service(look->request), session->project_id,
                       request_actor(look->request), "sandbox.watch", session->project_id);
    look->reply->visit(look->reply->context, row);
}

int reply_live_usage(struct request *request, const char *project, bool for_operator, struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    if (list_reply_begin(&list, request, "sessions", live_session_json, e) < 0)
        return err_code(e);
    struct operators_look look = {request, &list.page};
    struct page_request page = list.page;
    if (for_operator) {
        page.visit = show_to_operator;
        page.context = &look;
    }
    if (usage_list_running(request_service(request), project, request_scope(request), &page,
                           &list.next, e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

/* Reads a date, then perhaps a time, then perhaps a zone. Seconds are passed over. */
static bool parse_date(const char *text, int64_t *out)
{
    struct tm date = {0}, zone = {0};
    const char *at = strptime(text, "%Y-%m-%d", &date);
    if (at && (*at == 'T' || *at == ' ') && (at = strptime(at + 1, "%H:%M", &date)) && *at == ':')
        at += strspn(at, ":.0123456789");
    if (!at || (*at && (!(at = strptime(at, "%z", &zone)) || *at)))
        return false;
    int day = date.tm_mday;
    *out = (timegm(&date) - zone.tm_gmtoff) * SECOND_MS;
    return date.tm_mday == day; /* timegm moves 30 February into March. */
}

/* Leaves `out` alone if the parameter is absent. */
static int read_time(const struct request *request, const char *name, int64_t *out, struct err *e)
{
    const char *text = request_query(request, name);
    uint64_t number;
    if (!text)
        return 0;
    if (text_to_u64(text, &number))
        *out = number <= MAX_TIME ? (int64_t)number : -1;
    else if (!parse_date(text, out))
        *out = -1;
    if (*out < 0)
        return err_bad_request(e,
                               "`%s` must be Unix milliseconds, or a time from 1970 on, such as "
                               "2027-01-31 or 2027-01-31T18:30Z",
                               name);
    *out = metering_minute(*out);
    return 0;
}

static int64_t start_of_month(int64_t at)
{
    struct tm date;
    gmtime_r(&(time_t){at / SECOND_MS}, &date);
    return timegm(&(struct tm){.tm_year = date.tm_year, .tm_mon = date.tm_mon, .tm_mday = 1}) *
           SECOND_MS;
}

static int read_query(const struct request *request, struct report_query *query, struct err *e)
{
    const char *interval = request_query(request, "interval");
    query->tag = request_query(request, "tag");
    query->to = metering_minute(clock_wall_ms()) + MINUTE_MS;
    if (read_time(request, "to", &query->to, e) < 0)
        return err_code(e);
    query->from = start_of_month(query->to - 1);
    if (read_time(request, "from", &query->from, e) < 0)
        return err_code(e);
    if (query->from >= query->to)
        return err_bad_request(e, "`from` must lie in an earlier minute than `to`");
    if (query->tag && (!*query->tag || !text_is_utf8(query->tag, strlen(query->tag))))
        return err_bad_request(e, "`tag` must be the name of a tag");
    query->interval = text_equal(interval, "minute") ? MINUTE_MS
                      : text_equal(interval, "hour") ? HOUR_MS
                      : text_equal(interval, "day")  ? DAY_MS
                                                     : 0;
    return interval && !query->interval
               ? err_bad_request(e, "`interval` must be minute, hour or day")
               : 0;
}

struct report_text {
    struct report_query query;
    bool names_projects, is_csv;
    struct buf text;
    size_t count;
};

static void report_text_free(struct report_text *report)
{
    buf_free(&report->text);
}

static void add_json_row(struct report_text *report, const struct report_row *row)
{
    /* clang-format off */
    AUTO_JSON json_t *object = json_pack("{sI sI ss* ss* so* sI sI sI sI sI sI sI sI}",
        "from", row->from, "to", row->to,
        "project", report->names_projects ? row->project_name : NULL,
        "projectId", report->names_projects ? row->project_id : NULL,
        "tag", !report->query.tag ? NULL : row->tag ? json_string(row->tag) : json_null(),
        "cpuMs", row->cpu_ms, "vcpuMs", row->vcpu_ms, "memoryMibMs", row->memory_mib_ms,
        "storedBytes", row->stored_bytes,
        "storedByteHours", (json_int_t)llround(row->stored_byte_hours),
        "ingressBytes", row->ingress_bytes, "egressBytes", row->egress_bytes,
        "sessions", row->sessions);
    /* clang-format on */
    buf_add_text(&report->text, report->count ? "," : "");
    json_append(&report->text, object);
}

static void add_csv_heading(struct report_text *report)
{
    buf_format(&report->text,
               "from,to,%s%scpuMs,vcpuMs,memoryMibMs,storedBytes,storedByteHours,ingressBytes,"
               "egressBytes,sessions\r\n",
               report->names_projects ? "project,projectId," : "", report->query.tag ? "tag," : "");
}

static void add_csv_row(struct report_text *report, const struct report_row *row)
{
    struct buf *text = &report->text;
    char from[CLOCK_TEXT_SIZE], to[CLOCK_TEXT_SIZE];
    buf_format(text, "%s,%s,", clock_format(from, row->from), clock_format(to, row->to));
    if (report->names_projects) {
        csv_add_text(text, row->project_name);
        buf_format(text, ",%s,", row->project_id);
    }
    if (row->tag)
        csv_add_text(text, row->tag);
    buf_format(text,
               "%s%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%lld,%" PRId64 ",%" PRId64
               ",%" PRId64 "\r\n",
               report->query.tag ? "," : "", row->cpu_ms, row->vcpu_ms, row->memory_mib_ms,
               row->stored_bytes, llround(row->stored_byte_hours), row->ingress_bytes,
               row->egress_bytes, row->sessions);
}

static int add_row(void *context, const struct report_row *row, struct err *e)
{
    struct report_text *report = context;
    (report->is_csv ? add_csv_row : add_json_row)(report, row);
    report->count++;
    if (report->text.length > MAX_REPORT_BYTES)
        return err_bad_request(e,
                               "a report is limited to %u MiB; ask for a shorter span or a longer "
                               "`interval`",
                               MAX_REPORT_BYTES >> 20);
    return buf_check(&report->text, e);
}

int reply_usage_report(struct request *request, const char *project, bool for_operator,
                       struct err *e)
{
    const char *format = request_query(request, "format");
    AUTO(report_text_free)
    struct report_text report = {.query.project = project,
                                 .names_projects = for_operator,
                                 .is_csv = text_equal(format, "csv")};
    if (format && !report.is_csv && !text_equal(format, "json"))
        return err_bad_request(e, "`format` must be json or csv");
    if (read_query(request, &report.query, e) < 0 ||
        reply_reserve(request, MAX_REPORT_BYTES, e) < 0)
        return err_code(e);
    if (report.is_csv)
        add_csv_heading(&report);
    else
        buf_format(&report.text, "{\"from\":%" PRId64 ",\"to\":%" PRId64 ",\"rows\":[",
                   report.query.from, report.query.to);
    if (metering_report(request_service(request), &report.query, add_row, &report, e) < 0)
        return err_code(e);
    buf_add_text(&report.text, report.is_csv ? "" : "]}");
    if (buf_check(&report.text, e) < 0)
        return err_code(e);
    return reply_bytes(request, report.is_csv ? "text/csv; charset=utf-8" : "application/json",
                       report.text.bytes, report.text.length, e);
}
