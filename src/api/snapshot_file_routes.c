/* The files in a snapshot, and how two differ. A reader does the work; its bytes pass unread. */
#include "api/transfer.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "catalog/snapshots.h"
#include "cleanrun/paths.h"
#include "project/activity.h"
#include "sandbox/snapshot_reader.h"

/* So that a slow client cannot keep a reader for ever. */
#define READING_TIME_LIMIT_MS HOUR_MS

struct reading {
    struct transfer transfer;
    struct snapshot_reader *reader;
    int64_t deadline;
};

static void reading_close(void *state)
{
    struct reading *reading = state;
    transfer_end(&reading->transfer);
    snapshot_reader_close_drop(&reading->reader);
    free(reading);
}
DEFINE_DROP(struct reading *, reading_close)

static ssize_t send_more(void *state, struct hearsay *body)
{
    struct reading *reading = state;
    return clock_steady_ms() < reading->deadline ? transfer_download(&reading->transfer, body)
                                                 : -ETIMEDOUT;
}

struct question {
    const char *builtin, *path, *option;
    const char *content_type;
    const struct source *snapshot, *other; /* the latter only to compare */
};

static int reply_from_reader(struct request *request, const struct question *question,
                             struct err *e)
{
    struct service *service = request_service(request);
    const struct task_spec task = {.program = question->builtin,
                                   .flags = OPEN_AS_ROOT | OPEN_WITH_OUTPUT,
                                   .failure_reason = "file_error",
                                   .missing_file_is_404 = true};
    if (path_check(question->path, "path", e) < 0)
        return err_code(e);
    AUTO(reading_close_drop) struct reading *reading = calloc(1, sizeof *reading);
    if (!reading)
        return err_no_memory(e);
    activity_note(service, request_project(request), request_actor(request), "snapshot.read",
                  question->snapshot->record.id);
    if (snapshot_reader_open(service, question->snapshot, question->other, &reading->reader, e) <
            0 ||
        transfer_start(&reading->transfer, snapshot_reader_guest(reading->reader), task,
                       json_pack("[ss*]", question->path, question->option), e) < 0)
        return err_code(e);
    reading->deadline = clock_steady_ms() + READING_TIME_LIMIT_MS;
    struct hearsay_source source = {TAKE(reading), send_more, reading_close};
    return reply_hearsay(request, question->content_type, source, e);
}

static int open_snapshot(struct request *request, const char *id, struct source *out, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    struct service *service = request_service(request);
    if (snapshot_find_usable(service, request_project(request), id, &row, e) < 0)
        return err_code(e);
    return source_open(service, request_project(request), row.id, "", SOURCE_PUBLISHED, out, e);
}

static int reply_with_path(struct request *request, const char *builtin, const char *content_type,
                           struct err *e)
{
    AUTO(source_close) struct source snapshot = {0};
    const struct question question = {.builtin = builtin,
                                      .path = request_query(request, "path"),
                                      .content_type = content_type,
                                      .snapshot = &snapshot};
    if (open_snapshot(request, request_param(request, "snapshot"), &snapshot, e) < 0)
        return err_code(e);
    return reply_from_reader(request, &question, e);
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
    const struct question question = {.builtin = "disk-compare",
                                      .path = path ? path : "/",
                                      .option = quick ? "quick" : NULL,
                                      .content_type = "application/vnd.firsthand.changes",
                                      .snapshot = &later,
                                      .other = &earlier};
    return reply_from_reader(request, &question, e);
}

static const struct route snapshot_file_routes[] = {
    {"GET", SNAPSHOT_PATH "/file", get_file, .access = ACCESS_READ},
    {"GET", SNAPSHOT_PATH "/archive", get_archive, .access = ACCESS_READ},
    {"GET", SNAPSHOT_PATH "/diff", get_diff, .access = ACCESS_READ},
    {0},
};
REGISTER_ROUTES(snapshot_file_routes);
