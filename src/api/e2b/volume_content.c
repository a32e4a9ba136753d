/* /volumecontent: the files of one volume, under that volume's token. */
#include <sys/param.h>

#include "api/authentication.h"
#include "api/e2b/e2b.h"
#include "api/e2b/identity.h"
#include "api/e2b/replies.h"
#include "api/e2b/volume_call.h"
#include "api/transfer.h"
#include "base/account.h"
#include "base/text.h"

#define PREFIX "/volumecontent/"
#define VOLUME_PATH PREFIX "{volume}"

enum { BATCH_SIZE = 32 << 10, MAX_MODE = 07777 };

static int read_options(const struct request *request, struct volume_options *out, struct err *e)
{
    bool force;
    *out =
        (struct volume_options){NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, request_query(request, "force")};
    if (e2b_query_number(request, "uid", ACCOUNT_MAX_ID, &out->uid, e) < 0 ||
        e2b_query_number(request, "gid", ACCOUNT_MAX_ID, &out->gid, e) < 0 ||
        e2b_query_number(request, "mode", MAX_MODE, &out->mode, e) < 0)
        return err_code(e);
    return request_query_flag(request, "force", &force, e);
}

static int reply_entry(struct request *request, struct volume_call *call, unsigned status,
                       struct err *e)
{
    if (volume_call_finish(call, request, true, e) < 0)
        return err_code(e);
    return reply_json_status(request, status, volume_entry_json(&call->file.entry), e);
}

static int call_on_path(struct request *request, const char *builtin,
                        const struct volume_options *options, unsigned status, struct err *e)
{
    AUTO_VOLUME_CALL struct volume_call *call = NULL;
    const struct file_spec spec = {builtin, .gives = RECORD_OWN};
    return volume_call_start(request, spec, options, &call, e) < 0
               ? err_code(e)
               : reply_entry(request, call, status, e);
}

static int stat_path(struct request *request, struct err *e)
{
    return call_on_path(request, "drive-stat", NULL, 200, e);
}

static int make_directory(struct request *request, struct err *e)
{
    struct volume_options options;
    return read_options(request, &options, e) < 0
               ? err_code(e)
               : call_on_path(request, "drive-mkdir", &options, 201, e);
}

static int64_t number_in(const json_t *body, const char *key)
{
    return json_is_integer(json_object_get(body, key)) ? json_int(body, key) : NOT_GIVEN;
}

static int change_path(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"uid", FIELD_INTEGER, 0, ACCOUNT_MAX_ID, .nullable = true},
        {"gid", FIELD_INTEGER, 0, ACCOUNT_MAX_ID, .nullable = true},
        {"mode", FIELD_INTEGER, 0, MAX_MODE, .nullable = true},
        {0}};
    const json_t *body = request_body(request);
    const struct volume_options options = {number_in(body, "uid"), number_in(body, "gid"),
                                           number_in(body, "mode"), NULL};
    return fields_check(body, fields, NULL, e) < 0
               ? err_code(e)
               : call_on_path(request, "drive-change", &options, 200, e);
}

static int remove_path(struct request *request, struct err *e)
{
    AUTO_VOLUME_CALL struct volume_call *call = NULL;
    const struct file_spec spec = {"drive-remove", .gives = RECORD_OWN};
    if (volume_call_start(request, spec, NULL, &call, e) < 0 ||
        volume_call_finish(call, request, false, e) < 0)
        return err_code(e);
    return e2b_reply_empty(request, 204, e);
}

/* It begins with the entry that the call already has. A failure can only close the connection. */
static ssize_t add_entries(void *state, struct hearsay *body)
{
    struct volume_call *call = state;
    struct err e;
    int found = 1;
    while (found > 0 && hearsay_length(body) < BATCH_SIZE) {
        bool is_first = !call->file.has_listed;
        found = is_first ? 1 : e2b_file_call_next(&call->file, &e);
        if (found > 0 && (!hearsay_add_text(body, is_first ? "[" : ",") ||
                          !hearsay_add_json_line(body, volume_entry_json(&call->file.entry))))
            return -ENOMEM;
        call->file.has_listed = true;
    }
    if (found != 0)
        return found == -EAGAIN && hearsay_length(body) > 0 ? 1 : found;
    volume_call_release(call);
    return hearsay_add_text(body, "]") ? 0 : -ENOMEM;
}

static int list_directory(struct request *request, struct err *e)
{
    AUTO_VOLUME_CALL struct volume_call *call = NULL;
    int64_t depth = 1;
    if (e2b_query_number(request, "depth", UINT32_MAX, &depth, e) < 0)
        return err_code(e);
    const struct file_spec spec = {"drive-list", .gives = RECORD_ENTRY,
                                   .depth = (unsigned)MAX(1, MIN(depth, FILE_MAX_DEPTH))};
    if (volume_call_start(request, spec, NULL, &call, e) < 0)
        return err_code(e);
    /* Until the first entry, a failure can still have a status. */
    int found;
    while ((found = e2b_file_call_next(&call->file, e)) == -EAGAIN &&
           !request_is_abandoned(request))
        continue;
    if (found < 0)
        return found == -EAGAIN ? err_guest_silent(e) : found;
    if (found == 0)
        return reply_json(request, json_array(), e);
    return reply_hearsay(request, "application/json",
                         (struct hearsay_source){TAKE(call), add_entries, volume_call_free}, e);
}

static ssize_t send_more(void *state, struct hearsay *body)
{
    struct volume_call *call = state;
    struct transfer transfer = {file_task_stream(call->file.task), call->file.give_up_at};
    ssize_t count = transfer_download(&transfer, body);
    call->file.give_up_at = transfer.give_up_at;
    if (count == 0)
        volume_call_release(call);
    return count;
}

static int download(struct request *request, struct err *e)
{
    AUTO_VOLUME_CALL struct volume_call *call = NULL;
    if (volume_call_start(request, (struct file_spec){.builtin = "drive-read"}, NULL, &call, e) < 0)
        return err_code(e);
    return reply_hearsay(request, "application/octet-stream",
                         (struct hearsay_source){TAKE(call), send_more, volume_call_free}, e);
}

static int take_bytes(void *state, const void *bytes, size_t length, struct err *e)
{
    struct volume_call *call = state;
    int result = transfer_upload(&(struct transfer){.stream = file_task_stream(call->file.task)},
                                 bytes, length, e);
    if (result < 0)
        volume_call_release(call);
    return result;
}

static int finish_upload(void *state, struct request *request, struct err *e)
{
    struct volume_call *call = state;
    stream_end_input(file_task_stream(call->file.task));
    return reply_entry(request, call, 201, e);
}

static int upload(struct request *request, struct err *e)
{
    AUTO_VOLUME_CALL struct volume_call *call = NULL;
    const struct file_spec spec = {"drive-write", .gives = RECORD_OWN, .takes_input = true};
    struct volume_options options;
    if (read_options(request, &options, e) < 0 ||
        volume_call_start(request, spec, &options, &call, e) < 0)
        return err_code(e);
    return request_receive(
        request, (struct body_sink){TAKE(call), take_bytes, finish_upload, volume_call_free},
        TRANSFER_UPLOAD_LIMIT, e);
}

/* The token is checked first, so only its holder learns whether a volume exists. */
static int authenticate(struct request *request, enum access access, struct err *e)
{
    struct service *service = request_service(request);
    const char *id = request_param(request, "volume");
    int found = e2b_token_matches(service, TOKEN_FOR_VOLUME, id, request_bearer_token(request), e);
    if (found <= 0)
        return found < 0 ? found
                         : err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED,
                                      "send the volume's token, as `Authorization: Bearer TOKEN`");
    struct drive_row *drive = calloc(1, sizeof *drive);
    if (!drive)
        return err_no_memory(e);
    request_keep(request, drive, free);
    if ((found = row_get(service->db, &drive_table, id, drive, e)) <= 0)
        return found < 0 ? found : err_not_found(e, "the volume was not found");
    return authenticate_holder(request, drive->project_id, e);
}

static void describe_error(const struct err *failure, struct api_error *out)
{
    e2b_describe_error(failure, out);
    if (failure->reason == REFUSED_DISK_FULL)
        out->status = 507;
}

/* The REST API refuses every other path under the prefix. */
static bool takes(const struct request *request)
{
    static const char *const kinds[] = {"/file", "/dir", "/path"};
    const char *id = text_after(request_target(request), PREFIX);
    for (size_t i = 0; id && i < COUNT_OF(kinds); i++) {
        const char *rest = text_after(id + strcspn(id, "/?"), kinds[i]);
        if (rest && (!*rest || *rest == '?'))
            return true;
    }
    return false;
}

static const struct route routes[] = {
    {"GET", VOLUME_PATH "/file", download, ACCESS_HOLDER, .runs_on = volume_host},
    {"PUT", VOLUME_PATH "/file", upload, ACCESS_HOLDER, .runs_on = volume_host,
     .streams_body = true, .activity = "drive.write"},
    {"GET", VOLUME_PATH "/dir", list_directory, ACCESS_HOLDER, .runs_on = volume_host},
    {"POST", VOLUME_PATH "/dir", make_directory, ACCESS_HOLDER, .runs_on = volume_host,
     .activity = "drive.write", .ignores_body = true},
    {"GET", VOLUME_PATH "/path", stat_path, ACCESS_HOLDER, .runs_on = volume_host},
    {"PATCH", VOLUME_PATH "/path", change_path, ACCESS_HOLDER, .runs_on = volume_host,
     .activity = "drive.write"},
    {"DELETE", VOLUME_PATH "/path", remove_path, ACCESS_HOLDER, .runs_on = volume_host,
     .activity = "drive.write"},
    {0},
};

static const struct route *const tables[] = {routes, NULL};

const struct api e2b_volume_content_api = {.tables = tables,
                                           .accesses = MAY(ACCESS_HOLDER),
                                           .authenticate = authenticate,
                                           .describe_error = describe_error,
                                           .reply_error = e2b_reply_error,
                                           .takes = takes};
