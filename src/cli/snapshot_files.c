/* The commands on the files in a snapshot: out of one, into one, and what changed. */
#include <string.h>

#include "base/id.h"
#include "base/text.h"
#include "cli/snapshots.h"
#include "client/download.h"
#include "client/settings.h"
#include "client/tenant.h"
#include "client/upload.h"
#include "command/output.h"
#include "command/progress.h"

/* An ID:PATH argument, in the form that the API takes. */
struct snapshot_path {
    char id[2 * ID_SIZE], path[PATH_MAX];
};

static int read_snapshot_path(const char *word, const char *default_path, struct snapshot_path *out,
                              struct err *e)
{
    const char *colon = strchr(word, ':'), *path = colon ? colon + 1 : default_path;
    if (!path || *path != '/' || !TEXT_COPY(out->path, path))
        return err_wrong_call(e, "give a snapshot and an absolute path, as ID:/PATH");
    for (size_t end = strlen(out->path); end > 1 && out->path[end - 1] == '/';)
        out->path[--end] = '\0';
    TEXT_FORMAT(out->id, "%.*s", (int)strcspn(word, ":"), word);
    return snapshot_id_check(out->id, e);
}

static int explain_truncation(const struct snapshot_path *place, struct err *e)
{
    if (e->code != -ECONNRESET)
        return err_code(e);
    return err_set(e, e->code,
                   "the reader gave up part of the way through %s\n"
                   "The tree may be over 256 directories deep, or its filesystem damaged.",
                   place->path);
}

/* Adds "&key=value", escaped, unless the value is NULL. */
static void add_to_query(struct buf *path, const char *key, const char *value)
{
    const char *pair = value ? API_PATH("%s=%s", key, value) : "";
    path->failed |= !pair;
    if (pair && *pair)
        buf_format(path, "%c%s", strchr(buf_text(path), '?') ? '&' : '?', pair);
}

static int copy_out(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_BUF struct buf target = {0}, path = {0};
    AUTO(download_close) struct client_download download = {.file.fd = -1};
    struct snapshot_path from;
    bool as_tar = call_has(call, "tar");
    if (!as_tar && call_has(call, "exclude"))
        return err_wrong_call(e, "--exclude is for a directory, so add --tar");
    if (read_snapshot_path(call->operands[0], NULL, &from, e) < 0 ||
        download_name(call->operands[1], from.path[1] ? from.path : from.id, as_tar, &target, e) <
            0 ||
        client_open(call, &client, e) < 0 ||
        download_file_open(&download.file, target.bytes, e) < 0)
        return err_code(e);
    if (!download.file.in_place)
        download.progress = progress_start("Reading", PROGRESS_BYTES, 0);
    buf_add_text(&path, API_PATH(SNAPSHOT "/%s", from.id, as_tar ? "archive" : "file"));
    add_to_query(&path, "path", from.path);
    const char *pattern;
    for (size_t i = 0; (pattern = call_value_at(call, "exclude", i)); i++)
        add_to_query(&path, "exclude", pattern);
    struct client_request request = {.method = "GET",
                                     .path = path.failed ? NULL : path.bytes,
                                     .state = &download,
                                     .receive = download_receive};
    if (client_perform(client, &request, NULL, e) == 0)
        return download_file_commit(&download.file, e);
    if (strstr(e->text, "Is a directory"))
        return err_set(e, e->code, "%s\nAdd --tar to fetch it as an archive.", e->text);
    return explain_truncation(&from, e);
}

struct changes {
    struct buf unparsed;
    json_t *list; /* only with --json; otherwise each change is printed as it comes */
    struct progress *progress;
};

static void changes_free(struct changes *changes)
{
    progress_end(changes->progress);
    buf_free(&changes->unparsed);
    json_decref(changes->list);
}

static int malformed_changes(struct err *e)
{
    return err_set(e, -EBADMSG, "the reader's list of changes is malformed");
}

static int take_change(struct changes *changes, const char *record, struct err *e)
{
    const char *kind = text_after(record, "A /")   ? "added"
                       : text_after(record, "D /") ? "deleted"
                       : text_after(record, "M /") ? "modified"
                                                   : NULL;
    if (!kind)
        return malformed_changes(e);
    if (!changes->list) {
        progress_hide(changes->progress);
        int result = print_line(record, e);
        progress_show(changes->progress);
        return result;
    }
    json_t *change = json_pack("{ss so}", "change", kind, "path",
                               json_string_lossy(record + 2, strlen(record + 2)));
    return json_array_append_new(changes->list, change) < 0 ? err_no_memory(e) : 0;
}

static int receive_changes(void *state, const void *bytes, size_t length, struct err *e)
{
    struct changes *changes = state;
    struct buf *unparsed = &changes->unparsed;
    buf_add(unparsed, bytes, length);
    if (buf_check(unparsed, e) < 0)
        return err_code(e);
    size_t used = 0;
    for (const char *end; (end = memchr(unparsed->bytes + used, '\0', unparsed->length - used));
         used = (size_t)(end + 1 - unparsed->bytes)) {
        if (take_change(changes, unparsed->bytes + used, e) < 0)
            return err_code(e);
    }
    buf_consume(unparsed, used);
    return unparsed->length > PATH_MAX + 2 ? malformed_changes(e) : 0;
}

static int show_changes(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_BUF struct buf path = {0};
    AUTO(changes_free) struct changes changes = {0};
    struct snapshot_path later;
    if (read_snapshot_path(call->operands[call->operand_count - 1], "/", &later, e) < 0 ||
        client_open(call, &client, e) < 0)
        return err_code(e);
    if (call_has(call, "json") && !(changes.list = json_array()))
        return err_no_memory(e);
    buf_add_text(&path, API_PATH(SNAPSHOT "/diff", later.id));
    add_to_query(&path, "path", later.path);
    add_to_query(&path, "from", call->operand_count > 1 ? call->operands[0] : NULL);
    add_to_query(&path, "quick", call_has(call, "quick") ? "true" : NULL);

    changes.progress = progress_start("Comparing", PROGRESS_TIME, 0);
    struct client_request request = {.method = "GET",
                                     .path = path.failed ? NULL : path.bytes,
                                     .state = &changes,
                                     .receive = receive_changes};
    if (client_perform(client, &request, NULL, e) < 0)
        return explain_truncation(&later, e);
    progress_end(TAKE(changes.progress));
    if (changes.unparsed.length > 0)
        return malformed_changes(e);
    AUTO_JSON json_t *record =
        json_pack("{sO* s[s]}", "changes", changes.list, "guestReported", "changes");
    return changes.list ? print_json(record, e) : 0;
}

static int read_import_flags(const struct call *call, struct buf *path, struct err *e)
{
    AUTO_JSON json_t *given = json_object();
    char expiration[24];
    if (settings_read_duration(call, "expires", given, "expiration", e) < 0)
        return err_code(e);
    if (call_has(call, "image") && call_has(call, "snapshot"))
        return err_wrong_call(e, "give --image or --snapshot, not both");
    TEXT_FORMAT(expiration, "%jd", (intmax_t)json_int(given, "expiration"));
    buf_add_text(path, "/v2/sandboxes/snapshots/import");
    add_to_query(path, "image", call_value(call, "image"));
    add_to_query(path, "snapshotId", call_value(call, "snapshot"));
    add_to_query(path, "directory", call_value(call, "directory"));
    add_to_query(path, "sudo", call_has(call, "sudo") ? "true" : NULL);
    add_to_query(path, "expiration", call_has(call, "expires") ? expiration : NULL);
    return path->failed ? err_wrong_call(e, "an argument is too long") : 0;
}

static int import_archive(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_BUF struct buf path = {0};
    AUTO_JSON json_t *reply = NULL;
    const char *name = call->operands[0];
    if (read_import_flags(call, &path, e) < 0 || client_open(call, &client, e) < 0)
        return err_code(e);
    int result = upload_archive(client, name, path.bytes, NULL, &reply, e);
    if (result == -EISDIR)
        return err_wrong_call(e, "%s is a directory: tar -c %s | firsthand snapshot import -", name,
                              name);
    if (result < 0)
        return result;
    const json_t *snapshot = json_object_get(reply, "snapshot");
    return call_has(call, "json") ? print_json(snapshot, e)
                                  : print_line(json_text(snapshot, "id"), e);
}

static const struct flag copy_flags[] = {
    {"tar", .help = "write a tar archive of PATH, which may be a directory"},
    FLAG_EXCLUDE,
    {0},
};
static const struct flag diff_flags[] = {
    {"quick", .help = "trust sizes and times, which root in a sandbox can forge"},
    FLAG_JSON,
    {0},
};
static const struct flag import_flags[] = {
    FLAG_IMAGE,
    FLAG_SNAPSHOT,
    {"directory", "DIR", .help = "unpack it there (default: the working directory)", .letter = 'C'},
    {"sudo", .help = "unpack it as root, who then owns the files"},
    {"expires", "DURATION", .help = "delete it once unused this long; 0 is never"},
    FLAG_JSON,
    {0},
};

static const struct command snapshot_file_commands[] = {
    {
        .name = "snapshot cp",
        .operands = "ID:PATH FILE",
        .summary = "Copy a file, or a directory as an archive, out of a snapshot",
        .details = "A throw-away reader does it, so no program from the snapshot runs. Symbolic\n"
                   "links are never followed. Only FILE is written; - is standard output.",
        .flags = {copy_flags, tenant_flags},
        .min_operands = 2,
        .max_operands = 2,
        .run = copy_out,
    },
    {
        .name = "snapshot diff",
        .operands = "[OLD] NEW[:PATH]",
        .summary = "List the paths that were added, deleted or modified in a snapshot",
        .details = "OLD is a snapshot or the word \"image\"; by default it is what NEW's session\n"
                   "began with. Every file beneath PATH is read on both disks, unless --quick.",
        .flags = {diff_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 2,
        .run = show_changes,
    },
    {
        .name = "snapshot import",
        .operands = "FILE",
        .summary = "Unpack a tar archive into a new snapshot, and print its id",
        .details = "FILE may be compressed; - is standard input. It is unpacked inside a guest,\n"
                   "on top of an image or another snapshot.",
        .flags = {import_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = import_archive,
    },
    {0},
};
REGISTER_COMMANDS(snapshot_file_commands);
