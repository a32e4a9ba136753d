/* A tenant's tar becomes a snapshot. A sealed sandbox unpacks it; the host only passes it on. */
#include "api/objects.h"
#include "api/transfer.h"
#include "base/fields.h"
#include "base/text.h"
#include "guest/session.h"
#include "project/activity.h"
#include "sandbox/access.h"
#include "sandbox/admission.h"
#include "sandbox/exclusive.h"
#include "sandbox/settings.h"

#define IMPORT_TIME_LIMIT_MS (4 * HOUR_MS)
enum { IMPORT_MEMORY_MB = 256 };

struct import {
    struct transfer transfer;
    struct sealed sealed;
    bool has_lifetime;
    int64_t lifetime;
};

static void import_close(void *state)
{
    struct import *import = state;
    transfer_end(&import->transfer);
    sealed_close(&import->sealed);
    free(import);
}
DEFINE_DROP(struct import *, import_close)

static int finish_import(void *state, struct request *request, struct err *e)
{
    struct import *import = state;
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    int result = transfer_finish(&import->transfer, request, e);
    if (result == 0)
        result = sealed_snapshot(&import->sealed, import->has_lifetime ? &import->lifetime : NULL,
                                 &snapshot, e);
    /* Before the answer, so that the client's next call finds this sandbox's place free. */
    transfer_end(&import->transfer);
    sealed_close(&import->sealed);
    if (result < 0)
        return result;
    return reply_json(request, json_pack("{so}", "snapshot", snapshot_json(&snapshot)), e);
}

static int read_lifetime(const struct request *request, struct import *import, struct err *e)
{
    const char *text = request_query(request, "expiration");
    uint64_t lifetime = 0;
    if (text && (!text_to_u64(text, &lifetime) || lifetime > MAX_SNAPSHOT_LIFETIME))
        return err_bad_request(e, "`expiration` must be 0, or milliseconds up to 100 years");
    import->has_lifetime = text != NULL;
    import->lifetime = (int64_t)lifetime;
    return 0;
}

static int start_sandbox(struct request *request, struct sealed *out, struct err *e)
{
    const char *base = request_query(request, "snapshotId");
    AUTO_JSON json_t *body =
        json_pack("{ss* so* s{si si} sI s{ss}}", "image", request_query(request, "image"), "source",
                  base ? json_pack("{ss ss}", "type", "snapshot", "snapshotId", base) : NULL,
                  "resources", "vcpus", 1, "memory", IMPORT_MEMORY_MB, "timeout",
                  (json_int_t)IMPORT_TIME_LIMIT_MS, "networkPolicy", "mode", "deny-all");
    if (!body || (base && !json_object_get(body, "source")))
        return err_no_memory(e);
    int result = sealed_open(request_service(request), request_project(request), body, out, e);
    /* Once a session was admitted, its guest must not keep the import off the record by failing. */
    if (*out->view.sandbox.session_id)
        activity_note(request_service(request), request_project(request), request_actor(request),
                      "snapshot.import", out->view.sandbox.session_id);
    return result;
}

static int start_import(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    AUTO(import_close_drop) struct import *import = calloc(1, sizeof *import);
    char directory[PATH_MAX];
    bool sudo;
    if (!import)
        return err_no_memory(e);
    if (request_query_flag(request, "sudo", &sudo, e) < 0 ||
        read_lifetime(request, import, e) < 0 ||
        admission_check_store(service, request_project(request), e) < 0 ||
        start_sandbox(request, &import->sealed, e) < 0)
        return err_code(e);

    struct guest *guest = session_guest(import->sealed.session);
    const struct task_spec task = {.program = "unpack",
                                   .flags = OPEN_WITH_INPUT | (sudo ? OPEN_AS_ROOT : 0),
                                   .failure_reason = "import_failed"};
    if (guest_resolve_path(guest, request_query(request, "directory"), NULL, directory, e) < 0 ||
        transfer_start(&import->transfer, guest, task, json_pack("[s]", directory), e) < 0)
        return err_code(e);
    struct body_sink sink = {TAKE(import), transfer_upload, finish_import, import_close};
    return request_receive(request, sink, TRANSFER_UPLOAD_LIMIT, e);
}

static const struct route import_routes[] = {
    {"POST", SNAPSHOT_IMPORT_PATH, start_import, ACCESS_WRITE, .streams_body = true},
    {0},
};
REGISTER_ROUTES(import_routes);
