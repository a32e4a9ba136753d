/*
 * A sandbox's metrics and its log of events. E2B asks the guest for the first; here the host
 * measures.
 */
#include <sys/param.h>

#include "api/e2b/e2b.h"
#include "api/e2b/replies.h"
#include "api/e2b/sandbox.h"
#include "base/text.h"
#include "sandbox/access.h"
#include "sandbox/lists.h"
#include "sandbox/usage.h"

#define MAX_UNIX_TIME INT64_C(253402300799) /* the end of the year 9999 */

enum { MAX_SESSIONS_LOGGED = 500, DEFAULT_LOG_LINES = 1000 };

static json_t *metric_json(const struct session_row *session, int64_t disk_size,
                           const struct usage_sample *before, const struct usage_sample *sample)
{
    int64_t memory_size = session->memory_mb * (int64_t)MIB;
    double capacity_ms = (double)MAX(sample->at - before->at, 1) * (double)session->vcpus;
    double percent = 100 * (double)(sample->cpu_ms - before->cpu_ms) / capacity_ms;
    /* clang-format off */
    return json_pack("{so sI sI sf sI sI sI sI sI}",
        "timestamp", e2b_time(sample->at), "timestampUnix", sample->at / SECOND_MS,
        "cpuCount", session->vcpus, "cpuUsedPct", MAX(0, MIN(percent, 100)),
        "memUsed", MAX(0, MIN(sample->memory_bytes - sample->cache_bytes, memory_size)),
        "memCache", MIN(sample->cache_bytes, memory_size), "memTotal", memory_size,
        "diskUsed", MIN(sample->written_bytes, disk_size), "diskTotal", disk_size);
    /* clang-format on */
}

static int get_metrics(struct request *request, struct err *e)
{
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    AUTO(session_release_drop) struct live_session *live = NULL;
    int64_t start = 0, end = MAX_UNIX_TIME;
    if (e2b_sandbox_get(request, &view, e) < 0 ||
        e2b_query_number(request, "start", MAX_UNIX_TIME, &start, e) < 0 ||
        e2b_query_number(request, "end", MAX_UNIX_TIME, &end, e) < 0 ||
        (session_hold(request_service(request), request_project(request), view.session.id, &live,
                      e) < 0 &&
         !e->reason))
        return err_code(e);

    struct usage_sample samples[1 + USAGE_HISTORY_SAMPLES] = {{.at = view.session.created_at}};
    size_t count = live ? usage_read_history(live, samples + 1) : 0;
    AUTO_JSON json_t *notes = e2b_notes(&view.sandbox);
    int64_t disk_size = json_int(notes, "diskSizeMB") * (int64_t)MIB;
    json_t *metrics = json_array();
    for (size_t i = 1; i <= count; i++) {
        if (samples[i].at / SECOND_MS >= start && samples[i].at / SECOND_MS <= end)
            json_array_append_new(
                metrics, metric_json(&view.session, disk_size, &samples[i - 1], &samples[i]));
    }
    return reply_json(request, metrics, e);
}

struct event_log {
    json_t *entries; /* newest first */
    int64_t since;
};

/* Takes `message`. */
static void add_entry(struct event_log *log, int64_t at, json_t *message)
{
    json_t *entry = json_pack("{so ss so s{}}", "timestamp", e2b_time(at), "level", "info",
                              "message", message, "fields");
    if (at && at >= log->since)
        json_array_append(log->entries, entry);
    json_decref(entry);
}

static void add_session(void *log, const void *row)
{
    const struct session_row *session = row;
    add_entry(log, session->ended_at,
              json_sprintf("Session %s stopped (%s)", session->id, session->stop_reason));
    add_entry(log, session->started_at,
              json_sprintf("Session %s started%s", session->id,
                           session->processes_restored ? ", with its processes" : ""));
}

/* Gives the entries from the time in the parameter `since` on, oldest first. */
static int read_log(const struct request *request, const char *since, json_t **out, struct err *e)
{
    AUTO_SANDBOX_VIEW struct sandbox_view view = {0};
    AUTO_BUF struct buf next = {0};
    AUTO_JSON json_t *entries = json_array();
    struct event_log log = {entries, 0};
    int64_t limit = DEFAULT_LOG_LINES;
    const struct list_query query = {LIST_SESSIONS, request_project(request),
                                     .sandbox_name = request_param(request, "name")};
    const struct page_request page = {
        .limit = MAX_SESSIONS_LOGGED, .visit = add_session, .context = &log};
    if (e2b_sandbox_get(request, &view, e) < 0 ||
        e2b_query_number(request, since, INT64_MAX, &log.since, e) < 0 ||
        e2b_query_number(request, "limit", INT32_MAX, &limit, e) < 0 ||
        list_visit(request_service(request), &query, &page, &next, e) < 0)
        return err_code(e);
    *out = json_array();
    for (size_t i = json_array_size(entries); i-- > 0 && limit-- > 0;)
        json_array_append(*out, json_array_get(entries, i));
    return 0;
}

static int get_logs(struct request *request, struct err *e)
{
    json_t *entries;
    if (read_log(request, "cursor", &entries, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{so}", "logs", entries), e);
}

/* The older form has each entry a second time, as a line of JSON text. */
static int get_logs_as_lines(struct request *request, struct err *e)
{
    json_t *entries, *entry;
    if (read_log(request, "start", &entries, e) < 0)
        return err_code(e);
    json_t *lines = json_array();
    size_t i;
    json_array_foreach (entries, i, entry) {
        AUTO_FREE char *line = json_dumps(entry, JSON_COMPACT);
        json_array_append_new(lines, json_pack("{sO ss}", "timestamp",
                                               json_object_get(entry, "timestamp"), "line", line));
    }
    return reply_json(request, json_pack("{so so}", "logs", lines, "logEntries", entries), e);
}

const struct route e2b_metrics_routes[] = {
    {"GET", E2B_SANDBOX_PATH "/metrics", get_metrics, ACCESS_READ, .runs_on = sandbox_host},
    {"GET", E2B_SANDBOX_PATH "/logs", get_logs_as_lines, ACCESS_READ, .runs_on = any_host},
    {"GET", "/v2" E2B_SANDBOX_PATH "/logs", get_logs, ACCESS_READ, .runs_on = any_host},
    {0},
};
