/* A project's lists of sandboxes, sessions and snapshots. */
#include <string.h>

#include "api/paging.h"
#include "api/vercel/objects.h"
#include "api/vercel/vercel.h"
#include "base/fields.h"
#include "base/text.h"
#include "sandbox/lists.h"

struct tag_names {
    char *names[LIST_MAX_TAGS];
};

static void tag_names_free(struct tag_names *copies)
{
    for (size_t i = 0; i < LIST_MAX_TAGS; i++)
        free(copies->names[i]);
}

static int read_tags(const struct request *request, struct list_query *query,
                     struct tag_names *copies, struct err *e)
{
    const char *tag;
    for (size_t i = 0; (tag = request_query_at(request, "tags", i)); i++) {
        const char *colon = strchr(tag, ':');
        if (!colon || i == LIST_MAX_TAGS)
            return err_bad_request(e, "`tags` is name:value, at most %d times", LIST_MAX_TAGS);
        query->tags[i].name = copies->names[i] = strndup(tag, (size_t)(colon - tag));
        query->tags[i].value = colon + 1;
        if (!copies->names[i])
            return err_no_memory(e);
    }
    return 0;
}

static int read_order(const struct request *request, struct list_query *query, struct err *e)
{
    static const char *const words[] = {[BY_CREATION] = "createdAt",
                                        [BY_NAME] = "name",
                                        [BY_STATUS_CHANGE] = "statusUpdatedAt",
                                        [BY_SNAPSHOT] = "currentSnapshotId"};
    const char *sort = request_query(request, "sortBy");
    for (query->order = 0; query->order < COUNT_OF(words); query->order++) {
        if (!sort || text_equal(sort, words[query->order]))
            return 0;
    }
    return err_bad_request(
        e, "`sortBy` must be createdAt, name, statusUpdatedAt or currentSnapshotId");
}

int vercel_read_status(const struct request *request, struct list_query *query, struct err *e)
{
    static const char *const words[] = {[ANY_STATUS] = "",
                                        [ONLY_RUNNING] = "running",
                                        [ONLY_STOPPING] = "stopping",
                                        [ONLY_STOPPED] = "stopped"};
    const char *status = request_query(request, "status");
    for (query->status = 0; query->status < COUNT_OF(words); query->status++) {
        if (!status || text_equal(status, words[query->status]))
            return 0;
    }
    return err_bad_request(e, "`status` must be running, stopping or stopped");
}

static json_t *render_sandbox(const void *row)
{
    return sandbox_json(row);
}

static json_t *render_session(const void *row)
{
    return session_json(row);
}

static json_t *render_snapshot(const void *row)
{
    return snapshot_json(row);
}

static int list_sandboxes(struct request *request, struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    AUTO(tag_names_free) struct tag_names copies = {0};
    struct list_query query = {LIST_SANDBOXES, request_project(request),
                               .scope = request_scope(request),
                               .name_prefix = request_query(request, "namePrefix")};
    if (list_reply_begin(&list, request, "sandboxes", render_sandbox, e) < 0 ||
        vercel_read_status(request, &query, e) < 0 || read_order(request, &query, e) < 0 ||
        read_tags(request, &query, &copies, e) < 0 ||
        list_visit(request_service(request), &query, &list.page, &list.next, e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

static int list_by_age(struct request *request, enum list_kind kind, const char *key,
                       json_t *(*render)(const void *row), struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    const struct list_query query = {kind, request_project(request),
                                     .scope = request_scope(request),
                                     .sandbox_name = request_query(request, "name")};
    if (list_reply_begin(&list, request, key, render, e) < 0 ||
        list_visit(request_service(request), &query, &list.page, &list.next, e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

static int list_sessions(struct request *request, struct err *e)
{
    return list_by_age(request, LIST_SESSIONS, "sessions", render_session, e);
}

static int list_snapshots(struct request *request, struct err *e)
{
    return list_by_age(request, LIST_SNAPSHOTS, "snapshots", render_snapshot, e);
}

const struct route vercel_list_routes[] = {
    {"GET", "/v2/sandboxes", list_sandboxes, ACCESS_READ, .runs_on = any_host, .answers_head = true,
     .scoped = handler_keeps_scope},
    {"GET", "/v2/sandboxes/sessions", list_sessions, ACCESS_READ, .runs_on = any_host,
     .answers_head = true, .scoped = handler_keeps_scope},
    {"GET", "/v2/sandboxes/snapshots", list_snapshots, ACCESS_READ, .runs_on = any_host,
     .answers_head = true, .scoped = handler_keeps_scope},
    {0},
};
