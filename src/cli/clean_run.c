#include "cli/clean_run.h"

#include <fcntl.h>
#include <string.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/snapshots.h"
#include "client/capacity.h"
#include "client/download.h"
#include "client/remote_command.h"
#include "client/run_outputs.h"
#include "client/settings.h"
#include "command/interrupt.h"

#define INPUT_LIMIT MIB

bool clean_run_is_asked_for(const struct call *call)
{
    return call_has(call, "copy-from") || call_has(call, "receipt") || call_has(call, "input") ||
           call_has(call, "output") || call_has(call, "digests") || call_has(call, "exclude");
}

static int check_flags(const struct call *call, struct err *e)
{
    static const char *const lasting[] = {"private-port",  "start",          "ready",
                                          "ready-timeout", "wake-on-visit",  "stop-grace",
                                          "mount",         "keep-snapshots", "snapshots-expire"};
    if (call->operand_count > 0 || call_has(call, "port"))
        return err_wrong_call(e,
                              "nothing can reach a clean run, so it takes no NAME and no --port");
    for (size_t i = 0; i < COUNT_OF(lasting); i++) {
        if (call_has(call, lasting[i]))
            return err_wrong_call(e, "a clean run is one command, so it takes no --%s", lasting[i]);
    }
    if (call_has(call, "exclude") && !call_has(call, "copy-from") && !call_has(call, "output"))
        return err_wrong_call(e, "--exclude applies to --copy-from and --output; give one of them");
    if (call_has(call, "digests") && !call_has(call, "receipt") && !call_has(call, "json"))
        return err_wrong_call(e, "the digests are in the receipt, so add --receipt or --json");
    return 0;
}

static json_t *without_final_slashes(const char *path, size_t length)
{
    while (length > 1 && path[length - 1] == '/')
        length--;
    return json_stringn(path, length);
}

/* The paths in ID:PATH:TARGET are absolute, so ":/" separates them and other colons do not. */
static int read_copy(const char *word, json_t *copies, struct err *e)
{
    const char *path = strstr(word, ":/"), *target = path ? strstr(path + 1, ":/") : NULL;
    if (!path || (target && strstr(target + 1, ":/")))
        return err_wrong_call(
            e, "--copy-from takes ID:PATH or ID:PATH:TARGET, with absolute paths, not \"%s\"",
            word);
    if (snapshot_id_check(word, e) < 0)
        return err_code(e);
    size_t length = target ? (size_t)(target - path - 1) : strlen(path + 1);
    json_t *copy = json_pack("{ss% so so}", "snapshotId", word, (size_t)(path - word), "path",
                             without_final_slashes(path + 1, length), "target",
                             target ? without_final_slashes(target + 1, strlen(target + 1))
                                    : without_final_slashes(path + 1, length));
    if (json_array_append_new(copies, copy) < 0)
        return err_wrong_call(e, "a --copy-from is not valid UTF-8");
    return 0;
}

static int read_input(const char *file, json_t *request, struct err *e)
{
    AUTO_BUF struct buf input = {0}, encoded = {0};
    if ((text_equal(file, "-") ? file_read_fd(STDIN_FILENO, INPUT_LIMIT, &input, e)
                               : file_read(AT_FDCWD, file, INPUT_LIMIT, &input, e)) < 0)
        return err_wrap(e, "--input");
    base64_encode(&encoded, BASE64_STANDARD, buf_text(&input), input.length);
    if (encoded.failed ||
        json_object_set_new(request, "stdin", json_string(buf_text(&encoded))) < 0)
        return err_no_memory(e);
    return 0;
}

static int read_request(const struct call *call, json_t **out, struct err *e)
{
    AUTO_JSON json_t *request = NULL, *settings = NULL, *copies = json_array();
    if (check_flags(call, e) < 0 || remote_command_read(call, &request, e) < 0 ||
        settings_read(call, NULL, &settings, e) < 0 ||
        settings_read_secrets(call, false, settings, e) < 0 ||
        settings_read_text(call, "snapshot", request, "snapshotId", e) < 0)
        return err_code(e);
    /* A clean run's sandbox is never kept and never resumes, whatever the flags say. */
    static const char *const implied[] = {"source", "persistent", "autoResume"};
    for (size_t i = 0; i < COUNT_OF(implied); i++)
        json_object_del(settings, implied[i]);

    const char *word;
    for (size_t i = 0; (word = call_value_at(call, "copy-from", i)); i++) {
        if (read_copy(word, copies, e) < 0 ||
            settings_read_exclusions(call, json_array_get(copies, i), e) < 0)
            return err_code(e);
    }
    if (json_object_update(request, settings) < 0 ||
        json_object_set(request, "copyFrom", copies) < 0 ||
        (call_has(call, "digests") && json_object_set_new(request, "digests", json_true()) < 0))
        return err_no_memory(e);
    if (run_outputs_request(call, request, e) < 0 ||
        (call_has(call, "input") && read_input(call_value(call, "input"), request, e) < 0))
        return err_code(e);
    *out = TAKE(request);
    return 0;
}

static int save_receipt(struct download_file *file, const json_t *receipt, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    json_append(&text, receipt);
    buf_add_u8(&text, '\n');
    if (buf_check(&text, e) < 0)
        return err_code(e);
    if (io_write(file->fd, text.bytes, text.length) < 0)
        return err_sys(e, "writing %s", file->path);
    return download_file_commit(file, e);
}

int clean_run(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *request = NULL, *receipt = NULL;
    AUTO(download_file_close) struct download_file file = {.fd = -1};
    const char *receipt_path = call_value(call, "receipt");
    if (text_equal(receipt_path, "-"))
        return err_wrong_call(e, "the command could print a receipt of its own: name a file, or "
                                 "use --json");
    if (read_request(call, &request, e) < 0 || client_open(call, &client, e) < 0 ||
        (receipt_path && download_file_open(&file, receipt_path, e) < 0))
        return err_code(e);

    interrupt_catch();
    struct capacity_wait wait = {.call = call};
    int status;
    do
        status = remote_command_run_clean(call, client, request, &receipt, e);
    while (capacity_await(&wait, client, status));
    if (status < 0)
        return interrupt_status() ? interrupt_status() : status;
    return receipt && receipt_path && save_receipt(&file, receipt, e) < 0 ? err_code(e) : status;
}
