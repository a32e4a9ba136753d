/* Imports a tenant's tar as a snapshot. A guest unpacks it, and the host never reads it. */
#include "api/transfer.h"
#include "api/vercel/objects.h"
#include "api/vercel/settings.h"
#include "api/vercel/vercel.h"
#include "base/fields.h"
#include "base/text.h"
#include "guest/session.h"
#include "project/activity.h"
#include "sandbox/access.h"
#include "sandbox/admission.h"
#include "sandbox/exclusive.h"

#define IMPORT_TIME_LIMIT_MS (4 * HOUR_MS)
enum { IMPORT_MEMORY_MB = 256 };

struct snapshot_import {
    struct transfer transfer;
    struct exclusive_sandbox exclusive;
    int64_t lifetime;
};

static void import_close(void *state)
{
    struct snapshot_import *import = state;
    transfer_end(&import->transfer);
    exclusive_close(&import->exclusive);
    free(import);
}
DEFINE_DROP(struct snapshot_import *, import_close)

static int finish_import(void *state, struct request *request, struct err *e)
{
    struct snapshot_import *import = state;
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    int result = transfer_finish(&import->transfer, request, e);
    if (result == 0)
        result =
            exclusive_snapshot(&import->exclusive, METHOD_MANUAL, import->lifetime, &snapshot, e);
    /* The sandbox goes before the reply, so that the client's next call finds room. */
    transfer_end(&import->transfer);
    exclusive_close(&import->exclusive);
    if (result < 0)
        return result;
    return reply_json(request, json_pack("{so}", "snapshot", snapshot_json(&snapshot)), e);
}

static int read_lifetime(const struct request *request, struct snapshot_import *import,
                         struct err *e)
{
    const char *text = request_query(request, "expiration");
    uint64_t lifetime = 0;
    if (text && (!text_to_u64(text, &lifetime) || lifetime > MAX_SNAPSHOT_LIFETIME))
        return err_bad_request(e, "`expiration` must be 0, or milliseconds up to 100 years");
    import->lifetime = text ? (int64_t)lifetime : LIFETIME_UNSET;
    return 0;
}

static int start_sandbox(struct request *request, struct exclusive_sandbox *out, struct err *e)
{
    static const struct field fields[] = {{"image", FIELD_TEXT, .min = 1, .max = 255},
                                          {"snapshotId", FIELD_TEXT, .min = 1, .max = 255},
                                          {0}};
    const char *image = request_query(request, "image"),
               *base = request_query(request, "snapshotId");
    AUTO_JSON json_t *names = json_pack("{ss* ss*}", "image", image, "snapshotId", base);
    AUTO(sandbox_spec_clear) struct sandbox_spec spec = {0};
    PATCH(&spec.settings, VCPUS, vcpus) = 1;
    PATCH(&spec.settings, MEMORY, memory_mb) = IMPORT_MEMORY_MB;
    PATCH(&spec.settings, TIMEOUT, timeout) = IMPORT_TIME_LIMIT_MS;
    PATCH(&spec.settings, NETWORK, network_policy).mode = NETWORK_DENY_ALL;
    if (!names)
        return err_no_memory(e);
    if (fields_check(names, fields, NULL, e) < 0 || vercel_set_source(image, base, &spec, e) < 0)
        return err_code(e);
    int result = exclusive_open(request_service(request), request_project(request), &spec, out, e);
    /* Once a session was admitted, its guest must not keep the import off the record by failing. */
    if (*out->view.sandbox.session_id)
        activity_note(request_service(request), request_project(request), request_actor(request),
                      "snapshot.import", out->view.sandbox.session_id);
    return result;
}

static int start_import(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    AUTO(import_close_drop) struct snapshot_import *import = calloc(1, sizeof *import);
    char directory[PATH_MAX];
    bool sudo;
    if (!import)
        return err_no_memory(e);
    if (request_query_flag(request, "sudo", &sudo, e) < 0 ||
        read_lifetime(request, import, e) < 0 ||
        admission_check_store(service, request_project(request), e) < 0 ||
        start_sandbox(request, &import->exclusive, e) < 0)
        return err_code(e);

    struct guest *guest = session_guest(import->exclusive.session);
    const struct task_spec task = {.program = "unpack",
                                   .flags = OPEN_WITH_INPUT | (sudo ? OPEN_AS_ROOT : 0),
                                   .failure_reason = REFUSED_IMPORT_FAILED};
    if (guest_resolve_path(guest, request_query(request, "directory"), NULL, directory, e) < 0 ||
        transfer_start(&import->transfer, guest, task, json_pack("[s]", directory), e) < 0)
        return err_code(e);
    struct body_sink sink = {TAKE(import), transfer_upload, finish_import, import_close};
    return request_receive(request, sink, TRANSFER_UPLOAD_LIMIT, e);
}

static int host_for_import(const struct request *request, struct host_choice *out, struct err *e)
{
    const char *base = request_query(request, "snapshotId");
    return choose_with_room(request, &base, 1, 0, out, e);
}

const struct route vercel_import_routes[] = {
    {"POST", "/v2/sandboxes/snapshots/import", start_import, ACCESS_WRITE,
     .runs_on = host_for_import, .streams_body = true},
    {0},
};
