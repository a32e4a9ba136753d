/* The files in a snapshot, and how two differ. A reader does the work; its bytes pass unread. */
#include "api/transfer.h"
#include "api/vercel/vercel.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "catalog/snapshots.h"
#include "cleanrun/paths.h"
#include "guest/result_file.h"
#include "project/activity.h"
#include "sandbox/snapshot_reader.h"

/* A slow client must not keep a reader for ever. */
#define READING_TIME_LIMIT_MS HOUR_MS

struct reader_reply {
    struct transfer transfer;
    struct snapshot_reader *reader;
    int64_t deadline;
};

static void reader_reply_close(void *state)
{
    struct reader_reply *reading = state;
    transfer_end(&reading->transfer);
    snapshot_reader_close_drop(&reading->reader);
    free(reading);
}
DEFINE_DROP(struct reader_reply *, reader_reply_close)

static ssize_t send_more(void *state, struct hearsay *body)
{
    struct reader_reply *reading = state;
    return clock_steady_ms() < reading->deadline ? transfer_download(&reading->transfer, body)
                                                 : -ETIMEDOUT;
}

struct reader_query {
    const char *builtin, *path, *option;
    const json_t *exclude;
    const char *content_type;
    const struct source *snapshot, *other; /* the latter only to compare */
};

static int reply_from_reader(struct request *request, const struct reader_query *query,
                             struct err *e)
{
    struct service *service = request_service(request);
    const struct task_spec task = {.program = query->builtin,
                                   .flags = OPEN_AS_ROOT | OPEN_WITH_OUTPUT,
                                   .failure_reason = REFUSED_FILE_ERROR,
                                   .missing_file_is_not_found = true};
    if (path_check(query->path, "path", e) < 0)
        return err_code(e);
    AUTO(reader_reply_close_drop) struct reader_reply *reading = calloc(1, sizeof *reading);
    if (!reading)
        return err_no_memory(e);
    activity_note(service, request_project(request), request_actor(request), "snapshot.read",
                  query->snapshot->record.id);
    if (snapshot_reader_open(service, query->snapshot, query->other, &reading->reader, e) < 0 ||
        transfer_start(&reading->transfer, snapshot_reader_guest(reading->reader), task,
                       args_with_exclusions(query->path, query->option, query->exclude), e) < 0)
        return err_code(e);
    reading->deadline = clock_steady_ms() + READING_TIME_LIMIT_MS;
    struct hearsay_source source = {TAKE(reading), send_more, reader_reply_close};
    return reply_hearsay(request, query->content_type, source, e);
}

static int open_snapshot(struct request *request, const char *id, struct source *out, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    struct service *service = request_service(request);
    if (request_check_snapshot(request, id, e) < 0 ||
        snapshot_find_usable(service, request_project(request), id, &row, e) < 0)
        return err_code(e);
    return source_open(service, request_project(request), row.id, "", SOURCE_PUBLISHED, out, e);
}

static int reply_with_path(struct request *request, const char *builtin, const char *content_type,
                           struct err *e)
{
    AUTO(source_close) struct source snapshot = {0};
    AUTO_JSON json_t *exclude = json_array();
    const char *pattern;
    for (size_t i = 0; i <= EXCLUSIONS_MAX && (pattern = request_query_at(request, "exclude", i));
         i++) {
        if (json_array_append_new(exclude, json_string(pattern)) < 0)
            return err_bad_request(e, "`exclude` must be UTF-8");
    }
    const struct reader_query query = {.builtin = builtin,
                                       .path = request_query(request, "path"),
                                       .option = "",
                                       .exclude = exclude,
                                       .content_type = content_type,
                                       .snapshot = &snapshot};
    if (patterns_check(exclude, e) < 0 ||
        open_snapshot(request, request_param(request, "snapshot"), &snapshot, e) < 0)
        return err_code(e);
    return reply_from_reader(request, &query, e);
}

static int get_file(struct request *request, struct err *e)
{
    return reply_with_path(request, "disk-read", "application/octet-stream", e);
}

static int get_archive(struct request *request, struct err *e)
{
    return reply_with_path(request, "disk-pack", "application/x-tar", e);
}

/* What `from` names: a snapshot, "image", or by default what the snapshot's session began with. */
static int open_earlier(struct request *request, const struct snapshot_record *later,
                        struct source *out, struct err *e)
{
    const char *from = request_query(request, "from");
    if (text_equal(from, "image") || (!from && !*later->parent))
        return source_open(request_service(request), request_project(request), "", later->image,
                           SOURCE_PUBLISHED, out, e);
    if (open_snapshot(request, from ? from : later->parent, out, e) < 0)
        return from ? err_code(e) : err_wrap(e, "comparing %s with its parent", later->id);
    return 0;
}

static int get_diff(struct request *request, struct err *e)
{
    AUTO(source_close) struct source later = {0}, earlier = {0};
    const char *path = request_query(request, "path");
    bool quick;
    if (open_snapshot(request, request_param(request, "snapshot"), &later, e) < 0 ||
        open_earlier(request, &later.record, &earlier, e) < 0 ||
        request_query_flag(request, "quick", &quick, e) < 0)
        return err_code(e);
    const struct reader_query query = {.builtin = "disk-compare",
                                       .path = path ? path : "/",
                                       .option = quick ? "quick" : "",
                                       .content_type = "application/vnd.firsthand.changes",
                                       .snapshot = &later,
                                       .other = &earlier};
    return reply_from_reader(request, &query, e);
}

/* The choice of a host looks at `from` too, and so must not see one outside the scope. */
static int both_in_scope(const struct request *request, struct err *e)
{
    const char *from = request_query(request, "from");
    if (snapshot_in_scope(request, e) < 0)
        return err_code(e);
    return from && !text_equal(from, "image") ? request_check_snapshot(request, from, e) : 0;
}

static int host_for_reader(const struct request *request, struct host_choice *out, struct err *e)
{
    const char *snapshots[] = {request_param(request, "snapshot"), request_query(request, "from")};
    return choose_with_room(request, snapshots, COUNT_OF(snapshots), 0, out, e);
}

const struct route vercel_snapshot_file_routes[] = {
    {"GET", SNAPSHOT_PATH "/file", get_file, ACCESS_READ, .runs_on = host_for_reader,
     .scoped = both_in_scope},
    {"GET", SNAPSHOT_PATH "/archive", get_archive, ACCESS_READ, .runs_on = host_for_reader,
     .scoped = both_in_scope},
    {"GET", SNAPSHOT_PATH "/diff", get_diff, ACCESS_READ, .runs_on = host_for_reader,
     .scoped = both_in_scope},
    {0},
};
