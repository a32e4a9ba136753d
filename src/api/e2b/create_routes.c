/* New sandboxes: from a template, and as forks. */
#include "api/e2b/e2b.h"
#include "api/e2b/idempotency.h"
#include "api/e2b/replies.h"
#include "api/e2b/sandbox.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "project/activity.h"
#include "sandbox/admission.h"
#include "sandbox/session_calls.h"

#define AUTO_CREATE AUTO(e2b_create_clear)
#define DEFAULT_TIMEOUT (5 * MINUTE_MS)
#define OLD_DEFAULT_TIMEOUT (15 * SECOND_MS)

enum { MAX_FORKS = 20, FORKS_AT_ONCE = 4 };

/*
 * The timeout counts from when the sandbox is ready. One that never gets there is deleted, since
 * its client does not learn its id.
 */
static int finish_start(const struct request *request, const struct e2b_create *create, int result,
                        struct sandbox_view *view, struct err *e)
{
    struct service *service = request_service(request);
    const char *project = request_project(request);
    struct err later;
    if (result == 0)
        return session_set_time_left(service, project, view->session.id, create->timeout_ms,
                                     MOVE_EITHER_WAY, &view->session, e);
    if (e->reason == REFUSED_START_FAILED &&
        sandbox_discard(service, project, create->name, &later) < 0 && !later.reason)
        log_error("deleting sandbox %s: %s", create->name, later.text);
    return result;
}

/* Harnesses wait for room when they read these words, and give up on any other refusal. */
static int explain_if_full(const struct request *request, const struct e2b_template *template,
                           struct err *e)
{
    struct err full;
    if (e->code != -EDQUOT ||
        admission_check(request_service(request), request_project_row(request), template->vcpus,
                        template->memory_mb, &full) != -EDQUOT)
        return err_code(e);
    return err_wrap(e, "the maximum number of concurrent sandboxes is reached");
}

static int create_sandbox(struct request *request, int64_t default_timeout, struct err *e)
{
    AUTO_CREATE struct e2b_create create = {0};
    AUTO_SANDBOX_VIEW struct sandbox_view earlier = {0}, view = {0};
    if (e2b_read_create(request, default_timeout, &create, e) < 0)
        return err_code(e);
    int repeats = e2b_choose_id(request, &create, &earlier, e);
    if (repeats != 0)
        return repeats < 0 ? repeats : e2b_reply_sandbox(request, 201, &earlier.sandbox, e);
    if (e2b_create_identify(&create, json_object_get(request_body(request), "envVars"), e) < 0)
        return err_code(e);

    int result =
        sandbox_create(request_service(request), request_project(request), &create.spec, &view, e);
    if (view.admitted)
        request_set_object(request, create.name);
    /* A create with the same key may have got in first. */
    struct err repeat;
    if (result < 0 && !view.admitted &&
        (repeats = e2b_choose_id(request, &create, &earlier, &repeat)) != 0) {
        *e = repeat;
        return repeats < 0 ? repeats : e2b_reply_sandbox(request, 201, &earlier.sandbox, e);
    }
    if (finish_start(request, &create, result, &view, e) < 0)
        return explain_if_full(request, &create.template, e);
    return e2b_reply_sandbox(request, 201, &view.sandbox, e);
}

static int create(struct request *request, struct err *e)
{
    return create_sandbox(request, DEFAULT_TIMEOUT, e);
}

static int create_by_old_route(struct request *request, struct err *e)
{
    return create_sandbox(request, OLD_DEFAULT_TIMEOUT, e);
}

struct forks {
    const struct request *request;
    const struct sandbox_row *source;
    int64_t timeout_ms;
    char snapshot[ID_SIZE]; /* that of the first fork, from which the others start too */
    struct fork_outcome {
        struct sandbox_view view;
        struct err failure; /* its code is 0 if there was none */
    } outcomes[MAX_FORKS];
};

static void forks_free(struct forks *forks)
{
    for (size_t i = 0; i < MAX_FORKS; i++)
        sandbox_view_clear(&forks->outcomes[i].view);
    free(forks);
}
DEFINE_DROP(struct forks *, forks_free)

static int fork_once(const struct forks *forks, struct sandbox_view *out, struct err *e)
{
    const struct request *request = forks->request;
    const struct sandbox_row *source = forks->source;
    struct service *service = request_service(request);
    AUTO_CREATE struct e2b_create fork = {.notes = e2b_notes(source),
                                          .timeout_ms = forks->timeout_ms};
    bool keeps_processes =
        runtime_traits(service->runtime)->saves_memory && !source->settings.mounts.count;
    fork.spec.snapshot = *forks->snapshot ? forks->snapshot : NULL;
    fork.spec.live = !fork.spec.snapshot;
    fork.spec.processes = keeps_processes ? TOGGLE_ON : TOGGLE_UNSET;
    PATCH(&fork.spec.settings, EPHEMERAL, ephemeral) = true;
    PATCH(&fork.spec.settings, STOPPED_LIFETIME, stopped_lifetime) =
        source->settings.stopped_lifetime;
    id_mint(fork.id, ID_SANDBOX);
    json_object_del(fork.notes, "request");
    if (e2b_create_identify(&fork, source->settings.env, e) < 0)
        return err_code(e);
    int result = sandbox_fork(service, source->project_id, source->name, &fork.spec, out, e);
    if (out->admitted)
        activity_note(service, source->project_id, request_actor(request), "sandbox.fork",
                      fork.name);
    return finish_start(request, &fork, result, out, e);
}

static int make_later_fork(void *context, size_t index, struct err *e)
{
    struct forks *forks = context;
    struct fork_outcome *outcome = &forks->outcomes[1 + index];
    if (fork_once(forks, &outcome->view, e) < 0)
        outcome->failure = *e;
    return 0;
}

static json_t *outcome_json(const struct request *request, struct fork_outcome *outcome)
{
    struct err *e = &outcome->failure;
    struct api_error error;
    json_t *sandbox;
    if (!e->code && e2b_sandbox_json(request, &outcome->view.sandbox, &sandbox, e) == 0)
        return json_pack("{so}", "sandbox", sandbox);
    if (!e->reason) {
        log_error("forking: %s", e->text);
        TEXT_FORMAT(e->text, "the server failed; its log has the cause, under request %s",
                    request_id(request));
    }
    e2b_describe_error(e, &error);
    return json_pack("{so}", "error", e2b_error_json(&error));
}

static int fork_sandbox(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"count", FIELD_INTEGER, 1, MAX_FORKS, .nullable = true},
        {"timeout", FIELD_INTEGER, 0, E2B_MAX_TIMEOUT_S, .nullable = true},
        {0}};
    const json_t *body = request_body(request), *timeout = json_object_get(body, "timeout");
    size_t count = json_int(body, "count") ? (size_t)json_int(body, "count") : 1;
    AUTO_SANDBOX_VIEW struct sandbox_view source = {0};
    AUTO(forks_free_drop) struct forks *forks = calloc(1, sizeof *forks);
    if (!forks)
        return err_no_memory(e);
    if (e2b_sandbox_get_running(request, &source, e) < 0 || fields_check(body, fields, NULL, e) < 0)
        return err_code(e);
    forks->request = request;
    forks->source = &source.sandbox;
    forks->timeout_ms =
        json_is_integer(timeout) ? json_integer_value(timeout) * SECOND_MS : OLD_DEFAULT_TIMEOUT;
    if (fork_once(forks, &forks->outcomes[0].view, e) < 0)
        return err_code(e);
    TEXT_COPY(forks->snapshot, forks->outcomes[0].view.session.source_snapshot);
    if (parallel_run(count - 1, FORKS_AT_ONCE, make_later_fork, forks, e) < 0)
        return err_code(e);
    json_t *outcomes = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(outcomes, outcome_json(request, &forks->outcomes[i]));
    return reply_json_status(request, 201, outcomes, e);
}

static int host_for_create(const struct request *request, struct host_choice *out, struct err *e)
{
    AUTO_CREATE struct e2b_create create = {0};
    if (e2b_read_create(request, DEFAULT_TIMEOUT, &create, e) < 0)
        return 0;
    const struct start_needs needs = {create.template.snapshot, create.template.memory_mb,
                                      &create.spec.settings.values.mounts};
    return choose_for_start(request, &needs, out, e);
}

const struct route e2b_create_routes[] = {
    {"POST", "/v2/sandboxes", create, ACCESS_WRITE, .runs_on = host_for_create,
     .activity = "sandbox.create"},
    {"POST", "/sandboxes", create_by_old_route, ACCESS_WRITE, .runs_on = host_for_create,
     .activity = "sandbox.create"},
    {"POST", E2B_SANDBOX_PATH "/fork", fork_sandbox, ACCESS_WRITE, .runs_on = sandbox_host},
    {0},
};
