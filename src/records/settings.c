#include "records/settings.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "net/request_rules.h"

enum { SETTINGS_VERSION = 2 };

#define LAYOUT "{si sI sI sI sb sb si si sI s{sI sI sb} so ss sO sO so sO}"

/* Rules that are still open are not written, and neither is the policy without them. */
static json_t *encode_policy(const void *member)
{
    const struct network_policy *policy = member;
    AUTO_JSON json_t *stored = network_policy_to_json(policy, policy_own_keys);
    if (policy->open_rules ||
        (policy->sealed_rules && json_object_set(stored, "sealedRules", policy->sealed_rules) < 0))
        return NULL;
    return TAKE(stored);
}

/* A key that is not understood is an error, since an unread denial would fail open. */
static int decode_policy(json_t *stored, void *member, struct err *e)
{
    struct network_policy *policy = member;
    struct field fields[POLICY_LISTS + 6] = {
        [POLICY_LISTS] = {"mode", FIELD_TEXT, .max = 16},
        {"strictDomains", .type = FIELD_FLAG},
        {"secrets", FIELD_TEXT_LIST, .min = 1, .max = POLICY_MAX_SECRETS},
        {"rules", FIELD_LIST, .max = REQUEST_RULES_MAX},
        {"sealedRules", FIELD_TEXT, .max = INT64_MAX}};
    for (size_t i = 0; i < POLICY_LISTS; i++)
        fields[i] = (struct field){policy_own_keys[i], FIELD_TEXT_LIST, .max = POLICY_MAX_ENTRIES};
    if (fields_check(stored, fields, NULL, e) < 0 ||
        !network_policy_from_json(stored, policy_own_keys, policy))
        return err_set(e, -EBADMSG, "the network policy is malformed");
    policy->sealed_rules = json_incref(json_object_get(stored, "sealedRules"));
    return 0;
}

static void clear_policy(void *policy)
{
    network_policy_clear(policy);
}

const struct column_codec policy_codec = {encode_policy, decode_policy, clear_policy};

bool port_list_has(const struct port_list *list, int64_t port)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->numbers[i] == port)
            return true;
    }
    return false;
}

json_t *port_list_to_json(const struct port_list *list)
{
    json_t *ports = json_array();
    for (size_t i = 0; i < list->count; i++) {
        if (json_array_append_new(ports, json_integer(list->numbers[i])) < 0)
            json_decref(TAKE(ports));
    }
    return ports;
}

static bool decode_ports(const json_t *stored, struct port_list *out)
{
    if (json_array_size(stored) > SANDBOX_MAX_PORTS)
        return false;
    out->count = json_array_size(stored);
    for (size_t i = 0; i < out->count; i++)
        out->numbers[i] = (uint16_t)json_integer_value(json_array_get(stored, i));
    return true;
}

static json_t *encode_mounts(const struct mount_list *list)
{
    json_t *stored = json_array();
    for (const struct drive_mount *m = list->at; m < list->at + list->count; m++) {
        if (json_array_append_new(stored, json_pack("{ss ss sb}", "path", m->path, "drive",
                                                    m->drive, "read_only", m->read_only)) < 0)
            json_decref(TAKE(stored));
    }
    return stored;
}

static bool decode_mounts(const json_t *stored, struct mount_list *out)
{
    if (json_array_size(stored) > SANDBOX_MAX_MOUNTS)
        return false;
    out->count = json_array_size(stored);
    for (size_t i = 0; i < out->count; i++) {
        const json_t *mount = json_array_get(stored, i);
        const char *path = json_text(mount, "path"), *drive = json_text(mount, "drive");
        if (!path || !drive || !TEXT_COPY(out->at[i].path, path) ||
            !TEXT_COPY(out->at[i].drive, drive))
            return false;
        out->at[i].read_only = json_flag(mount, "read_only");
    }
    return true;
}

/* These keys may be missing from what is stored. */
static json_t *encode_optional(const struct sandbox_settings *s)
{
    return json_pack("{so sO* sO* sI sI sb so sb sb sI ss ss sb}", "private_ports",
                     port_list_to_json(&s->private_ports), "start", s->start, "ready", s->ready,
                     "ready_timeout", s->ready_timeout, "stop_grace", s->stop_grace,
                     "wake_on_visit", s->wake_on_visit, "mounts", encode_mounts(&s->mounts),
                     "pauses_on_timeout", s->pauses_on_timeout, "ephemeral", s->ephemeral,
                     "stopped_lifetime", s->stopped_lifetime, "user", s->user, "workdir",
                     s->workdir, "spares_manual", s->retention.spares_manual);
}

static bool decode_optional(const json_t *stored, struct sandbox_settings *s)
{
    s->start = json_incref(json_object_get(stored, "start"));
    s->ready = json_incref(json_object_get(stored, "ready"));
    s->ready_timeout = json_int(stored, "ready_timeout");
    s->stop_grace = json_int(stored, "stop_grace");
    s->wake_on_visit = json_flag(stored, "wake_on_visit");
    s->pauses_on_timeout = json_flag(stored, "pauses_on_timeout");
    s->ephemeral = json_flag(stored, "ephemeral");
    s->stopped_lifetime = json_int(stored, "stopped_lifetime");
    s->retention.spares_manual = json_flag(stored, "spares_manual");
    const char *user = json_text(stored, "user"), *workdir = json_text(stored, "workdir");
    return TEXT_COPY(s->user, user ? user : "") && TEXT_COPY(s->workdir, workdir ? workdir : "") &&
           decode_ports(json_object_get(stored, "private_ports"), &s->private_ports) &&
           decode_mounts(json_object_get(stored, "mounts"), &s->mounts);
}

static json_t *encode(const void *member)
{
    const struct sandbox_settings *s = member;
    AUTO_JSON json_t *stored = json_pack(
        LAYOUT, "version", SETTINGS_VERSION, "vcpus", s->vcpus, "memory_mb", s->memory_mb,
        "timeout", s->timeout, "persistent", s->persistent, "exclusive", s->exclusive,
        "auto_resume", s->auto_resume, "no_sudo", s->no_sudo, "snapshot_lifetime",
        s->snapshot_lifetime, "retention", "count", s->retention.count, "lifetime",
        s->retention.lifetime, "deletes_older", s->retention.deletes_older, "ports",
        port_list_to_json(&s->ports), "default_cwd", s->default_cwd, "env", s->env, "tags", s->tags,
        "network", encode_policy(&s->network_policy), "annotations", s->annotations);
    return json_object_update_new(stored, encode_optional(s)) < 0 ? NULL : TAKE(stored);
}

static int decode(json_t *stored, void *member, struct err *e)
{
    struct sandbox_settings *s = member;
    int version, persistent, exclusive, deletes_older;
    const char *cwd;
    json_t *ports, *network;
    json_error_t error;
    if (json_int(stored, "version") != SETTINGS_VERSION)
        return err_set(e, -EPROTO, "the settings are not of version %d", SETTINGS_VERSION);
    if (json_unpack_ex(stored, &error, 0, LAYOUT, "version", &version, "vcpus", &s->vcpus,
                       "memory_mb", &s->memory_mb, "timeout", &s->timeout, "persistent",
                       &persistent, "exclusive", &exclusive, "auto_resume", &s->auto_resume,
                       "no_sudo", &s->no_sudo, "snapshot_lifetime", &s->snapshot_lifetime,
                       "retention", "count", &s->retention.count, "lifetime",
                       &s->retention.lifetime, "deletes_older", &deletes_older, "ports", &ports,
                       "default_cwd", &cwd, "env", &s->env, "tags", &s->tags, "network", &network,
                       "annotations", &s->annotations) < 0)
        return err_set(e, -EBADMSG, "%s", error.text);
    s->persistent = persistent;
    s->exclusive = exclusive;
    s->retention.deletes_older = deletes_older;
    if (!decode_ports(ports, &s->ports) || !decode_optional(stored, s) ||
        !TEXT_COPY(s->default_cwd, cwd))
        return err_set(e, -EBADMSG, "too long");
    return decode_policy(network, &s->network_policy, e);
}

static void clear(void *member)
{
    settings_clear(member);
}

const struct column_codec settings_codec = {encode, decode, clear};

void settings_copy(struct sandbox_settings *to, const struct sandbox_settings *from)
{
    *to = *from;
    json_incref(to->start);
    json_incref(to->ready);
    json_incref(to->env);
    json_incref(to->tags);
    to->network_policy = (struct network_policy){0};
    network_policy_copy(&to->network_policy, &from->network_policy);
    json_incref(to->annotations);
}

void settings_clear(struct sandbox_settings *settings)
{
    json_decref(settings->start);
    json_decref(settings->ready);
    json_decref(settings->env);
    json_decref(settings->tags);
    network_policy_clear(&settings->network_policy);
    json_decref(settings->annotations);
    memset(settings, 0, sizeof *settings);
}
