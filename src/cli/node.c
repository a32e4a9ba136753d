/* The commands on the hosts of an installation. */
#include "base/clock.h"
#include "base/text.h"
#include "client/operator.h"
#include "command/progress.h"

#define NODES "/operator/nodes"
#define POLL_MS 250

static const struct column node_columns[] = {
    {"id", "id", CELL_PLAIN},
    {"address", "address", CELL_PLAIN},
    {"runtime", "runtime", CELL_PLAIN},
    {"status", "status", CELL_PLAIN},
    {"sandboxes", "sandboxes", CELL_PLAIN},
    {"memory (MiB)", "memory", CELL_PLAIN},
    {"seen", "seenAt", CELL_TIME},
    {0},
};

static int list_nodes(const struct call *call, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    if (operator_call(call, "GET", NODES, NULL, &reply, e) < 0)
        return err_code(e);
    return print_result(call, node_columns, json_object_get(reply, "nodes"), e);
}

static int refresh_node(const struct call *call, json_t **node, struct err *e)
{
    AUTO_JSON json_t *reply = NULL;
    size_t index;
    json_t *listed;
    if (operator_call(call, "GET", NODES, NULL, &reply, e) < 0)
        return err_code(e);
    json_array_foreach (json_object_get(reply, "nodes"), index, listed) {
        if (!text_equal(json_text(listed, "id"), json_text(*node, "id")))
            continue;
        json_decref(*node);
        *node = json_incref(listed);
        return 0;
    }
    return err_set(e, -ENOENT, "the host is no longer listed");
}

static int await_empty(const struct call *call, json_t **node, struct err *e)
{
    AUTO_PROGRESS struct progress *progress = progress_start("Draining", PROGRESS_TIME, 0);
    while (json_int(*node, "sandboxes") > 0) {
        clock_sleep_ms(POLL_MS);
        if (refresh_node(call, node, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int drain_node(const struct call *call, struct err *e)
{
    AUTO_JSON json_t *listing = NULL, *node = NULL;
    AUTO_JSON json_t *body = json_pack("{sb}", "draining", !call_has(call, "undo"));
    if (call_has(call, "undo") && call_has(call, "wait"))
        return err_wrong_call(e, "--undo has nothing to --wait for");
    if (call->operand_count == 0 && operator_call(call, "GET", NODES, NULL, &listing, e) < 0)
        return err_code(e);
    const char *name = listing ? json_text(listing, "self") : call->operands[0];
    if (operator_call(call, "PATCH", API_PATH(NODES "/%s", name), body, &node, e) < 0 ||
        (call_has(call, "wait") && await_empty(call, &node, e) < 0))
        return err_code(e);
    return print_result(call, node_columns, node, e);
}

static int stage_keys(const struct call *call, struct err *e)
{
    static const struct column columns[] = {{"staged key", "keyid", CELL_PLAIN}, {0}};
    return operator_print_call(call, "POST", "/operator/keys/stage", NULL, columns, e);
}

static const struct flag drain_flags[] = {
    {"wait", .help = "return only once it runs no sandbox"},
    {"undo", .help = "let it take sandboxes again"},
    {0},
};

static const struct command node_commands[] = {
    {
        .name = "node ls",
        .summary = "List the hosts of this installation",
        .flags = {operator_json_flags},
        .run = list_nodes,
    },
    {
        .name = "node drain",
        .operands = "[ID|ADDRESS]",
        .summary = "Empty a host, by default this one, so that it can be taken down",
        .details = "It starts nothing more. Its persistent sandboxes are snapshotted and stopped,\n"
                   "and resume elsewhere when they are next used; the others run out their time.\n"
                   "It stays drained across restarts, until --undo.",
        .flags = {drain_flags, operator_json_flags},
        .max_operands = 1,
        .run = drain_node,
    },
    {
        .name = "key stage",
        .summary = "Make the next rotation's keys, for copying to the other hosts first",
        .details = "Copy keys/keyring.json to every other host, run `firsthand key rotate` here,\n"
                   "and copy it once more. No host then meets a key that it lacks.",
        .flags = {operator_json_flags},
        .run = stage_keys,
    },
    {0},
};
REGISTER_COMMANDS(node_commands);
