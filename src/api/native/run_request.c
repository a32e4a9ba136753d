#include "api/native/run_request.h"

#include <limits.h>
#include <string.h>

#include "api/vercel/settings.h"
#include "base/base64.h"
#include "base/fields.h"
#include "base/text.h"
#include "cleanrun/paths.h"

#define DEFAULT_TIMEOUT (5 * MINUTE_MS)
/* The session outlasts the copies and the command, so that the command's own timeout ends it. */
#define SESSION_MARGIN (PLAN_COPY_TIME_MS + MINUTE_MS)

static const struct field run_fields[] = {
    {"snapshotId", FIELD_TEXT, 1, 255, .required = false},
    {"image", FIELD_TEXT, 1, 255, .required = false},
    {"copyFrom", FIELD_LIST, 0, PLAN_MAX_COPIES, .required = false},
    {"outputs", FIELD_LIST, 0, PLAN_MAX_OUTPUTS, .required = false},
    {"command", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},
    {"args", FIELD_TEXT_LIST, 0, 65536, .required = false},
    {"cwd", FIELD_TEXT, 0, PATH_MAX - 1, .required = false},
    {"env", FIELD_TEXT_MAP, 0, ENV_MAX_VARIABLES, .required = false},
    {"stdin", FIELD_TEXT, 0, INT32_MAX, .required = false},
    {"timeout", FIELD_INTEGER, 1, MAX_SESSION_TIMEOUT - HOUR_MS, .required = false},
    {"outputEncoding", FIELD_TEXT, 1, 16, .required = false},
    {"tags", FIELD_TEXT_MAP, 0, MAX_TAGS, .required = false},
    {.name = "digests", .type = FIELD_FLAG},
    {.name = "sudo", .type = FIELD_FLAG},
    {.name = "noSudo", .type = FIELD_FLAG},
    {.name = "resources", .type = FIELD_OBJECT},
    {.name = "networkPolicy", .type = FIELD_OBJECT},
    {0},
};

static int read_copy(const json_t *entry, struct run_plan *plan, struct err *e)
{
    static const struct field fields[] = {
        {"snapshotId", FIELD_TEXT, 1, 255, .required = true},
        {"path", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},
        {"target", FIELD_TEXT, 1, PATH_MAX - 1, .required = false},
        FIELD_EXCLUDE,
        {0},
    };
    if (!json_is_object(entry))
        return err_bad_request(e, "`copyFrom` must be a list of objects");
    if (fields_check(entry, fields, "copyFrom", e) < 0)
        return err_code(e);
    struct copy copy = {json_text(entry, "snapshotId"), json_text(entry, "path"),
                        json_text(entry, "target"), json_object_get(entry, "exclude")};
    copy.target = copy.target ? copy.target : copy.path;
    if (path_check(copy.path, "copyFrom.path", e) < 0 ||
        path_check(copy.target, "copyFrom.target", e) < 0 || patterns_check(copy.exclude, e) < 0)
        return err_code(e);
    if (text_equal(copy.target, "/"))
        return err_bad_request(e, "a copy cannot replace the whole disk; name a path beneath /");
    for (size_t i = 0; i < plan->copy_count; i++) {
        if (paths_overlap(plan->copies[i].target, copy.target))
            return err_bad_request(e, "the targets %.200s and %.200s overlap",
                                   plan->copies[i].target, copy.target);
    }
    plan->copies[plan->copy_count++] = copy;
    return 0;
}

static int read_output(const json_t *entry, struct run_plan *plan, struct err *e)
{
    static const struct field fields[] = {
        {"path", FIELD_TEXT, 1, PATH_MAX - 1, .required = true}, FIELD_EXCLUDE, {0}};
    const struct run_output output = {json_text(entry, "path"), json_object_get(entry, "exclude")};
    if (!json_is_object(entry))
        return err_bad_request(e, "`outputs` must be a list of objects");
    if (fields_check(entry, fields, "outputs", e) < 0 || patterns_check(output.exclude, e) < 0)
        return err_code(e);
    plan->outputs[plan->output_count++] = output;
    return 0;
}

static int read_command(const json_t *body, struct run_plan *plan, struct err *e)
{
    const char *input = json_text(body, "stdin"), *encoding = json_text(body, "outputEncoding");
    int64_t timeout = json_int(body, "timeout");
    plan->command = (struct command_spec){.program = json_text(body, "command"),
                                          .args = json_object_get(body, "args"),
                                          .cwd = json_text(body, "cwd"),
                                          .sudo = json_flag(body, "sudo"),
                                          .attach_stdin = input != NULL,
                                          .timeout_ms = timeout ? timeout : DEFAULT_TIMEOUT};
    if (guest_check_strings(plan->command.args, json_object_get(body, "env"), e) < 0)
        return err_code(e);
    if (plan->command.sudo && json_flag(body, "noSudo"))
        return err_bad_request(e, "`sudo` cannot be given with `noSudo`");
    plan->as_base64 = text_equal(encoding, "base64");
    if (encoding && !plan->as_base64 && !text_equal(encoding, "utf8"))
        return err_bad_request(e, "`outputEncoding` must be \"utf8\" or \"base64\"");
    if (input && !base64_decode(&plan->input, BASE64_STANDARD, input, strlen(input)))
        return err_bad_request(e, "`stdin` must be base64");
    if (plan->input.length > PLAN_MAX_INPUT)
        return err_bad_request(e, "`stdin` may hold 1 MiB");
    return buf_check(&plan->input, e);
}

/* The body's `timeout` is the command's. Its other settings are those of any sandbox. */
static int describe_sandbox(const json_t *body, struct run_plan *plan, struct err *e)
{
    if (vercel_read_settings(body, &plan->sandbox.settings, e) < 0)
        return err_code(e);
    PATCH(&plan->sandbox.settings, TIMEOUT, timeout) =
        plan->command.timeout_ms + SESSION_MARGIN + (plan->output_count ? PLAN_COPY_TIME_MS : 0);
    return vercel_set_source(json_text(body, "image"), json_text(body, "snapshotId"),
                             &plan->sandbox, e);
}

int run_request_read(json_t *body, struct run_plan *out, struct err *e)
{
    *out = (struct run_plan){
        .kept = json_pack("[O? O? O? O? O?]", json_object_get(body, "command"),
                          json_object_get(body, "args"), json_object_get(body, "cwd"),
                          json_object_get(body, "copyFrom"), json_object_get(body, "outputs")),
        .wants_digests = json_flag(body, "digests")};
    if (!out->kept)
        return err_no_memory(e);
    if (fields_check(body, run_fields, NULL, e) < 0)
        return err_code(e);
    size_t index;
    json_t *entry;
    json_array_foreach (json_object_get(body, "copyFrom"), index, entry) {
        if (read_copy(entry, out, e) < 0)
            return err_code(e);
    }
    json_array_foreach (json_object_get(body, "outputs"), index, entry) {
        if (read_output(entry, out, e) < 0)
            return err_code(e);
    }
    return read_command(body, out, e) < 0 ? err_code(e) : describe_sandbox(body, out, e);
}
