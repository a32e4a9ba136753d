#include "sandbox/settings.h"

#include <inttypes.h>
#include <string.h>

#include "base/fields.h"
#include "base/id.h"
#include "base/text.h"
#include "guest/guest.h"
#include "net/policy.h"

enum {
    ANY_USE = FOR_CREATE | FOR_FORK | FOR_UPDATE,
    MEMORY_MB_PER_VCPU = 2048,
    MAX_PORTS = 64,
    MAX_TAGS = 32,
    MAX_TAG_BYTES = 256,
    ENV_MAX_BYTES = 256 * 1024,
};

struct change {
    json_t *settings;
    bool has_network;
};

typedef int applier(struct change *change, const char *key, json_t *value, struct err *e);

static int set_new(struct change *change, const char *key, json_t *value, struct err *e)
{
    return json_object_set_new(change->settings, key, value) < 0 ? err_no_memory(e) : 0;
}

static int keep(struct change *change, const char *key, json_t *value, struct err *e)
{
    return set_new(change, key, json_incref(value), e);
}

static int apply_resources(struct change *change, const char *key, json_t *value, struct err *e)
{
    static const struct field fields[] = {
        {"vcpus", FIELD_INTEGER, .min = 1, .max = 64},
        {"memory", FIELD_INTEGER, .min = 128, .max = 512 * 1024},
        {0},
    };
    if (fields_check(value, fields, key, e) < 0)
        return err_code(e);
    int64_t vcpus = json_int(value, "vcpus"), memory = json_int(value, "memory");
    if (vcpus && set_new(change, "vcpus", json_integer(vcpus), e) < 0)
        return err_code(e);
    memory = memory ? memory : vcpus * MEMORY_MB_PER_VCPU;
    return memory ? set_new(change, "memory", json_integer(memory), e) : 0;
}

static int apply_ports(struct change *change, const char *key, json_t *value, struct err *e)
{
    size_t index;
    json_t *port;
    json_array_foreach (value, index, port) {
        if (json_integer_value(port) < 1 || json_integer_value(port) > UINT16_MAX)
            return err_bad_request(e, "`ports` must be whole numbers from 1 to 65535");
        for (size_t earlier = 0; earlier < index; earlier++) {
            if (json_equal(port, json_array_get(value, earlier)))
                return err_bad_request(e, "`ports` lists %lld twice", json_integer_value(port));
        }
    }
    return keep(change, key, value, e);
}

int settings_check_env(const json_t *env, struct err *e)
{
    size_t total = 0;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)env, name, value) {
        if (!*name || strchr(name, '='))
            return err_bad_request(e, "a name in `env` is empty or holds '='");
        total += strlen(name) + json_string_length(value) + 2;
    }
    if (total > ENV_MAX_BYTES)
        return err_bad_request(e, "`env` may hold %d bytes in all", ENV_MAX_BYTES);
    return guest_check_strings(NULL, env, e);
}

static int apply_env(struct change *change, const char *key, json_t *value, struct err *e)
{
    return settings_check_env(value, e) < 0 ? err_code(e) : keep(change, key, value, e);
}

static int apply_tags(struct change *change, const char *key, json_t *value, struct err *e)
{
    const char *name;
    json_t *text;
    json_object_foreach (value, name, text) {
        /* The list filter is "name:value". */
        if (!*name || strchr(name, ':') || strlen(name) > MAX_TAG_BYTES)
            return err_bad_request(e, "a name in `tags` is 1 to %d bytes, without ':'",
                                   MAX_TAG_BYTES);
        if (json_string_length(text) > 4 * MAX_TAG_BYTES)
            return err_bad_request(e, "the value of `tags.%s` is longer than %d bytes", name,
                                   4 * MAX_TAG_BYTES);
    }
    return keep(change, key, value, e);
}

int settings_parse_policy(const json_t *request, bool has_network, json_t **out, struct err *e)
{
    AUTO_JSON json_t *policy = NULL;
    if (network_policy_parse(request, &policy, e) < 0)
        return err_code(e);
    if (!has_network && !text_equal(json_text(policy, "mode"), "deny-all"))
        return err_refuse(e, -EINVAL, "unsupported",
                          "this server gives sandboxes no network, so the only `networkPolicy` is "
                          "deny-all; `firsthand doctor` on the server says why");
    *out = TAKE(policy);
    return 0;
}

static int apply_policy(struct change *change, const char *key, json_t *value, struct err *e)
{
    json_t *policy;
    if (settings_parse_policy(value, change->has_network, &policy, e) < 0)
        return err_code(e);
    return set_new(change, key, policy, e);
}

static int apply_keep_last(struct change *change, const char *key, json_t *value, struct err *e)
{
    static const struct field fields[] = {
        {"count", FIELD_INTEGER, .min = 1, .max = 1000, .required = true},
        {"expiration", FIELD_INTEGER, .max = MAX_SNAPSHOT_LIFETIME},
        {"deleteEvicted", FIELD_FLAG, .required = false},
        {0},
    };
    if (json_is_null(value)) {
        json_object_del(change->settings, key);
        return 0;
    }
    if (fields_check(value, fields, key, e) < 0)
        return err_code(e);
    json_t *rule = json_pack("{sO sO* sb}", "count", json_object_get(value, "count"), "expiration",
                             json_object_get(value, "expiration"), "deleteEvicted",
                             !json_is_false(json_object_get(value, "deleteEvicted")));
    return set_new(change, key, rule, e);
}

/* An empty value asks for nothing, and clients do send those. */
static int refuse_unless_empty(struct change *change, const char *key, json_t *value, struct err *e)
{
    if (json_is_null(value) || (json_is_object(value) && json_object_size(value) == 0) ||
        (json_is_array(value) && json_array_size(value) == 0))
        return 0;
    const char *feature = text_equal(key, "mounts")            ? "drives"
                          : text_equal(key, "networkId")       ? "private networks"
                          : text_equal(key, "credentials")     ? "registry credentials"
                          : text_equal(key, "failoverRegions") ? "failover between regions"
                                                               : "webhooks";
    return err_refuse(e, -EINVAL, "unsupported", "Firsthand does not support %s; leave out `%s`",
                      feature, key);
}

static int check_source(struct change *change, const char *key, json_t *value, struct err *e)
{
    static const struct {
        const char *type;
        struct field fields[7];
    } kinds[] = {
        {"snapshot",
         {{"type", FIELD_TEXT, .max = 16},
          {"snapshotId", FIELD_TEXT, .min = 1, .max = 255, .required = true}}},
        {"tarball",
         {{"type", FIELD_TEXT, .max = 16},
          {"url", FIELD_TEXT, .min = 1, .max = 8192, .required = true}}},
        {"git",
         {{"type", FIELD_TEXT, .max = 16},
          {"url", FIELD_TEXT, .min = 1, .max = 8192, .required = true},
          {"depth", FIELD_INTEGER, .min = 1, .max = INT32_MAX},
          {"revision", FIELD_TEXT, .min = 1, .max = 1024},
          {"username", FIELD_TEXT, .max = 1024},
          {"password", FIELD_TEXT, .max = 8192}}},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (text_equal(json_text(value, "type"), kinds[i].type))
            return fields_check(value, kinds[i].fields, key, e);
    }
    return err_bad_request(e, "`source.type` must be \"snapshot\", \"git\" or \"tarball\"");
}

/* A field with no applier is not a setting: the operation reads it from the body. */
static const struct {
    struct field field;
    unsigned uses;
    applier *apply;
} known[] = {
    {{"projectId", FIELD_TEXT, .max = 255}, FOR_CREATE, NULL},
    {{"name", FIELD_TEXT, .min = 1, .max = NAME_SIZE - 1}, FOR_CREATE | FOR_FORK, NULL},
    {{"image", FIELD_TEXT, .min = 1, .max = 255}, FOR_CREATE | FOR_FORK, NULL},
    {{"live", FIELD_FLAG, .max = 0}, FOR_FORK, NULL},
    {{"snapshotId", FIELD_TEXT, .min = 1, .max = 255}, FOR_FORK, NULL},
    {{"currentSnapshotId", FIELD_TEXT, .min = 1, .max = 255}, FOR_UPDATE, NULL},
    {{"source", FIELD_OBJECT, .max = 0}, FOR_CREATE, check_source},
    {{"runtime", FIELD_TEXT, .min = 1, .max = 255}, FOR_CREATE, keep},
    {{"resources", FIELD_OBJECT, .max = 0}, ANY_USE, apply_resources},
    {{"timeout", FIELD_INTEGER, .min = SECOND_MS, .max = MAX_SESSION_TIMEOUT}, ANY_USE, keep},
    {{"persistent", FIELD_FLAG, .max = 0}, ANY_USE, keep},
    {{"autoResume", FIELD_FLAG, .max = 0}, ANY_USE, keep},
    {{"noSudo", FIELD_FLAG, .max = 0}, ANY_USE, keep},
    {{"ports", FIELD_LIST, .max = MAX_PORTS}, ANY_USE, apply_ports},
    {{"env", FIELD_TEXT_MAP, .max = ENV_MAX_VARIABLES}, ANY_USE, apply_env},
    {{"tags", FIELD_TEXT_MAP, .max = MAX_TAGS}, ANY_USE, apply_tags},
    {{"networkPolicy", FIELD_OBJECT, .max = 0}, ANY_USE, apply_policy},
    {{"snapshotExpiration", FIELD_INTEGER, .max = MAX_SNAPSHOT_LIFETIME}, ANY_USE, keep},
    {{"keepLastSnapshots", FIELD_OBJECT, .nullable = true}, ANY_USE, apply_keep_last},
    {{"region", FIELD_TEXT, .min = 1, .max = 64}, ANY_USE, keep},
    {{"failoverRegions", FIELD_TEXT_LIST, .max = 64}, ANY_USE, refuse_unless_empty},
    {{"mounts", FIELD_OBJECT, .nullable = true}, ANY_USE, refuse_unless_empty},
    {{"networkId", FIELD_TEXT, .max = 255, .nullable = true}, ANY_USE, refuse_unless_empty},
    {{"credentials", FIELD_OBJECT, .max = 0}, FOR_CREATE, refuse_unless_empty},
    {{"expiryNotificationLeadTime", FIELD_INTEGER, .max = INT64_MAX, .nullable = true},
     ANY_USE,
     refuse_unless_empty},
};

static json_t *defaults(bool has_network)
{
    return json_pack("{si si sI sb s[] s{} s{} s{ss} ss}", "vcpus", 2, "memory",
                     2 * MEMORY_MB_PER_VCPU, "timeout", (json_int_t)(5 * MINUTE_MS), "persistent",
                     true, "ports", "env", "tags", "networkPolicy", "mode",
                     has_network ? "allow-all" : "deny-all", "region", DEFAULT_REGION);
}

int settings_apply(const json_t *base, const json_t *body, enum settings_use use, bool has_network,
                   json_t **out, struct err *e)
{
    struct field fields[COUNT_OF(known) + 1] = {{0}};
    for (size_t i = 0, count = 0; i < COUNT_OF(known); i++) {
        if (known[i].uses & use)
            fields[count++] = known[i].field;
    }
    if (fields_check(body, fields, NULL, e) < 0)
        return err_code(e);

    AUTO_JSON json_t *settings = base ? json_deep_copy(base) : defaults(has_network);
    struct change change = {settings, has_network};
    if (!settings)
        return err_no_memory(e);
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        const char *key = known[i].field.name;
        json_t *value = json_object_get(body, key);
        if (value && known[i].apply && known[i].apply(&change, key, value, e) < 0)
            return err_code(e);
    }
    *out = TAKE(settings);
    return 0;
}
