/*
 * `firsthand update` and `firsthand extend`: changes to a sandbox that exists.
 *
 * The API replaces each setting whole. So tags, ports and mounts are read first, and sent back with
 * the call's changes.
 */
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "client/settings.h"
#include "client/tenant.h"
#include "command/output.h"

static int put(json_t *body, const char *key, json_t *value, struct err *e)
{
    return json_object_set_new(body, key, value) < 0 ? err_no_memory(e) : 0;
}

static int read_opposites(const struct call *call, json_t *body, struct err *e)
{
    static const struct {
        const char *flag, *opposite, *key;
        bool value;
    } switches[] = {
        {"persistent", "ephemeral", "persistent", true},
        {"sudo", "no-sudo", "noSudo", false},
        {"auto-resume", "no-auto-resume", "autoResume", true},
        {"no-wake-on-visit", "wake-on-visit", "wakeOnVisit", false},
    };
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (!call_has(call, switches[i].flag))
            continue;
        if (call_has(call, switches[i].opposite))
            return err_wrong_call(e, "give --%s or --%s, not both", switches[i].flag,
                                  switches[i].opposite);
        if (put(body, switches[i].key, json_boolean(switches[i].value), e) < 0)
            return err_code(e);
    }
    return 0;
}

/* The API never shows the variables, so they cannot be merged, and losing them takes a flag. */
static int read_env_replacement(const struct call *call, json_t *body, struct err *e)
{
    if (call_has(call, "env") && !call_has(call, "replace-env"))
        return err_wrong_call(e, "a sandbox's variables cannot be read back, so --env replaces "
                                 "them all; give every one, and add --replace-env");
    return call_has(call, "replace-env") && !call_has(call, "env")
               ? put(body, "env", json_object(), e)
               : 0;
}

static int read_changes(const struct call *call, json_t **out, struct err *e)
{
    AUTO_JSON json_t *body = NULL;
    if (settings_read(call, NULL, &body, e) < 0 ||
        settings_read_secrets(call, false, body, e) < 0 || read_opposites(call, body, e) < 0 ||
        read_env_replacement(call, body, e) < 0 ||
        settings_read_text(call, "snapshot", body, "currentSnapshotId", e) < 0)
        return err_code(e);
    json_object_del(body, "source"); /* which is how a create names its snapshot */
    if (json_object_size(body) == 0 && !call_has(call, "remove-tag") &&
        !call_has(call, "remove-port") && !call_has(call, "remove-mount"))
        return err_wrong_call(e, "name a setting to change, such as --memory 2G");
    *out = TAKE(body);
    return 0;
}

/* Merges the tags or the mounts: `key` is the setting, and `what` the word for one of them. */
static int merge_map(const struct call *call, const json_t *sandbox, const char *key,
                     const char *what, json_t *body, struct err *e)
{
    char removal[32];
    TEXT_FORMAT(removal, "remove-%s", what);
    json_t *added = json_object_get(body, key), *present = json_object_get(sandbox, key);
    if (!added && !call_has(call, removal))
        return 0;
    AUTO_JSON json_t *merged = present ? json_copy(present) : json_object();
    const char *name;
    for (size_t i = 0; (name = call_value_at(call, removal, i)); i++) {
        if (!json_object_get(present, name))
            return err_set(e, -ENOENT, "%s has no %s \"%s\"", call->operands[0], what, name);
        json_object_del(merged, name);
    }
    if (added && json_object_update(merged, added) < 0)
        return err_no_memory(e);
    return put(body, key, TAKE(merged), e);
}

static bool has_port(const json_t *ports, int64_t port)
{
    for (size_t i = 0; i < json_array_size(ports); i++) {
        if (json_integer_value(json_array_get(ports, i)) == port)
            return true;
    }
    return false;
}

static int read_removed_ports(const struct call *call, const json_t *routes, json_t *removed,
                              struct err *e)
{
    const char *text;
    for (size_t i = 0; (text = call_value_at(call, "remove-port", i)); i++) {
        uint64_t port;
        size_t at = 0;
        if (!text_to_u64(text, &port) || port > UINT16_MAX)
            return err_wrong_call(e, "--remove-port takes a port's number, not \"%s\"", text);
        while (at < json_array_size(routes) &&
               json_int(json_array_get(routes, at), "port") != (int64_t)port)
            at++;
        if (at == json_array_size(routes))
            return err_set(e, -ENOENT, "%s does not expose port %s", call->operands[0], text);
        if (json_array_append_new(removed, json_integer((json_int_t)port)) < 0)
            return err_no_memory(e);
    }
    return 0;
}

/* A port that the call names gets the call's privacy, and every other keeps its own. */
static int merge_ports(const struct call *call, const json_t *routes, json_t *body, struct err *e)
{
    AUTO_JSON json_t *removed = json_array(),
                     *empty = json_pack("{s[] s[]}", "ports", "privatePorts");
    if (!json_object_get(body, "ports") && !call_has(call, "remove-port"))
        return 0;
    if (json_object_update_missing(body, empty) < 0)
        return err_no_memory(e);
    if (read_removed_ports(call, routes, removed, e) < 0)
        return err_code(e);
    json_t *ports = json_object_get(body, "ports"), *route;
    size_t index;
    json_array_foreach (routes, index, route) {
        json_t *port = json_object_get(route, "port");
        if (has_port(ports, json_integer_value(port)) ||
            has_port(removed, json_integer_value(port)))
            continue;
        if (json_array_append(ports, port) < 0 ||
            (json_flag(route, "private") &&
             json_array_append(json_object_get(body, "privatePorts"), port) < 0))
            return err_no_memory(e);
    }
    return 0;
}

static int merge(const struct call *call, const json_t *envelope, json_t *body, struct err *e)
{
    const json_t *sandbox = json_object_get(envelope, "sandbox");
    json_t *resources = json_object_get(body, "resources"),
           *rule = json_object_get(body, "keepLastSnapshots");
    json_t *present_rule = json_object_get(sandbox, "keepLastSnapshots");
    /* Given only vCPUs, the API would derive the memory from them. */
    if (resources && !json_object_get(resources, "memory") &&
        json_object_set(resources, "memory", json_object_get(sandbox, "memory")) < 0)
        return err_no_memory(e);
    if (json_is_object(rule) && present_rule && json_object_update_missing(rule, present_rule) < 0)
        return err_no_memory(e);
    if (merge_map(call, sandbox, "tags", "tag", body, e) < 0 ||
        merge_map(call, sandbox, "mounts", "mount", body, e) < 0)
        return err_code(e);
    return merge_ports(call, json_object_get(envelope, "routes"), body, e);
}

/* An update's policy is for later sessions, but whoever closes a network means now. */
static int apply_policy(struct client *client, const json_t *envelope, const json_t *body,
                        struct err *e)
{
    const json_t *policy = json_object_get(body, "networkPolicy");
    const char *path =
        API_PATH("/v2/sandboxes/sessions/%s/network-policy", envelope_session_id(envelope));
    if (!policy || !envelope_is_running(envelope) ||
        client_call(client, "POST", path, policy, NULL, e) == 0)
        return 0;
    return err_wrap(e, "the settings are saved, but the running session keeps its network policy");
}

static void say_what_waits(const struct call *call, const json_t *envelope)
{
    static const char *const later[] = {
        "vcpus",       "memory", "timeout",      "start", "ready",   "ready-timeout", "stop-grace",
        "replace-env", "mount",  "remove-mount", "sudo",  "no-sudo", "snapshot"};
    AUTO_BUF struct buf flags = {0};
    const char *name = envelope_name(envelope);
    for (size_t i = 0; i < COUNT_OF(later); i++) {
        if (call_has(call, later[i]))
            buf_format(&flags, "%s--%s", flags.length ? ", " : "", later[i]);
    }
    if (flags.length == 0 || !envelope_is_running(envelope))
        return;
    print_notice("%s is running, so %s will apply once it has been stopped and resumed", name,
                 buf_text(&flags));
    if (call_has(call, "timeout"))
        print_notice("`firsthand extend %s DURATION` gives this session more time", name);
}

static int update_sandbox(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *body = NULL, *envelope = NULL, *reply = NULL;
    const char *name = call->operands[0];
    if (read_changes(call, &body, e) < 0 || client_open(call, &client, e) < 0 ||
        tenant_find(client, name, &envelope, e) < 0 || merge(call, envelope, body, e) < 0 ||
        client_call(client, "PATCH", API_PATH("/v2/sandboxes/%s", name), body, &reply, e) < 0 ||
        apply_policy(client, envelope, body, e) < 0)
        return err_code(e);
    say_what_waits(call, envelope);
    AUTO_JSON json_t *record = envelope_flatten(reply);
    if (call_has(call, "json"))
        return print_json(record, e);
    envelope_announce_routes(reply);
    return print_line(name, e);
}

static int extend_session(const struct call *call, struct err *e)
{
    static const struct column columns[] = {{"name", "sourceSandboxName", CELL_PLAIN},
                                            {"timeout", "timeout", CELL_DURATION},
                                            {"stops at", "expiresAt", CELL_TIME},
                                            {0}};
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *envelope = NULL, *reply = NULL;
    const char *name = call->operands[0];
    int64_t ms;
    if (duration_parse(call->operands[1], &ms, e) < 0)
        return err_wrong_call(e, "DURATION: %s", e->text);
    if (ms == 0)
        return err_wrong_call(e, "DURATION must be more than 0, such as 30m");
    if (client_open(call, &client, e) < 0 || tenant_find(client, name, &envelope, e) < 0)
        return err_code(e);
    if (!envelope_is_running(envelope))
        return err_set(e, -ESTALE,
                       "%s is not running\n`firsthand update %s --timeout DURATION` sets how long "
                       "its next session lasts.",
                       name, name);
    AUTO_JSON json_t *body = json_pack("{sI}", "duration", (json_int_t)ms);
    const char *path =
        API_PATH("/v2/sandboxes/sessions/%s/extend-timeout", envelope_session_id(envelope));
    if (client_call(client, "POST", path, body, &reply, e) < 0)
        return err_code(e);
    json_t *session = json_object_get(reply, "session");
    if (put(session, "expiresAt",
            json_integer(json_int(session, "startedAt") + json_int(session, "timeout")), e) < 0)
        return err_code(e);
    return print_result(call, columns, session, e);
}

static const struct flag update_flags[] = {
    {"remove-tag", "KEY", .help = "take this tag away (repeatable)", .repeatable = true},
    {"remove-port", "PORT", .help = "stop exposing this port (repeatable)", .repeatable = true},
    {"remove-mount", "PATH", .help = "stop mounting a drive there (repeatable)",
     .repeatable = true},
    {"replace-env", .help = "drop all its variables, and set those of --env"},
    {"snapshot", "ID", .help = "start its next session from this snapshot"},
    {"persistent", .help = "undo --ephemeral"},
    {"sudo", .help = "undo --no-sudo"},
    {"auto-resume", .help = "undo --no-auto-resume"},
    {"no-wake-on-visit", .help = "undo --wake-on-visit"},
    FLAG_JSON,
    {0},
};

static const struct command update_commands[] = {
    {
        .name = "update",
        .operands = "NAME",
        .summary = "Change a sandbox's settings",
        .details =
            "Settings that you do not name stay. --tag, --port, --private-port and --mount add\n"
            "to those that it has, and --remove-tag, --remove-port and --remove-mount take\n"
            "one away. --network replaces the whole policy, with its secrets and rules.\n\n"
            "A running sandbox gets its tags, ports and network at once, and its size,\n"
            "timeout, scripts, variables and mounts when it next starts.",
        .flags = {settings_flags, update_flags, tenant_flags},
        .min_operands = 1,
        .max_operands = 1,
        .run = update_sandbox,
    },
    {
        .name = "extend",
        .operands = "NAME DURATION",
        .summary = "Let a running sandbox run longer, such as by 30m",
        .details = "Only this session is extended, to at most 24 hours in all.",
        .flags = {json_flags, tenant_flags},
        .min_operands = 2,
        .max_operands = 2,
        .run = extend_session,
    },
    {0},
};
REGISTER_COMMANDS(update_commands);
