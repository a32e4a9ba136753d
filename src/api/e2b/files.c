#include "api/e2b/files.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "api/e2b/replies.h"
#include "api/e2b/rpc.h"

int e2b_file_call_new(struct request *request, struct e2b_file_call **out, struct err *e)
{
    *out = calloc(1, sizeof **out);
    return *out ? e2b_target_hold(request, &(*out)->session, e) : err_no_memory(e);
}

void e2b_file_call_free(void *state)
{
    AUTO_FREE struct e2b_file_call *call = state;
    file_task_close_drop(&call->task);
    file_entry_clear(&call->entry);
    session_release_drop(&call->session);
}

int e2b_file_call_start(struct e2b_file_call *call, struct file_spec spec, struct err *e)
{
    if (call->task)
        file_task_close(TAKE(call->task));
    spec.path = spec.path ? spec.path : "";
    spec.user = spec.user ? spec.user : "";
    call->give_up_at = clock_steady_ms() + FILE_TIMEOUT_MS;
    return file_task_open(session_guest(call->session), &spec, &call->task, e);
}

int e2b_file_call_start_rpc(struct request *request, struct e2b_file_call *call,
                            struct file_spec spec, struct err *e)
{
    char user[RPC_USER_SIZE];
    spec.user = user;
    return rpc_user(request, user, e) < 0 ? err_code(e) : e2b_file_call_start(call, spec, e);
}

int e2b_file_call_next(struct e2b_file_call *call, struct err *e)
{
    int64_t now = clock_steady_ms();
    int found = file_task_next(call->task, &call->entry, now + SECOND_MS, e);
    if (found > 0)
        call->give_up_at = now + FILE_TIMEOUT_MS;
    return found == -EAGAIN && now >= call->give_up_at ? err_guest_silent(e) : found;
}

int e2b_file_call_finish(struct e2b_file_call *call, const struct request *request, bool has_entry,
                         struct err *e)
{
    int entries = 0, found;
    call->give_up_at = clock_steady_ms() + FILE_TIMEOUT_MS;
    while (entries <= has_entry && (found = e2b_file_call_next(call, e)) != 0) {
        if (found == -EAGAIN && request_is_abandoned(request))
            return err_refuse(e, -ECANCELED, REFUSED_ABANDONED, "the client has gone");
        if (found < 0 && found != -EAGAIN)
            return found;
        entries += found > 0;
    }
    return entries == has_entry ? 0
                                : err_refuse(e, -EPIPE, REFUSED_GUEST_UNAVAILABLE,
                                             "the sandbox's account of its files is malformed");
}

json_t *e2b_path_json(const char *path)
{
    return json_string_lossy(path, strlen(path));
}

static json_t *permissions_json(const struct file_entry *entry)
{
    char text[] = "-rwxrwxrwx";
    text[0] = entry->is_link ? 'L' : S_ISDIR(entry->mode) ? 'd' : '-';
    for (unsigned bit = 0; bit < 9; bit++) {
        if (!(entry->mode & 0400u >> bit))
            text[1 + bit] = '-';
    }
    return json_string(text);
}

json_t *e2b_entry_json(const struct file_entry *entry)
{
    const char *type = S_ISREG(entry->mode)   ? "FILE_TYPE_FILE"
                       : S_ISDIR(entry->mode) ? "FILE_TYPE_DIRECTORY"
                       : S_ISLNK(entry->mode) ? "FILE_TYPE_SYMLINK"
                                              : NULL;
    const char *name = entry->path[1] ? strrchr(entry->path, '/') + 1 : entry->path;
    /* clang-format off */
    return json_pack("{so so ss* so si so sO sO so sO* sb sO*}",
        "name", e2b_path_json(name), "path", e2b_path_json(entry->path), "type", type,
        "size", json_sprintf("%" PRId64, entry->size), "mode", (int)(entry->mode & 0777),
        "permissions", permissions_json(entry), "owner", entry->owner, "group", entry->group,
        "modifiedTime", e2b_time(entry->modified_at),
        "symlinkTarget", entry->is_link ? entry->target : NULL, "isSymlink", entry->is_link,
        "metadata", json_object_size(entry->attributes) ? entry->attributes : NULL);
    /* clang-format on */
}
