#include "client/settings.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

const struct flag settings_flags[] = {
    {"vcpus", "N", .help = "how many processors it gets"},
    {"memory", "SIZE", .help = "how much memory it gets, such as 512M or 4G"},
    {"timeout", "DURATION", .help = "stop it after this long, such as 30s or 2h"},
    {"network", "POLICY", .help = "allow-all, deny-all, or DOMAIN,CIDR,... to allow"},
    {"strict-domains", .help = "let only TLS that names an allowed domain reach it"},
    {"secret", "NAME", .help = "add this secret to its requests (repeatable)", .repeatable = true},
    {"port", "PORT", .help = "expose a port (repeatable)", .repeatable = true, .letter = 'p'},
    {"private-port", "PORT", .help = "expose a port behind a token (repeatable)",
     .repeatable = true},
    {"start", "COMMAND", .help = "run this with sh at every boot; '' for none"},
    {"ready", "COMMAND", .help = "repeat this at every boot until it succeeds"},
    {"ready-timeout", "DURATION", .help = "stop it if it is not ready by then (1m)"},
    {"wake-on-visit", .help = "resume it when one of its ports is visited"},
    {"stop-grace", "DURATION", .help = "at a stop, send SIGTERM and wait this long"},
    {"env", "KEY=VALUE", .help = "set a variable for its commands (repeatable)", .repeatable = true,
     .letter = 'e'},
    {"tag", "KEY=VALUE", .help = "tag it (repeatable)", .repeatable = true},
    {"mount", "DRIVE:PATH[:ro]", .help = "mount a drive (repeatable)", .repeatable = true},
    {"ephemeral", .help = "discard its files when it stops"},
    {"keep-snapshots", "N", .help = "keep only its latest N snapshots; 0 is all"},
    {"snapshots-expire", "DURATION",
     .help = "delete its snapshots once unused this long; 0 is never"},
    {"no-sudo", .help = "let no command become root"},
    {"no-auto-resume", .help = "once it has stopped, refuse commands instead of resuming"},
    {0},
};

int argument_to_json(const char *text, const char *what, json_t **out, struct err *e)
{
    *out = json_string(text);
    return *out ? 0 : err_wrong_call(e, "%s is not valid UTF-8", what);
}

static int put(json_t *object, const char *key, json_t *value, struct err *e)
{
    return json_object_set_new(object, key, value) < 0 ? err_no_memory(e) : 0;
}

static int put_text(json_t *object, const char *key, const char *text, struct err *e)
{
    json_t *value;
    return argument_to_json(text, text, &value, e) < 0 ? err_code(e) : put(object, key, value, e);
}

/* Returns the object or array under `key`, and makes it on first use. */
static json_t *member(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

static int blame_flag(const char *flag, struct err *e)
{
    return err_wrong_call(e, "--%s: %s", flag, e->text);
}

int settings_read_text(const struct call *call, const char *flag, json_t *body, const char *key,
                       struct err *e)
{
    const char *text = call_value(call, flag);
    return text ? put_text(body, key, text, e) : 0;
}

int settings_read_duration(const struct call *call, const char *flag, json_t *body, const char *key,
                           struct err *e)
{
    const char *text = call_value(call, flag);
    int64_t ms;
    if (!text)
        return 0;
    return duration_parse(text, &ms, e) < 0 ? blame_flag(flag, e)
                                            : put(body, key, json_integer(ms), e);
}

static int read_pairs(const struct call *call, const char *flag, bool inherits, json_t *body,
                      const char *key, struct err *e)
{
    const char *pair;
    for (size_t i = 0; (pair = call_value_at(call, flag, i)); i++) {
        size_t length = strcspn(pair, "=");
        const char *value = pair[length] ? pair + length + 1 : inherits ? getenv(pair) : NULL;
        if (!value || length == 0)
            return err_wrong_call(e, "--%s takes KEY=VALUE, not \"%s\"", flag, pair);
        json_t *pairs = member(body, key, json_object);
        if (json_object_setn_new(pairs, pair, length, json_string(value)) < 0)
            return err_wrong_call(e, "--%s %.*s is not valid UTF-8", flag, (int)length, pair);
    }
    return 0;
}

int settings_read_env(const struct call *call, json_t *body, struct err *e)
{
    return read_pairs(call, "env", true, body, "env", e);
}

int settings_read_variables(const struct call *call, const char *flag, json_t *body,
                            const char *key, struct err *e)
{
    return read_pairs(call, flag, true, body, key, e);
}

static int read_number(const char *flag, const char *text, json_t **out, struct err *e)
{
    uint64_t number;
    if (!text_to_u64(text, &number) || number > INT32_MAX)
        return err_wrong_call(e, "--%s takes a whole number, not \"%s\"", flag, text);
    *out = json_integer((json_int_t)number);
    return 0;
}

static int read_resources(const struct call *call, json_t *body, struct err *e)
{
    const char *vcpus = call_value(call, "vcpus"), *memory = call_value(call, "memory");
    json_t *count;
    if (vcpus && (read_number("vcpus", vcpus, &count, e) < 0 ||
                  put(member(body, "resources", json_object), "vcpus", count, e) < 0))
        return err_code(e);
    if (!memory)
        return 0;
    uint64_t bytes;
    if (size_parse(memory, &bytes, e) < 0)
        return blame_flag("memory", e);
    if (strchr(memory, '.'))
        bytes = (bytes + MIB - 1) / MIB * MIB;
    if (bytes % MIB)
        return err_wrong_call(e, "--memory takes whole megabytes with a unit, such as 512M or 4G");
    return put(member(body, "resources", json_object), "memory",
               json_integer((json_int_t)(bytes / MIB)), e);
}

static int read_port_list(const struct call *call, const char *flag, json_t *body, const char *key,
                          struct err *e)
{
    const char *text;
    for (size_t i = 0; (text = call_value_at(call, flag, i)); i++) {
        json_t *port;
        if (read_number(flag, text, &port, e) < 0)
            return err_code(e);
        if (json_array_append_new(member(body, key, json_array), port) < 0)
            return err_no_memory(e);
    }
    return 0;
}

static int read_ports(const struct call *call, json_t *body, struct err *e)
{
    if (read_port_list(call, "port", body, "ports", e) < 0 ||
        read_port_list(call, "private-port", body, "ports", e) < 0)
        return err_code(e);
    return read_port_list(call, "private-port", body, "privatePorts", e);
}

static int read_start_and_stop(const struct call *call, json_t *body, struct err *e)
{
    if (settings_read_text(call, "start", body, "start", e) < 0 ||
        settings_read_text(call, "ready", body, "ready", e) < 0 ||
        settings_read_duration(call, "ready-timeout", body, "readyTimeout", e) < 0 ||
        settings_read_duration(call, "stop-grace", body, "stopGracePeriod", e) < 0)
        return err_code(e);
    return call_has(call, "wake-on-visit") ? put(body, "wakeOnVisit", json_true(), e) : 0;
}

static int read_retention(const struct call *call, json_t *body, struct err *e)
{
    const char *text = call_value(call, "keep-snapshots");
    AUTO_JSON json_t *count = NULL;
    if (text &&
        (read_number("keep-snapshots", text, &count, e) < 0 ||
         put(body, "keepLastSnapshots",
             json_integer_value(count) ? json_pack("{sO}", "count", count) : json_null(), e) < 0))
        return err_code(e);
    return settings_read_duration(call, "snapshots-expire", body, "snapshotExpiration", e);
}

int settings_read_list(const struct call *call, const char *flag, json_t *body, const char *key,
                       struct err *e)
{
    const char *text;
    for (size_t i = 0; (text = call_value_at(call, flag, i)); i++) {
        json_t *value = json_string(text);
        if (!value)
            return err_wrong_call(e, "a value of --%s is not valid UTF-8", flag);
        if (json_array_append_new(member(body, key, json_array), value) < 0)
            return err_no_memory(e);
    }
    return 0;
}

int settings_read_exclusions(const struct call *call, json_t *body, struct err *e)
{
    return settings_read_list(call, "exclude", body, "exclude", e);
}

static int allow_each(json_t *policy, const char *list, struct err *e)
{
    do {
        size_t length = strcspn(list, ",");
        json_t *owner = memchr(list, '/', length) ? member(policy, "subnets", json_object) : policy;
        if (length == 0 || json_array_append_new(member(owner, "allow", json_array),
                                                 json_stringn(list, length)) < 0)
            return err_wrong_call(e, "--network takes allow-all, deny-all, or DOMAIN,CIDR,...");
        list += length;
    } while (*list++);
    return 0;
}

static int read_network(const struct call *call, json_t *body, struct err *e)
{
    const char *text;
    for (size_t i = 0; (text = call_value_at(call, "network", i)); i++) {
        json_t *policy = member(body, "networkPolicy", json_object);
        bool is_mode = text_equal(text, "allow-all") || text_equal(text, "deny-all");
        if (is_mode && call_value_at(call, "network", 1))
            return err_wrong_call(e, "--network %s cannot be combined with another policy", text);
        if ((is_mode ? put_text(policy, "mode", text, e) : allow_each(policy, text, e)) < 0)
            return err_code(e);
    }
    return 0;
}

/* The flags make one policy, so without --network it would replace a fork's or a clean run's. */
int settings_read_secrets(const struct call *call, bool network_is_open, json_t *body,
                          struct err *e)
{
    if (!call_has(call, "secret") && !call_has(call, "strict-domains"))
        return 0;
    if (!call_has(call, "network") && call_has(call, "strict-domains"))
        return err_wrong_call(e, "--strict-domains needs the domains of a --network");
    if (!call_has(call, "network") && !network_is_open)
        return err_wrong_call(e, "--secret is a part of the network policy, so give --network too");
    json_t *policy = member(body, "networkPolicy", json_object);
    if ((!call_has(call, "network") && put_text(policy, "mode", "allow-all", e) < 0) ||
        (call_has(call, "strict-domains") && put(policy, "strictDomains", json_true(), e) < 0))
        return err_code(e);
    return settings_read_list(call, "secret", policy, "secrets", e);
}

static int read_mount(const char *text, json_t *mounts, struct err *e)
{
    const char *colon = strchr(text, ':');
    if (!colon || colon == text || colon[1] != '/')
        return err_wrong_call(
            e, "--mount takes DRIVE:PATH or DRIVE:PATH:ro, with an absolute path, not \"%s\"",
            text);
    const char *path = colon + 1, *mode = strchrnul(path, ':');
    size_t length = (size_t)(mode - path);
    if (*mode && !text_equal(mode, ":ro") && !text_equal(mode, ":rw"))
        return err_wrong_call(e, "--mount takes :ro or :rw after the path, not \"%s\"", mode);
    if (json_object_getn(mounts, path, length))
        return err_wrong_call(e, "--mount names the path %.*s twice", (int)length, path);
    json_t *mount = json_pack("{ss% ss}", "drive", text, (size_t)(colon - text), "mode",
                              text_equal(mode, ":ro") ? "snapshot" : "read-write");
    if (json_object_setn_new(mounts, path, length, mount) < 0)
        return err_wrong_call(e, "a --mount is not valid UTF-8");
    return 0;
}

static int read_mounts(const struct call *call, json_t *body, struct err *e)
{
    const char *text;
    for (size_t i = 0; (text = call_value_at(call, "mount", i)); i++) {
        if (read_mount(text, member(body, "mounts", json_object), e) < 0)
            return err_code(e);
    }
    return 0;
}

static int read_origin(const struct call *call, json_t *body, struct err *e)
{
    const char *snapshot = call_value(call, "snapshot");
    if (!snapshot)
        return settings_read_text(call, "image", body, "image", e);
    if (call_has(call, "image"))
        return err_wrong_call(e, "give --image or --snapshot, not both");
    json_t *source = member(body, "source", json_object);
    return put_text(source, "type", "snapshot", e) < 0
               ? err_code(e)
               : put_text(source, "snapshotId", snapshot, e);
}

int settings_read(const struct call *call, const char *name, json_t **out, struct err *e)
{
    AUTO_JSON json_t *body = json_object();
    if (!body)
        return err_no_memory(e);
    if ((name && put_text(body, "name", name, e) < 0) ||
        (call_has(call, "ephemeral") && put(body, "persistent", json_false(), e) < 0) ||
        (call_has(call, "no-sudo") && put(body, "noSudo", json_true(), e) < 0) ||
        (call_has(call, "no-auto-resume") && put(body, "autoResume", json_false(), e) < 0) ||
        read_origin(call, body, e) < 0 || read_resources(call, body, e) < 0 ||
        settings_read_duration(call, "timeout", body, "timeout", e) < 0 ||
        read_network(call, body, e) < 0 || read_ports(call, body, e) < 0 ||
        read_start_and_stop(call, body, e) < 0 || settings_read_env(call, body, e) < 0 ||
        read_retention(call, body, e) < 0 || read_mounts(call, body, e) < 0 ||
        read_pairs(call, "tag", false, body, "tags", e) < 0)
        return err_code(e);
    *out = TAKE(body);
    return 0;
}
