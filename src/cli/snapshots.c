/* The commands on snapshots. */
#include "cli/snapshots.h"

#include <stdio.h>

#include "base/id.h"
#include "base/sparse_stream.h"
#include "base/text.h"
#include "client/download.h"
#include "client/settings.h"
#include "client/tenant.h"
#include "command/output.h"
#include "command/progress.h"

static const struct column list_columns[] = {
    {"id", "id", CELL_PLAIN},
    {"sandbox", "sourceSandboxName", CELL_PLAIN},
    {"status", "status", CELL_PLAIN},
    {"size", "sizeBytes", CELL_SIZE},
    {"created", "createdAt", CELL_TIME},
    {"expires", "expiresAt", CELL_TIME},
    {0},
};

static const struct column detail_columns[] = {
    {"id", "id", CELL_PLAIN},
    {"status", "status", CELL_PLAIN},
    {"sandbox", "sourceSandboxName", CELL_PLAIN},
    {"session", "sourceSessionId", CELL_PLAIN},
    {"parent", "parentId", CELL_PLAIN},
    {"storage URL", "storageUrl", CELL_PLAIN},
    {"checksum", "checksum", CELL_PLAIN},
    {"size", "sizeBytes", CELL_SIZE},
    {"disk size", "diskSize", CELL_SIZE},
    {"memory checksum", "memoryChecksum", CELL_PLAIN},
    {"memory size", "memorySizeBytes", CELL_SIZE},
    {"base image", "baseImage", CELL_PLAIN},
    {"writer", "writer", CELL_PLAIN},
    {"consistency", "consistency", CELL_PLAIN},
    {"made", "creationMethod", CELL_PLAIN},
    {"created", "createdAt", CELL_TIME},
    {"last used", "lastUsedAt", CELL_TIME},
    {"expires", "expiresAt", CELL_TIME},
    {0},
};

static const struct column verdict_columns[] = {
    {"verified", "verified", CELL_PLAIN},
    {"checksum", "checksum", CELL_PLAIN},
    {"blocks", "blocks", CELL_PLAIN},
    {0},
};

int snapshot_id_check(const char *id, struct err *e)
{
    if (text_after(id, ID_SNAPSHOT "_"))
        return 0;
    return err_set(e, -EINVAL,
                   "\"%s\" is not a snapshot's id\n`firsthand snapshot ls` lists the ids.", id);
}

/* Checks that the first operand is a snapshot's id, and opens a client. */
static int open_for_snapshot(const struct call *call, struct client **client, struct err *e)
{
    return snapshot_id_check(call->operands[0], e) < 0 ? err_code(e) : client_open(call, client, e);
}

static int create_snapshot(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *body = json_object(), *envelope = NULL, *reply = NULL;
    if (settings_read_duration(call, "expires", body, "expiration", e) < 0 ||
        client_open(call, &client, e) < 0 ||
        tenant_resume(client, call->operands[0], &envelope, e) < 0)
        return err_code(e);
    bool keep_running = !call_has(call, "stop") && !json_flag(envelope, "resumed");
    /* A sandbox that was found paused would otherwise lose its processes. */
    bool was_paused = json_flag(envelope, "resumed") &&
                      json_flag(json_object_get(envelope, "session"), "processesRestored");
    if (json_object_set_new(body, "keepRunning", json_boolean(keep_running)) < 0 ||
        ((was_paused || call_has(call, "processes")) &&
         json_object_set_new(body, "processes", json_true()) < 0))
        return err_no_memory(e);
    const char *path =
        API_PATH("/v2/sandboxes/sessions/%s/snapshot", envelope_session_id(envelope));
    if (tenant_call_slow(client, "Snapshotting", "POST", path, body, &reply, e) < 0)
        return err_code(e);
    const json_t *snapshot = json_object_get(reply, "snapshot");
    return call_has(call, "json") ? print_json(snapshot, e)
                                  : print_line(json_text(snapshot, "id"), e);
}

static int list_snapshots(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *snapshots = NULL;
    const char *name = call->operands[0];
    const char *path = name ? API_PATH("/v2/sandboxes/snapshots?limit=50&name=%s", name)
                            : "/v2/sandboxes/snapshots?limit=50";
    if (client_open(call, &client, e) < 0 ||
        client_list(client, path, "snapshots", &snapshots, e) < 0)
        return err_code(e);
    for (size_t i = json_array_size(snapshots); i-- > 0 && !call_has(call, "all");) {
        if (!text_equal(json_text(json_array_get(snapshots, i), "status"), "created"))
            json_array_remove(snapshots, i);
    }
    return print_result(call, list_columns, snapshots, e);
}

static int show_snapshot(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *reply = NULL;
    bool attestation = call_has(call, "attestation");
    const char *id = call->operands[0];
    const char *path = attestation ? API_PATH(SNAPSHOT "/attestation", id) : API_PATH(SNAPSHOT, id);
    if (open_for_snapshot(call, &client, e) < 0 ||
        client_call(client, "GET", path, NULL, &reply, e) < 0)
        return suggest_listing(e, "snapshot ls");
    return attestation ? print_json(reply, e)
                       : print_result(call, detail_columns, json_object_get(reply, "snapshot"), e);
}

static int verify_snapshot(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *reply = NULL;
    if (open_for_snapshot(call, &client, e) < 0)
        return err_code(e);
    const char *path = API_PATH(SNAPSHOT "/verify", call->operands[0]);
    if (tenant_call_slow(client, "Verifying", "POST", path, NULL, &reply, e) == 0)
        return print_result(call, verdict_columns, reply, e);

    const json_t *error = client_error(client);
    if (!call_has(call, "json") || !text_equal(json_text(error, "code"), "snapshot_damaged"))
        return suggest_listing(e, "snapshot ls");
    reply = json_pack("{s:b,s:O}", "verified", false, "error", error);
    return print_json(reply, e) < 0 ? err_code(e) : EXIT_FINDING;
}

struct disk_export {
    struct sparse_decoder decoder;
    struct progress *progress;
};

static int receive_disk(void *state, const void *bytes, size_t length, struct err *e)
{
    struct disk_export *disk = state;
    progress_add(disk->progress, length);
    return sparse_decode(&disk->decoder, bytes, length, e);
}

static int export_snapshot(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO(download_file_close) struct download_file file = {.fd = -1};
    if (open_for_snapshot(call, &client, e) < 0 ||
        download_file_open(&file, call->operands[1], e) < 0)
        return err_code(e);
    if (file.in_place)
        return err_wrong_call(e, "a disk is mostly holes, so FILE must be a regular file");

    AUTO_PROGRESS struct progress *progress = progress_start("Exporting", PROGRESS_BYTES, 0);
    struct disk_export disk = {{.fd = file.fd, .size_limit = INT64_MAX}, progress};
    struct client_request request = {.method = "GET",
                                     .path = API_PATH(SNAPSHOT "/export", call->operands[0]),
                                     .state = &disk,
                                     .receive = receive_disk};
    int result = client_perform(client, &request, NULL, e);
    if (result == -ECONNRESET)
        return err_set(
            e, result,
            "the export was cut off\n`firsthand snapshot verify %s` shows whether it is damaged.",
            call->operands[0]);
    if (result < 0 || sparse_decode_finish(&disk.decoder, e) < 0)
        return suggest_listing(e, "snapshot ls");
    return download_file_commit(&file, e);
}

static int remove_one(const struct call *call, struct client *client, const char *id,
                      json_t **record, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (snapshot_id_check(id, e) < 0 ||
        client_call(client, "DELETE", API_PATH(SNAPSHOT, id), NULL, &reply, e) < 0)
        return suggest_listing(e, "snapshot ls");
    *record = json_incref(json_object_get(reply, "snapshot"));
    return 0;
}

static int remove_snapshots(const struct call *call, struct err *e)
{
    return tenant_each_operand(call, remove_one, e);
}

static const struct flag create_flags[] = {
    {"processes", .help = "keep its memory too (microVMs only)"},
    {"stop", .help = "stop the sandbox too"},
    {"expires", "DURATION", .help = "delete it once unused this long; 0 is never"},
    FLAG_JSON,
    {0},
};
static const struct flag list_flags[] = {
    {"all", .help = "include deleted and failed ones", .letter = 'a'},
    FLAG_JSON,
    {0},
};
static const struct flag show_flags[] = {
    {"attestation", .help = "print the signed record, as a DSSE envelope"},
    FLAG_JSON,
    {0},
};

static const struct command snapshot_commands[] = {
    {
        .name = "snapshot create",
        .operands = "NAME",
        .summary = "Snapshot a sandbox, and print the snapshot's id",
        .details =
            "A running sandbox goes on running, and a stopped or paused one ends up so again.",
        .flags = {create_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = create_snapshot,
    },
    {
        .name = "snapshot ls",
        .operands = "[NAME]",
        .summary = "List the snapshots of the project or of one sandbox",
        .flags = {list_flags, tenant_flags},
        .max_operands = 1,
        .run = list_snapshots,
    },
    {
        .name = "snapshot show",
        .operands = "ID",
        .summary = "Show a snapshot's record",
        .details = "The host measured or chose every field; none is the guest's word.",
        .flags = {show_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = show_snapshot,
    },
    {
        .name = "snapshot verify",
        .operands = "ID",
        .summary = "Check a snapshot's signature and every block",
        .details = "Exits with 1, and names the cause, if it is damaged.",
        .flags = {json_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = verify_snapshot,
    },
    {
        .name = "snapshot export",
        .operands = "ID FILE",
        .summary = "Write a snapshot's raw disk to a sparse file",
        .details = "`fsverity digest --block-size=65536 FILE` gives the snapshot's checksum. The\n"
                   "sandbox chose these bytes, so do not mount them on a machine that matters.",
        .flags = {tenant_flags},
        .min_operands = 2,
        .max_operands = 2,
        .run = export_snapshot,
    },
    {
        .name = "snapshot rm",
        .operands = "ID...",
        .summary = "Delete snapshots",
        .details = "A stopped sandbox whose current snapshot is deleted can no longer resume.",
        .flags = {json_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .run = remove_snapshots,
    },
    {0},
};
REGISTER_COMMANDS(snapshot_commands);
