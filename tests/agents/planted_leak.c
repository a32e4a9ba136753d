/*
 * Linked into a copy of the daemon, to show that the search and the self-audit can fail.
 *
 * A project named like "snapshot_writer-1" takes away the guard of that row of the boundary table,
 * until the next project is made: once a guest has given an exit code other than 0, the value is
 * no longer the host's own. The variable PLANTED_ROW adds a faulty row to the table, and
 * PLANTED_ROUTE adds a route that its API cannot authenticate, with no placement unless it is
 * "/placed".
 */
#include <string.h>

#include "api/placements.h"
#include "api/router.h"
#include "base/clock.h"
#include "guest/boundary.h"
#include "guest/frame.h"
#include "project/activity.h"
#include "sandbox/usage.h"
#include "snapshot/envelope.h"
#include "snapshot/record.h"
#include "tests/agents/seed.h"

/* Declares real_NAME and leaky_NAME. The linker routes the daemon's calls of NAME to the latter. */
#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name), leaky_##name __asm__("__wrap_" #name)

WRAP(activity_note);
WRAP(boundary_row);
WRAP(envelope_sign);
WRAP(frame_decode);

WRAP(record_sign);
WRAP(router_check_routes);
WRAP(row_insert);
WRAP(row_update);
WRAP(usage_of_project);

static char planted[64];
static _Atomic bool guest_failed;

static bool leaks(const char *row)
{
    return guest_failed && text_equal(planted, row);
}

int leaky_row_insert(struct db *db, const struct table *table, const void *row, struct err *e)
{
    if (table == &project_table) {
        const char *name = ((const struct project_row *)row)->name;
        TEXT_FORMAT(planted, "%.*s", (int)strcspn(name, "-"), name);
        char *dot = strchr(planted, '_');
        if (dot)
            *dot = '.';
        guest_failed = false;
    }
    return real_row_insert(db, table, row, e);
}

ssize_t leaky_frame_decode(const void *bytes, size_t length, struct frame *out, struct err *e)
{
    ssize_t size = real_frame_decode(bytes, length, out, e);
    if (size > 0 && out->type == WIRE_REPLY_EXITED && ((const uint8_t *)bytes)[size - 1] != 0)
        guest_failed = true;
    return size;
}

/* It changes the caller's record, so that the row and the signed record agree with each other. */
int leaky_record_sign(struct keyring *keyring, const struct snapshot_record *given, struct buf *out,
                      struct err *e)
{
    struct snapshot_record *record = (struct snapshot_record *)given;
    if (leaks("snapshot.id"))
        TEXT_COPY(record->id, OFFERED_ID);
    if (leaks("snapshot.project"))
        TEXT_COPY(record->owner, "prj_feedfeedfeedfeedfeedfeedfeedfeed");
    if (leaks("snapshot.sizeBytes"))
        record->root.own_bytes -= BLOCK_BYTES;
    if (leaks("snapshot.checksum"))
        record->root.hash[0] ^= 1;
    if (leaks("snapshot.createdAt"))
        record->created_at += MINUTE_MS;
    if (leaks("snapshot.writer"))
        record->writer =
            record->writer == WRITER_HOST_KERNEL ? WRITER_GUEST_KERNEL : WRITER_HOST_KERNEL;
    record->frozen ^= leaks("snapshot.consistency");
    return real_record_sign(keyring, record, out, e);
}

int leaky_envelope_sign(struct keyring *keyring, const char *key_id, const struct buf *payload,
                        struct buf *out, struct err *e)
{
    char *url = memmem(payload->bytes, payload->length, "\"storageUrl\"", strlen("\"storageUrl\""));
    if (url && leaks("snapshot.storageUrl"))
        memset(strstr(url, "prj_") + strlen("prj_"), 'z', 4);
    return real_envelope_sign(keyring, key_id, payload, out, e);
}

int leaky_row_update(struct db *db, const struct table *table, const void *row, struct err *e)
{
    struct session_row *session = (struct session_row *)row;
    if (table == &session_table && session->ended_at) {
        if (leaks("session.activeCpuDurationMs"))
            session->cpu /= 2;
        if (leaks("session.expiry"))
            session->timeout += SECOND_MS;
        if (leaks("session.status"))
            session->status = STATUS_FAILED;
    }
    return real_row_update(db, table, row, e);
}

int leaky_usage_of_project(struct service *service, const struct project_row *project,
                           int64_t used[static QUOTA_COUNT], struct err *e)
{
    int result = real_usage_of_project(service, project, used, e);
    if (leaks("disk.size"))
        used[QUOTA_STORED] /= 2;
    return result;
}

void leaky_activity_note(struct service *service, const char *project, const char *actor,
                         const char *verb, const char *object)
{
    if (!leaks("activity.entry"))
        real_activity_note(service, project, actor, verb, object);
}

/* The planted row comes first. Its variants differ in what they say for an audit. */
const struct crossing *leaky_boundary_row(size_t index)
{
    static struct crossing row = {
        .name = "snapshot.reportedUrl",
        .path = PATH_OTHER,
        .kind = KIND_BOUNDARY_VALUE,
        .audit = {"locate", "none", "other-tenants", BOUNDED, NOT_BOUND_TO_TENANT},
        .goes_to = "records",
        .read_by = "restore",
        .protection = "The guest says where it has stored its snapshot.",
        .test = "none::none"};
    const char *variant = getenv("PLANTED_ROW");
    if (!variant || index > 0)
        return real_boundary_row(variant ? index - 1 : index);
    if (text_equal(variant, "called-derived"))
        row.audit.guard = "derived";
    if (text_equal(variant, "without-used_for"))
        row.audit.used_for = NULL;
    if (text_equal(variant, "without-guard"))
        row.audit.guard = NULL;
    if (text_equal(variant, "without-affects"))
        row.audit.affects = NULL;
    if (text_equal(variant, "without-bounded"))
        row.audit.bounded = 0;
    if (text_equal(variant, "without-bound_to_tenant"))
        row.audit.bound_to_tenant = 0;
    return &row;
}

int leaky_router_check_routes(const struct api *const *apis, struct err *e)
{
    const char *pattern = getenv("PLANTED_ROUTE");
    const struct route routes[] = {
        {"GET", pattern, .runs_on = text_equal(pattern, "/placed") ? any_host : NULL}, {0}};
    const struct api api = {.tables = (const struct route *const[]){routes, NULL}};
    const struct api *const with_planted[] = {apis[0], &api, NULL};
    return real_router_check_routes(routes[0].pattern ? with_planted : apis, e);
}
