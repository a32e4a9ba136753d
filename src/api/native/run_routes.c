/* Clean runs: one request starts the sandbox, follows its command and ends with a receipt. */
#include "api/native/native.h"
#include "api/native/run_request.h"
#include "api/vercel/command_json.h"
#include "api/vercel/follow.h"
#include "base/clock.h"
#include "catalog/snapshots.h"
#include "cleanrun/clean_run.h"
#include "project/activity.h"

struct followed_run {
    struct clean_run *run;
    struct output_format format;
};

static int send_more(void *state, struct hearsay *body, struct err *e)
{
    struct followed_run *followed = state;
    AUTO_JSON json_t *command = NULL, *receipt = NULL;
    int more = clean_run_read_output(followed->run, followed->format, body,
                                     clock_steady_ms() + SECOND_MS, e);
    if (more != 0)
        return more;
    /* It is copied now, since the end of the run takes the sandbox's records with it. */
    const char *warning = clean_run_image_warning(followed->run);
    AUTO_JSON json_t *image_warning = *warning ? json_string(warning) : NULL;
    if (command_describe(clean_run_command(followed->run), &command, e) < 0 ||
        clean_run_conclude(followed->run, &receipt, e) < 0)
        return -EIO; /* not the cause's code, since -EAGAIN means "nothing yet" */
    return hearsay_add_json_line(body, json_pack("{sO sO sO*}", "command", command, "receipt",
                                                 receipt, "imageWarning", image_warning))
               ? 0
               : err_no_memory(e);
}

static void followed_run_close(void *state)
{
    struct followed_run *followed = state;
    clean_run_close_drop(&followed->run);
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
    /* The entry comes before any guest is asked, so that none can prevent it by failing. */
    activity_note(service, project, request_actor(request), "run.request",
                  is_own_snapshot(request, base) ? base : "");
    AUTO(plan_free) struct run_plan plan = {0};
    if (run_request_read(request_body(request), &plan, e) < 0)
        return err_code(e);
    followed->format = command_output_format(plan.as_base64);
    if (clean_run_start(service, project, &plan, &followed->run, e) < 0)
        return err_code(e);
    return reply_followed(request,
                          (struct followed){TAKE(followed), send_more, followed_run_close,
                                            "the server failed; its log has the cause"},
                          e);
}

static int host_for_run(const struct request *request, struct host_choice *out, struct err *e)
{
    AUTO(plan_free) struct run_plan plan = {0};
    if (run_request_read(request_body(request), &plan, e) < 0)
        return 0;
    const char *snapshots[1 + PLAN_MAX_COPIES] = {plan.sandbox.snapshot};
    for (size_t i = 0; i < plan.copy_count; i++)
        snapshots[1 + i] = plan.copies[i].snapshot;
    return choose_with_room(request, snapshots, 1 + plan.copy_count,
                            settings_memory_mb(NULL, &plan.sandbox.settings), out, e);
}

const struct route native_run_routes[] = {
    {"POST", "/v1/runs", start_run, ACCESS_WRITE, .runs_on = host_for_run},
    {0},
};
