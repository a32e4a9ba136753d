/* envd's watches on directories: as a stream, or as a watcher that a client polls. */
#include "api/e2b/e2b.h"
#include "api/e2b/files.h"
#include "api/e2b/rpc.h"
#include "guest/session.h"
#include "guest/watchers.h"

/* A poll takes changes until they come to this much. The rest wait for the next. */
enum { MAX_POLL_BYTES = 1 << 20, POLL_TIMEOUT_MS = 10 * SECOND_MS };

static const struct field watch_fields[] = {PATH_FIELD("path"),
                                            {"recursive", FIELD_FLAG, .nullable = true},
                                            {"includeEntry", FIELD_FLAG, .nullable = true},
                                            {"allowNetworkMounts", FIELD_FLAG, .nullable = true},
                                            {0}};
static const struct field id_fields[] = {{"watcherId", FIELD_TEXT, 0, 255, .required = true}, {0}};

static int start_watch(struct request *request, const json_t *message, struct e2b_file_call **out,
                       struct err *e)
{
    AUTO_JSON json_t *options = json_pack("[ss]", json_flag(message, "recursive") ? "all" : "",
                                          json_flag(message, "includeEntry") ? "yes" : "");
    const struct file_spec spec = {"file-watch", NULL,          json_text(message, "path"),
                                   options,      RECORD_CHANGE, .takes_input = true};
    return e2b_file_call_new(request, out, e) < 0 ? err_code(e)
                                                  : e2b_file_call_start_rpc(request, *out, spec, e);
}

static json_t *event_json(const struct file_entry *entry)
{
    static const char *const types[] = {[FILE_CREATED] = "EVENT_TYPE_CREATE",
                                        [FILE_WRITTEN] = "EVENT_TYPE_WRITE",
                                        [FILE_REMOVED] = "EVENT_TYPE_REMOVE",
                                        [FILE_RENAMED] = "EVENT_TYPE_RENAME",
                                        [FILE_MODE_CHANGED] = "EVENT_TYPE_CHMOD"};
    return json_pack("{so ss so*}", "name", e2b_path_json(entry->path + entry->name_at), "type",
                     types[entry->change], "entry",
                     entry->has_details ? e2b_entry_json(entry) : NULL);
}

/* A stream asks for no marks, so one could only keep the host busy without a word to the client. */
static int add_event(void *state, struct hearsay *body, struct err *e)
{
    struct e2b_file_call *call = state;
    int found = file_task_next(call->task, &call->entry, clock_steady_ms() + SECOND_MS, e);
    if (found <= 0 || call->entry.kind == RECORD_MARK)
        return found > 0 ? 0 : found;
    json_t *message = json_pack("{so s[s]}", "filesystem", event_json(&call->entry),
                                "guestReported", "filesystem");
    return rpc_add_message(body, message, e) < 0 ? err_code(e) : 1;
}

static int watch(struct request *request, struct err *e)
{
    AUTO_JSON json_t *message = NULL;
    AUTO_FILE_CALL struct e2b_file_call *call = NULL;
    int64_t timeout_ms;
    if (rpc_read_message(request, watch_fields, &message, e) < 0 ||
        rpc_timeout(request, &timeout_ms, e) < 0 || start_watch(request, message, &call, e) < 0)
        return err_code(e);
    const struct rpc_stream events = {TAKE(call),
                                      add_event,
                                      e2b_file_call_free,
                                      json_pack("{s{}}", "start"),
                                      json_pack("{s{}}", "keepalive"),
                                      timeout_ms};
    return rpc_reply_stream(request, events, e);
}

static int create_watcher(struct request *request, struct err *e)
{
    AUTO_FILE_CALL struct e2b_file_call *call = NULL;
    char id[ID_SIZE];
    if (fields_check(request_body(request), watch_fields, NULL, e) < 0 ||
        start_watch(request, request_body(request), &call, e) < 0 ||
        watchers_add(guest_watchers(session_guest(call->session)), TAKE(call->task), id, e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{ss}", "watcherId", id), e);
}

/*
 * Asks for a mark and reads up to one, so that the client has every change that was made before its
 * call. A failure that follows some changes is left for the next poll, which meets it again.
 */
static int collect_events(struct file_task *task, struct buf *events, struct err *e)
{
    AUTO_FILE_ENTRY struct file_entry entry = {0};
    int64_t deadline = clock_steady_ms() + POLL_TIMEOUT_MS;
    int found = 1;
    file_task_ask_for_mark(task);
    while (events->length < MAX_POLL_BYTES &&
           (found = file_task_next(task, &entry, deadline, e)) > 0) {
        if (entry.kind == RECORD_MARK)
            return 0;
        AUTO_JSON json_t *event = event_json(&entry);
        buf_add_text(events, events->length ? "," : "");
        json_append(events, event);
    }
    return found < 0 && found != -EAGAIN && events->length == 0 ? found : 0;
}

static int get_events(struct request *request, struct err *e)
{
    AUTO_LIVE_SESSION struct live_session *session = NULL;
    AUTO_BUF struct buf events = {0}, reply = {0};
    struct file_task *task;
    if (fields_check(request_body(request), id_fields, NULL, e) < 0 ||
        reply_reserve(request, 4 * MAX_POLL_BYTES, e) < 0 ||
        e2b_target_hold(request, &session, e) < 0)
        return err_code(e);
    struct watchers *watchers = guest_watchers(session_guest(session));
    int result = watchers_borrow(watchers, json_text(request_body(request), "watcherId"), &task, e);
    if (result > 0) {
        result = collect_events(task, &events, e);
        watchers_give_back(watchers, task);
    }
    buf_format(&reply, "{\"guestReported\":[\"events\"],\"events\":[%s]}", buf_text(&events));
    if (result < 0 || buf_check(&events, e) < 0 || buf_check(&reply, e) < 0)
        return err_code(e);
    return reply_bytes(request, "application/json", reply.bytes, reply.length, e);
}

static int remove_watcher(struct request *request, struct err *e)
{
    AUTO_LIVE_SESSION struct live_session *session = NULL;
    if (fields_check(request_body(request), id_fields, NULL, e) < 0 ||
        e2b_target_hold(request, &session, e) < 0 ||
        watchers_remove(guest_watchers(session_guest(session)),
                        json_text(request_body(request), "watcherId"), e) < 0)
        return err_code(e);
    return reply_json(request, json_object(), e);
}

const struct route e2b_watch_routes[] = {
    {"POST", FILESYSTEM_SERVICE "WatchDir", watch, ACCESS_HOLDER, .runs_on = e2b_target_host,
     .keeps_raw_body = true},
    {"POST", FILESYSTEM_SERVICE "CreateWatcher", create_watcher, ACCESS_HOLDER,
     .runs_on = e2b_target_host},
    {"POST", FILESYSTEM_SERVICE "GetWatcherEvents", get_events, ACCESS_HOLDER,
     .runs_on = e2b_target_host},
    {"POST", FILESYSTEM_SERVICE "RemoveWatcher", remove_watcher, ACCESS_HOLDER,
     .runs_on = e2b_target_host},
    {0},
};
