/* `firsthand ps` and `firsthand logs`: a session's commands, and their output. */
#include <string.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"
#include "client/command_ending.h"
#include "client/remote_command.h"
#include "client/tenant.h"
#include "command/output.h"

enum { COMMAND_LINE_BYTES = 80 };

/* Gives the envelope, and the API's list for its session, oldest first. It resumes nothing. */
static int list_commands(struct client *client, const char *name, json_t **envelope, json_t **list,
                         struct err *e)
{
    if (tenant_find(client, name, envelope, e) < 0)
        return err_code(e);
    const char *path = API_PATH("/v2/sandboxes/sessions/%s/cmd", envelope_session_id(*envelope));
    return client_call(client, "GET", path, NULL, list, e);
}

/* The quotes show where an argument ends. The line is for reading, and not for a shell. */
static json_t *command_line(const json_t *record)
{
    AUTO_BUF struct buf line = {0};
    const json_t *args = json_object_get(record, "args");
    const char *word = json_text(record, "name");
    buf_add_text(&line, word ? word : "");
    for (size_t i = 0; line.length <= COMMAND_LINE_BYTES && (word = list_text(args, i)); i++)
        buf_format(&line, !*word || strchr(word, ' ') ? " '%s'" : " %s", word);
    if (line.length > COMMAND_LINE_BYTES) {
        size_t end = COMMAND_LINE_BYTES;
        while (end > 0 && (line.bytes[end] & 0xc0) == 0x80)
            end--;
        buf_truncate(&line, end);
        buf_add_text(&line, "...");
    }
    return json_string_lossy(buf_text(&line), line.length);
}

/* The state replaces `terminatedBy`, so that it is marked wherever that is the guest's word. */
static int add_cells(json_t *record, struct err *e)
{
    int64_t age = (clock_wall_ms() - json_int(record, "startedAt")) / SECOND_MS * SECOND_MS;
    json_t *cells = json_pack("{ss sI so}", "terminatedBy", command_state(record), "age",
                              (json_int_t)(age > 0 ? age : 0), "line", command_line(record));
    return json_object_update_new(record, cells) < 0 ? err_no_memory(e) : 0;
}

static int show_commands(const struct call *call, struct err *e)
{
    static const struct column columns[] = {
        {"id", "id", CELL_PLAIN},
        {"state", "terminatedBy", CELL_PLAIN},
        {"exit code", "exitCode", CELL_PLAIN},
        {"oom kills", "oomKills", CELL_PLAIN},
        {"age", "age", CELL_DURATION},
        {"duration", "durationMs", CELL_DURATION},
        {"command", "line", CELL_PLAIN},
        {0},
    };
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *envelope = NULL, *list = NULL;
    if (client_open(call, &client, e) < 0 ||
        list_commands(client, call->operands[0], &envelope, &list, e) < 0)
        return err_code(e);
    json_t *commands = json_object_get(list, "commands");
    size_t count = json_array_size(commands);
    if (json_int(list, "total") > (int64_t)count)
        print_notice("these are the latest %zu of %jd commands", count,
                     (intmax_t)json_int(list, "total"));
    for (size_t i = 0; i < count && !call_has(call, "json"); i++) {
        if (add_cells(json_array_get(commands, i), e) < 0)
            return err_code(e);
    }
    return print_result(call, columns, commands, e);
}

static bool id_starts_with(const char *id, const char *start)
{
    const char *digits = id ? text_after(id, ID_COMMAND "_") : NULL;
    return digits && (text_after(id, start) || text_after(digits, start));
}

/* `wanted` is the start of an id, or NULL for the newest command. */
static int pick_command(const json_t *commands, const char *name, const char *wanted,
                        json_t **record, struct err *e)
{
    size_t index, matches = 0;
    json_t *each, *found = NULL;
    json_array_foreach (commands, index, each) {
        if (!wanted || id_starts_with(json_text(each, "id"), wanted)) {
            found = each;
            matches++;
        }
    }
    if (!wanted && !found)
        return err_set(e, -ENOENT, "the latest session of %s has no commands", name);
    if (wanted && matches != 1)
        return err_set(e, -ENOENT,
                       "%s in the latest session of %s has an id that starts with \"%s\"\n"
                       "`firsthand ps %s` lists them.",
                       matches ? "more than one command" : "no command", name, wanted, name);
    *record = json_incref(found);
    return 0;
}

static int find_command(struct client *client, const char *name, const char *wanted,
                        json_t **envelope, json_t **record, struct err *e)
{
    AUTO_JSON json_t *list = NULL, *reply = NULL;
    if (list_commands(client, name, envelope, &list, e) < 0)
        return err_code(e);
    int result = pick_command(json_object_get(list, "commands"), name, wanted, record, e);
    if (result == 0 || !wanted || !id_is_valid(wanted, ID_COMMAND))
        return result;
    /* The list has only the latest commands, but a whole id finds an older one too. */
    struct err ignored;
    const char *path =
        API_PATH("/v2/sandboxes/sessions/%s/cmd/%s", envelope_session_id(*envelope), wanted);
    if (client_call(client, "GET", path, NULL, &reply, &ignored) < 0)
        return result;
    *record = json_incref(json_object_get(reply, "command"));
    return 0;
}

static int show_logs(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *envelope = NULL, *record = NULL;
    if (text_equal(call->operands[1], ""))
        return err_wrong_call(e, "the command's id is empty");
    if (client_open(call, &client, e) < 0 ||
        find_command(client, call->operands[0], call->operands[1], &envelope, &record, e) < 0)
        return err_code(e);
    return remote_command_replay(call, client, envelope, record, e);
}

static const struct flag logs_flags[] = {
    {"follow", .help = "go on until the command ends", .letter = 'f'},
    FLAG_JSON,
    {0},
};

static const struct command ps_commands[] = {
    {
        .name = "ps",
        .operands = "NAME",
        .summary = "List the commands of a sandbox's latest session",
        .details =
            "The list is the host's, of the commands that it was asked to start, and not of\n"
            "the guest's processes. What is only the guest's word is marked.",
        .flags = {json_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = show_commands,
    },
    {
        .name = "logs",
        .operands = "NAME [COMMAND]",
        .summary = "Print a command's output",
        .details =
            "COMMAND is the start of an id that `firsthand ps` lists; the default is the\n"
            "newest. The sandbox is not resumed, and Ctrl-C leaves the command running. The\n"
            "output is the guest's word, and reaches your terminal as it is.",
        .flags = {logs_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 2,
        .run = show_logs,
    },
    {0},
};
REGISTER_COMMANDS(ps_commands);
