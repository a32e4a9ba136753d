#include "api/e2b/volume_call.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "api/e2b/replies.h"
#include "base/text.h"

const struct drive_row *volume_of(const struct request *request)
{
    return request_kept(request);
}

static bool writes(const struct request *request)
{
    return !text_equal(request_method(request), "GET");
}

int volume_host(const struct request *request, struct host_choice *out, struct err *e)
{
    out->may_run_here = true;
    return drive_access_placement(request_service(request), volume_of(request), writes(request),
                                  &out->destination, e);
}

static bool pause_for_drive(void *request)
{
    enum { PAUSE_MS = 50 };
    clock_sleep_ms(PAUSE_MS);
    return !request_is_abandoned(request);
}

static int read_path(const struct request *request, char out[static PATH_MAX], struct err *e)
{
    const char *path = request_query(request, "path");
    if (!path || !*path)
        return err_bad_request(e, "the query needs a `path`");
    if (!text_format(out, PATH_MAX, "%s%s", *path == '/' ? "" : "/", path) ||
        !text_is_utf8(out, strlen(out)))
        return err_bad_request(e, "`path` is UTF-8, of at most %d bytes", PATH_MAX - 2);
    return 0;
}

static json_t *number_argument(int64_t number)
{
    return number == NOT_GIVEN ? json_string("") : json_sprintf("%" PRId64, number);
}

int volume_call_start(struct request *request, struct file_spec spec,
                      const struct volume_options *options, struct volume_call **out, struct err *e)
{
    static const struct volume_options none = {NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NULL};
    struct volume_call *call = *out = calloc(1, sizeof *call);
    char path[PATH_MAX];
    if (!call)
        return err_no_memory(e);
    if (read_path(request, path, e) < 0 ||
        drive_access_open(request_service(request), volume_of(request), writes(request),
                          &(struct visitor){request, pause_for_drive}, &call->access, e) < 0)
        return err_code(e);
    request_set_object(request, volume_of(request)->name);
    options = options ? options : &none;
    AUTO_JSON json_t *arguments =
        json_pack("[o s o o o s o]", number_argument(call->access.mount),
                  call->access.is_first ? "new" : "", number_argument(options->uid),
                  number_argument(options->gid), number_argument(options->mode),
                  options->force ? options->force : "", number_argument(spec.depth));
    spec.path = path;
    spec.options = arguments;
    call->file.session = call->access.session;
    return arguments ? e2b_file_call_start(&call->file, spec, e) : err_no_memory(e);
}

int volume_call_finish(struct volume_call *call, const struct request *request, bool has_entry,
                       struct err *e)
{
    int result = e2b_file_call_finish(&call->file, request, has_entry, e);
    file_task_close(TAKE(call->file.task));
    if (result == 0 && writes(request))
        result = drive_access_save(&call->access, e);
    volume_call_release(call);
    return result;
}

void volume_call_release(struct volume_call *call)
{
    if (call->file.task)
        file_task_close(TAKE(call->file.task));
    call->file.session = NULL;
    drive_access_close(&call->access);
}

void volume_call_free(void *state)
{
    AUTO_FREE struct volume_call *call = state;
    volume_call_release(call);
    file_entry_clear(&call->file.entry);
}

json_t *volume_entry_json(const struct file_entry *entry)
{
    const char *type = entry->is_link         ? "symlink"
                       : S_ISREG(entry->mode) ? "file"
                       : S_ISDIR(entry->mode) ? "directory"
                                              : "unknown";
    /* clang-format off */
    return json_pack("{so so ss sI si sI sI so so so sO* s[sssssssssss]}",
        "name", e2b_path_json(entry->path + entry->name_at), "path", e2b_path_json(entry->path),
        "type", type, "size", (json_int_t)entry->size, "mode", (int)(entry->mode & 07777),
        "uid", (json_int_t)entry->uid, "gid", (json_int_t)entry->gid,
        "atime", e2b_time(entry->accessed_at), "mtime", e2b_time(entry->modified_at),
        "ctime", e2b_time(entry->changed_at), "target", entry->is_link ? entry->target : NULL,
        "guestReported", "name", "path", "type", "size", "mode", "uid", "gid", "atime", "mtime",
                         "ctime", "target");
    /* clang-format on */
}
