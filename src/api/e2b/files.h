/* files.h: what envd's calls on files share: a task in the sandbox, and its entries as JSON. */
#pragma once

#include "api/e2b/address.h"
#include "base/clock.h"
#include "guest/file_task.h"

#define FILESYSTEM_SERVICE "/filesystem.Filesystem/"
#define PATH_FIELD(name)                                                                           \
    {                                                                                              \
        name, FIELD_TEXT, 0, PATH_MAX - 1, .nullable = true                                        \
    }

/* The longest wait without progress. Removing a large tree says nothing until it is done. */
#define FILE_TIMEOUT_MS (4 * MINUTE_MS)

struct e2b_file_call {
    struct live_session *session;
    struct file_task *task;
    struct file_entry entry; /* the latest */
    bool has_listed;         /* the reply to a listing has begun */
    int64_t give_up_at;
};

/* Holds the request's sandbox. */
int e2b_file_call_new(struct request *request, struct e2b_file_call **out, struct err *e);
void e2b_file_call_free(void *call);
DEFINE_DROP(struct e2b_file_call *, e2b_file_call_free)
#define AUTO_FILE_CALL AUTO(e2b_file_call_free_drop)

/* Starts a task, in place of any earlier one. Its path and its user may be NULL for "". */
int e2b_file_call_start(struct e2b_file_call *call, struct file_spec spec, struct err *e);
/* The same for an RPC, whose user is in its headers. */
int e2b_file_call_start_rpc(struct request *request, struct e2b_file_call *call,
                            struct file_spec spec, struct err *e);
/* As file_task_next. It waits about a second, and refuses a guest that has been silent too long. */
int e2b_file_call_next(struct e2b_file_call *call, struct err *e);
/* Waits for the end of a task that gives its path's own entry, or with `has_entry` false, none. */
int e2b_file_call_finish(struct e2b_file_call *call, const struct request *request, bool has_entry,
                         struct err *e);

/* These return NULL if memory ran out. The second takes a name or a path, in any encoding. */
json_t *e2b_entry_json(const struct file_entry *entry);
json_t *e2b_path_json(const char *path);
