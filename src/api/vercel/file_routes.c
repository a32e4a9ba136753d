/* Files. Their bytes and archives pass through unread: the agent does the work, in the guest. */
#include "api/transfer.h"
#include "api/vercel/held_command.h"
#include "api/vercel/sdk1.h"
#include "api/vercel/vercel.h"
#include "base/fields.h"
#include "cleanrun/paths.h"
#include "guest/result_file.h"
#include "guest/session.h"

struct file_call {
    struct transfer transfer;
    struct live_session *session;
};

static void file_call_close(void *state)
{
    struct file_call *call = state;
    transfer_end(&call->transfer);
    session_release_drop(&call->session);
    free(call);
}
DEFINE_DROP(struct file_call *, file_call_close)
#define AUTO_FILE_CALL AUTO(file_call_close_drop)

static int file_call_open(struct request *request, struct file_call **out, struct err *e)
{
    *out = calloc(1, sizeof **out);
    return *out ? hold_requested_session(request, &(*out)->session, e) : err_no_memory(e);
}

/* Runs a built-in of the agent's on one path. */
static int file_call_start(struct file_call *call, struct task_spec task, const char *cwd,
                           const char *path, const json_t *exclude, struct err *e)
{
    char whole[PATH_MAX];
    struct guest *guest = session_guest(call->session);
    if (guest_resolve_path(guest, cwd, path, whole, e) < 0)
        return err_code(e);
    return transfer_start(&call->transfer, guest, task, args_with_exclusions(whole, "", exclude),
                          e);
}

static int reply_when_done(void *state, struct request *request, struct err *e)
{
    struct file_call *call = state;
    return transfer_finish(&call->transfer, request, e) < 0 ? err_code(e)
                                                            : reply_json(request, json_object(), e);
}

static int write_files(struct request *request, struct err *e)
{
    struct task_spec task = {.program = "unpack",
                             .flags = OPEN_WITH_INPUT | OPEN_MAKE_DIRECTORY,
                             .failure_reason = REFUSED_WRITE_FILE_FAILED};
    AUTO_FILE_CALL struct file_call *call = NULL;
    if (file_call_open(request, &call, e) < 0)
        return err_code(e);
    note_request_to_guest(request, "file.write");
    if (file_call_start(call, task, request_header(request, "x-cwd"), NULL, NULL, e) < 0)
        return err_code(e);
    struct body_sink sink = {TAKE(call), transfer_upload, reply_when_done, file_call_close};
    return request_receive(request, sink, TRANSFER_UPLOAD_LIMIT, e);
}

#define PATH_FIELDS                                                                                \
    {"path", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},                                       \
    {                                                                                              \
        "cwd", FIELD_TEXT, 0, PATH_MAX - 1, .nullable = true                                       \
    }

static int reply_with_path(struct request *request, const struct field *fields, const char *builtin,
                           const char *content_type, struct err *e)
{
    const json_t *body = request_body(request), *exclude = json_object_get(body, "exclude");
    struct task_spec task = {.program = builtin,
                             .flags = OPEN_WITH_OUTPUT,
                             .failure_reason = REFUSED_FILE_ERROR,
                             .missing_file_is_not_found = true};
    AUTO_FILE_CALL struct file_call *call = NULL;
    if (file_call_open(request, &call, e) < 0 || fields_check(body, fields, NULL, e) < 0 ||
        patterns_check(exclude, e) < 0 ||
        file_call_start(call, task, json_text(body, "cwd"), json_text(body, "path"), exclude, e) <
            0)
        return err_code(e);
    struct hearsay_source source = {TAKE(call), transfer_download, file_call_close};
    return reply_hearsay(request, content_type, source, e);
}

static int read_file(struct request *request, struct err *e)
{
    static const struct field fields[] = {PATH_FIELDS, {0}};
    return reply_with_path(request, fields, "read", "application/octet-stream", e);
}

static int read_archive(struct request *request, struct err *e)
{
    static const struct field fields[] = {PATH_FIELDS, FIELD_EXCLUDE, {0}};
    return reply_with_path(request, fields, "pack", "application/x-tar", e);
}

static int make_directory(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        PATH_FIELDS, {.name = "recursive", .type = FIELD_FLAG}, {0}};
    const json_t *body = request_body(request);
    struct task_spec task = {.program = json_flag(body, "recursive") ? "mkdir-all" : "mkdir",
                             .flags = OPEN_MAKE_DIRECTORY,
                             .failure_reason = REFUSED_FILE_ERROR};
    AUTO_FILE_CALL struct file_call *call = NULL;
    if (file_call_open(request, &call, e) < 0 || fields_check(body, fields, NULL, e) < 0)
        return err_code(e);
    note_request_to_guest(request, "file.mkdir");
    if (file_call_start(call, task, json_text(body, "cwd"), json_text(body, "path"), NULL, e) < 0)
        return err_code(e);
    return reply_when_done(call, request, e);
}

const struct route vercel_file_routes[] = {
    {"POST", SESSION_PATH "/fs/write", write_files, ACCESS_WRITE, .runs_on = session_host,
     .streams_body = true, .scoped = session_in_scope},
    {"POST", SESSION_PATH "/fs/read", read_file, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {"POST", SESSION_PATH "/fs/archive", read_archive, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {"POST", SESSION_PATH "/fs/mkdir", make_directory, ACCESS_WRITE, .runs_on = session_host,
     .scoped = session_in_scope},

    {"POST", SDK1_SESSION_PATH "/fs/write", write_files, ACCESS_WRITE, .runs_on = session_host,
     .streams_body = true, .scoped = session_in_scope},
    {"POST", SDK1_SESSION_PATH "/fs/read", read_file, ACCESS_READ, .runs_on = session_host,
     .scoped = session_in_scope},
    {"POST", SDK1_SESSION_PATH "/fs/mkdir", make_directory, ACCESS_WRITE, .runs_on = session_host,
     .scoped = session_in_scope},
    {0},
};
