#include "build/background.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "build/build.h"
#include "catalog/builds.h"
#include "catalog/file_trim.h"
#include "catalog/uploads.h"
#include "guest/build_log.h"
#include "project/quota.h"
#include "service/jobs.h"

#define LOG_LIFETIME (7 * DAY_MS)
#define LOOK_AT_ROW_EVERY SECOND_MS

/* The logs of a project's builds may take this part of its quota for logs. */
enum { SHARE_OF_LOGS = 8 };

struct follower {
    struct service *service;
    struct build_row row;
    size_t step_count;
    struct build *build;
    struct build_log *log;
};

static void follower_free(struct follower *follower)
{
    build_close_drop(&follower->build);
    build_log_close_drop(&follower->log);
    build_row_clear(&follower->row);
    free(follower);
}
DEFINE_DROP(struct follower *, follower_free)

static int open_logs(struct service *service, const char *project, bool makes, struct err *e)
{
    char path[2 * ID_SIZE];
    TEXT_FORMAT(path, "%s/builds", project);
    return (makes ? dir_make : dir_open)(service->logs_fd, path, e);
}

static int trim_logs(void *context, int logs_fd, const char *project_id, struct err *e)
{
    struct service *service = context;
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO_FD int dir_fd = open_logs(service, project_id, false, e);
    if (dir_fd < 0)
        return dir_fd == -ENOENT ? 0 : dir_fd;
    if (row_get(service->db, &project_table, project_id, &project, e) < 0)
        return err_code(e);
    const struct trim_limits limits = {quota_limit(&project, QUOTA_LOGS) / SHARE_OF_LOGS,
                                       .max_age = LOG_LIFETIME};
    return file_trim(dir_fd, &limits, &(struct trim_result){0}, e);
}

/* An outage of the records is no reason to end a build. */
static bool is_unwanted(const struct follower *follower)
{
    AUTO(build_row_clear) struct build_row now = {0};
    const struct build_row *row = &follower->row;
    struct err e;
    int found = builds_find(follower->service, row->project_id, row->name, row->id, &now, &e);
    return found == -ENOENT || (found == 0 && now.status != BUILD_RUNNING);
}

static int copy_to_log(struct follower *follower, struct err *e)
{
    AUTO_HEARSAY struct hearsay *events = hearsay_new();
    if (!events)
        return err_no_memory(e);
    for (int64_t next_look = clock_steady_ms() + LOOK_AT_ROW_EVERY;;) {
        int more = build_read(follower->build, events, next_look, e);
        if (more <= 0 && more != -EAGAIN)
            return more;
        build_log_add(follower->log, events);
        if (clock_steady_ms() < next_look)
            continue;
        if (is_unwanted(follower))
            return err_refuse(e, -ECANCELED, REFUSED_ABANDONED, "the build was cancelled");
        next_look = clock_steady_ms() + LOOK_AT_ROW_EVERY;
    }
}

/* The log is whole before the row ends, so a client that sees the end misses none of it. */
static void record_end(struct follower *follower, struct err *failure)
{
    char step[24];
    struct err e;
    int64_t number = build_log_last_step(follower->log);
    TEXT_FORMAT(step, "%" PRId64, number);
    if (number == 0 || number > (int64_t)follower->step_count)
        TEXT_COPY(step, number == 0 ? "base" : "finalize");
    if (failure && !failure->reason) {
        log_error("build %s: %s", follower->row.id, failure->text);
        TEXT_COPY(failure->text, "the server failed; its log has the cause, under the build's id");
    }
    build_log_end(follower->log, failure ? failure->text : NULL, step);
    if (builds_move(follower->service, &follower->row, failure ? BUILD_FAILED : BUILD_READY, &e) <
        0)
        log_error("ending build %s: %s", follower->row.id, e.text);
}

static void follow(void *state)
{
    AUTO(follower_free_drop) struct follower *follower = state;
    struct err e;
    bool has_failed = build_start(follower->build, &e) < 0 || copy_to_log(follower, &e) < 0;
    build_close(TAKE(follower->build));
    record_end(follower, has_failed ? &e : NULL);
}

static int complete_request(const struct build_row *row, struct build_request *request,
                            struct err *e)
{
    request->kept = json_pack("[oO]", request->kept, row->images);
    request->name = json_string_value(json_array_get(row->images, 0));
    request->recipe->images = row->images;
    TEXT_COPY(request->recipe->build_id, row->id);
    request->timeout_ms = BUILD_MAX_RUN;
    request->format = build_log_format;
    PATCH(&request->sandbox, VCPUS, vcpus) = row->vcpus;
    PATCH(&request->sandbox, MEMORY, memory_mb) = row->memory_mb;
    return request->kept ? 0 : err_no_memory(e);
}

static int create_log(struct follower *follower, struct err *e)
{
    struct service *service = follower->service;
    AUTO_FD int dir_fd = open_logs(service, follower->row.project_id, true, e);
    if (dir_fd < 0 || trim_logs(service, service->logs_fd, follower->row.project_id, e) < 0)
        return err_code(e);
    return build_log_create(dir_fd, follower->row.id, &follower->log, e);
}

int background_build_run(struct service *service, const struct build_row *row,
                         struct build_request *request, struct err *e)
{
    AUTO(follower_free_drop) struct follower *follower = malloc(sizeof *follower);
    if (!follower)
        return err_no_memory(e);
    *follower = (struct follower){service, *row, .step_count = request->recipe->step_count};
    json_incref(row->images);
    bool waits = row->status == BUILD_WAITING;
    if (waits && (complete_request(row, request, e) < 0 ||
                  build_open(service, row->project_id, &follower->build, e) < 0 ||
                  build_describe(follower->build, request, e) < 0 || create_log(follower, e) < 0))
        return err_code(e);
    int moved = waits ? builds_move(service, &follower->row, BUILD_RUNNING, e) : 0;
    if (moved <= 0)
        return moved < 0 ? moved
                         : err_refuse(e, -EEXIST, REFUSED_CONFLICT,
                                      "the build has been started already, or has been given up");
    /* The quota of builds bounds these tasks. */
    if (task_start(service, NULL, follow, follower)) {
        follower = NULL;
        return 0;
    }
    struct err failure;
    err_describe(&failure, -EAGAIN, NOT_REFUSED, "there is no thread for it");
    record_end(follower, &failure);
    return 0;
}

int background_build_read_log(struct service *service, const struct build_row *row, int64_t first,
                              struct hearsay *out, struct err *e)
{
    AUTO_FD int dir_fd = open_logs(service, row->project_id, false, e);
    if (dir_fd < 0)
        return dir_fd == -ENOENT ? 0 : dir_fd;
    return build_log_read(dir_fd, row->id, first, out, e);
}

int background_build_read_failure(struct service *service, const struct build_row *row,
                                  struct hearsay *out, struct err *e)
{
    AUTO_FD int dir_fd = open_logs(service, row->project_id, false, e);
    int found = dir_fd == -ENOENT ? 0
                : dir_fd < 0      ? dir_fd
                                  : build_log_read_failure(dir_fd, row->id, out, e);
    if (found != 0)
        return found < 0 ? found : 0;
    const char *guess = "the build has no log of its end: its host restarted or was lost, it was "
                        "never started, or the log has expired";
    return hearsay_add_json_line(out, json_pack("{ss}", "message", guess)) ? 0 : err_no_memory(e);
}

static int clear_up(struct service *service, struct err *e)
{
    if (builds_fail_abandoned(service, false, e) < 0 || uploads_sweep(service, e) < 0)
        return err_code(e);
    return dir_each(service->logs_fd, trim_logs, service, e);
}

int background_builds_start(struct service *service, struct err *e)
{
    if (builds_fail_abandoned(service, true, e) < 0)
        return err_code(e);
    if (uploads_sweep(service, e) < 0)
        log_error("%s", e->text);
    return periodic_job_start(service, "clearing up after builds", clear_up, MINUTE_MS, e);
}
