/* envd's filesystem.Filesystem, but for its watches: looking at paths, and changing them. */
#include <sys/param.h>

#include "api/e2b/e2b.h"
#include "api/e2b/files.h"
#include "api/transfer.h"
#include "base/fields.h"

#define LABEL "\"guestReported\":[\"entries\"]"

enum { BATCH_SIZE = 32 << 10 };

static const struct field path_only[] = {PATH_FIELD("path"), {0}};

/* `verb` is NULL for a call that changes nothing. */
static int open_call(struct request *request, const struct field *fields, const char *verb,
                     struct e2b_file_call **out, struct err *e)
{
    if (fields_check(request_body(request), fields, NULL, e) < 0 ||
        e2b_file_call_new(request, out, e) < 0)
        return err_code(e);
    if (verb)
        e2b_target_note(request, verb);
    return 0;
}

static int reply_entry(struct request *request, struct e2b_file_call *call, struct file_spec spec,
                       struct err *e)
{
    spec.gives = RECORD_OWN;
    if (e2b_file_call_start_rpc(request, call, spec, e) < 0 ||
        e2b_file_call_finish(call, request, true, e) < 0)
        return err_code(e);
    return reply_json(
        request,
        json_pack("{so s[s]}", "entry", e2b_entry_json(&call->entry), "guestReported", "entry"), e);
}

static int call_on_path(struct request *request, const char *builtin, const char *verb,
                        struct err *e)
{
    AUTO_FILE_CALL struct e2b_file_call *call = NULL;
    const struct file_spec spec = {builtin, .path = json_text(request_body(request), "path")};
    return open_call(request, path_only, verb, &call, e) < 0 ? err_code(e)
                                                             : reply_entry(request, call, spec, e);
}

static int stat_path(struct request *request, struct err *e)
{
    return call_on_path(request, "file-stat", NULL, e);
}

static int make_directory(struct request *request, struct err *e)
{
    return call_on_path(request, "file-mkdir", "file.mkdir", e);
}

static int move(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"source", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},
        {"destination", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},
        {0}};
    AUTO_FILE_CALL struct e2b_file_call *call = NULL;
    const json_t *body = request_body(request);
    char source[PATH_MAX];
    if (open_call(request, fields, "file.move", &call, e) < 0 ||
        file_path_for_guest(session_guest(call->session), json_text(body, "source"), source, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *options = json_pack("[s]", source);
    return reply_entry(
        request, call,
        (struct file_spec){"file-move", .path = json_text(body, "destination"), .options = options},
        e);
}

/* An empty path would mean the working directory, which is more often a mistake than a wish. */
static int remove_path(struct request *request, struct err *e)
{
    static const struct field fields[] = {{"path", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},
                                          {0}};
    AUTO_FILE_CALL struct e2b_file_call *call = NULL;
    const struct file_spec spec = {"file-remove", .path = json_text(request_body(request), "path"),
                                   .gives = RECORD_OWN};
    if (open_call(request, fields, "file.remove", &call, e) < 0 ||
        e2b_file_call_start_rpc(request, call, spec, e) < 0 ||
        e2b_file_call_finish(call, request, false, e) < 0)
        return err_code(e);
    return reply_json(request, json_object(), e);
}

/*
 * It begins with the entry that the call already has. A failure here can only close the connection.
 */
static ssize_t add_entries(void *state, struct hearsay *body)
{
    struct e2b_file_call *call = state;
    struct err e;
    int found = 1;
    while (found > 0 && hearsay_length(body) < BATCH_SIZE) {
        bool is_first = !call->has_listed;
        found = is_first ? 1 : e2b_file_call_next(call, &e);
        if (found > 0 && (!hearsay_add_text(body, is_first ? "{" LABEL ",\"entries\":[" : ",") ||
                          !hearsay_add_json_line(body, e2b_entry_json(&call->entry))))
            return -ENOMEM;
        call->has_listed = true;
    }
    if (found == 0)
        return hearsay_add_text(body, "]}") ? 0 : -ENOMEM;
    return found == -EAGAIN && hearsay_length(body) > 0 ? 1 : found;
}

static int list_directory(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        PATH_FIELD("path"), {"depth", FIELD_INTEGER, 0, UINT32_MAX, .nullable = true}, {0}};
    AUTO_FILE_CALL struct e2b_file_call *call = NULL;
    const json_t *body = request_body(request);
    unsigned depth = (unsigned)MAX(1, MIN(json_int(body, "depth"), FILE_MAX_DEPTH));
    AUTO_JSON json_t *options = json_pack("[o]", json_sprintf("%u", depth));
    const struct file_spec spec = {"file-list", NULL,         json_text(body, "path"),
                                   options,     RECORD_ENTRY, .depth = depth};
    if (open_call(request, fields, NULL, &call, e) < 0 ||
        e2b_file_call_start_rpc(request, call, spec, e) < 0)
        return err_code(e);
    /* Until the first entry, a failure can still have a status. */
    int found;
    while ((found = e2b_file_call_next(call, e)) == -EAGAIN && !request_is_abandoned(request))
        continue;
    if (found <= 0)
        return found == -EAGAIN ? err_guest_silent(e)
               : found < 0
                   ? found
                   : reply_json(request,
                                json_pack("{s[s] s[]}", "guestReported", "entries", "entries"), e);
    return reply_hearsay(request, "application/json",
                         (struct hearsay_source){TAKE(call), add_entries, e2b_file_call_free}, e);
}

const struct route e2b_filesystem_routes[] = {
    {"POST", FILESYSTEM_SERVICE "Stat", stat_path, ACCESS_HOLDER, .runs_on = e2b_target_host},
    {"POST", FILESYSTEM_SERVICE "ListDir", list_directory, ACCESS_HOLDER,
     .runs_on = e2b_target_host},
    {"POST", FILESYSTEM_SERVICE "MakeDir", make_directory, ACCESS_HOLDER,
     .runs_on = e2b_target_host},
    {"POST", FILESYSTEM_SERVICE "Move", move, ACCESS_HOLDER, .runs_on = e2b_target_host},
    {"POST", FILESYSTEM_SERVICE "Remove", remove_path, ACCESS_HOLDER, .runs_on = e2b_target_host},
    {0},
};
