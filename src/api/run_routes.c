/* Clean runs: one request starts the sandbox, follows its command and ends with a receipt. */
#include "api/transfer.h"
#include "base/clock.h"
#include "base/log.h"
#include "catalog/snapshots.h"
#include "cleanrun/run.h"
#include "project/activity.h"

#define KEEP_ALIVE_MS (15 * SECOND_MS)

struct followed_run {
    struct run *run;
    int64_t last_sent_at;
};

static json_t *describe_failure(const struct err *e)
{
    if (!e->reason)
        log_error("following a clean run: %s", e->text);
    return json_pack("{ss s{ss ss}}", "stream", "error", "data", "code",
                     e->reason ? e->reason : "internal_error", "message",
                     e->reason ? e->text : "the server failed; its log has the cause");
}

static ssize_t send_more(void *state, struct hearsay *body)
{
    struct err e;
    struct followed_run *followed = state;
    int64_t now = clock_steady_ms();
    int more = run_read_output(followed->run, body, now + SECOND_MS, &e);
    if (more == -EAGAIN && now - followed->last_sent_at < KEEP_ALIVE_MS)
        return -EAGAIN;
    followed->last_sent_at = now;
    if (more > 0)
        return more;
    if (more == -EAGAIN)
        return hearsay_add_text(body, "\n") ? 1 : -ENOMEM;
    json_t *last = NULL;
    if (more < 0 || run_conclude(followed->run, &last, &e) < 0)
        last = describe_failure(&e);
    return hearsay_add_json_line(body, last) ? 0 : -ENOMEM;
}

static void followed_run_close(void *state)
{
    struct followed_run *followed = state;
    run_close_drop(&followed->run);
    free(followed);
}
DEFINE_DROP(struct followed_run *, followed_run_close)

/* Equal entries of the activity log merge, but each invented id would add a row. */
static bool is_own_snapshot(struct request *request, const char *id)
{
    struct err reported_by_the_run;
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    return id && snapshot_find(request_service(request), request_project(request), id, &row,
                               &reported_by_the_run) >= 0;
}

static int start_run(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    const char *project = request_project(request);
    const char *base = json_text(request_body(request), "snapshotId");
    AUTO(followed_run_close_drop) struct followed_run *followed = calloc(1, sizeof *followed);
    if (!followed)
        return err_no_memory(e);
    /* Before any guest is asked, so that none can keep the run off the record by failing. */
    activity_note(service, project, request_actor(request), "run.request",
                  is_own_snapshot(request, base) ? base : "");
    if (run_start(service, project, request_body(request), &followed->run, e) < 0)
        return err_code(e);
    followed->last_sent_at = clock_steady_ms();
    struct hearsay_source source = {TAKE(followed), send_more, followed_run_close};
    return reply_hearsay(request, "application/x-ndjson", source, e);
}

static const struct route run_routes[] = {
    {"POST", RUNS_PATH, start_run, .access = ACCESS_WRITE},
    {0},
};
REGISTER_ROUTES(run_routes);
