#include "api/e2b/create_request.h"

#include <string.h>
#include <sys/param.h>

#include "api/e2b/identity.h"
#include "api/e2b/network.h"
#include "api/e2b/replies.h"
#include "api/e2b/sandbox.h"
#include "base/text.h"
#include "base/units.h"
#include "http/head.h"
#include "sandbox/mounts.h"

enum { MAX_METADATA = 64, MAX_METADATA_KEY = 256, MAX_METADATA_VALUE = 4096 };

/* A sandbox that a call or a visit resumes runs for at least this long. */
#define LEAST_SESSION_TIMEOUT (5 * MINUTE_MS)

static const struct field fields[] = {
    {"templateID", FIELD_TEXT, 1, IMAGE_NAME_SIZE - 1, .required = true},
    {"timeout", FIELD_INTEGER, 0, E2B_MAX_TIMEOUT_S, .nullable = true},
    {"cpuCount", FIELD_INTEGER, 1, MAX_VCPUS, .nullable = true},
    {"memoryMB", FIELD_INTEGER, MIN_MEMORY_MB, MAX_MEMORY_MB, .nullable = true},
    {"metadata", FIELD_TEXT_MAP, 0, MAX_METADATA, .nullable = true},
    {"envVars", FIELD_TEXT_MAP, 0, ENV_MAX_VARIABLES - 3, .nullable = true},
    {"autoPause", FIELD_FLAG, .nullable = true},
    {"autoPauseMemory", FIELD_FLAG, .nullable = true},
    {"autoResume", FIELD_OBJECT, .nullable = true},
    E2B_RETENTION_FIELD("pausedRetentionSeconds"),
    {"secure", FIELD_FLAG, .nullable = true},
    {"allow_internet_access", FIELD_FLAG, .nullable = true},
    {"network", FIELD_OBJECT, .nullable = true},
    {"volumeMounts", FIELD_LIST, 0, SANDBOX_MAX_MOUNTS, .nullable = true},
    {"iam", FIELD_OBJECT, .nullable = true},
    {"mcp", FIELD_OBJECT, .nullable = true},
    {0},
};

void e2b_create_clear(struct e2b_create *create)
{
    sandbox_spec_clear(&create->spec);
    json_decref(TAKE(create->notes));
}

/* Returns the member, or NULL if it is absent or null. */
static json_t *given(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static int refuse_unsupported(const json_t *body, struct err *e)
{
    const json_t *network = given(body, "network");
    if (json_object_size(given(body, "mcp")))
        return err_unsupported(e, "Firsthand has no MCP gateway; leave out `mcp`");
    if (json_object_size(given(given(body, "iam"), "tokens")))
        return err_unsupported(e, "Firsthand has no workload identity; leave out `iam`");
    if (json_array_size(given(network, "httpsPorts")))
        return err_unsupported(e, "Firsthand speaks only HTTP to a port; leave out `httpsPorts`");
    if (json_is_false(given(network, "exposeLocalhostPorts")))
        return err_unsupported(e, "Firsthand reaches every port by the sandbox's loopback, so "
                                  "`exposeLocalhostPorts` cannot be false");
    return 0;
}

static int read_lifecycle(const json_t *body, struct settings_patch *patch, struct err *e)
{
    static const struct field resume_fields[] = {{"enabled", FIELD_FLAG, .nullable = true}, {0}};
    const json_t *resume = given(body, "autoResume");
    bool pauses = json_flag(body, "autoPause"), wakes = json_flag(resume, "enabled");
    bool keeps_memory = !json_is_false(given(body, "autoPauseMemory"));
    if (resume && fields_check(resume, resume_fields, "autoResume", e) < 0)
        return err_code(e);
    if (wakes && !keeps_memory)
        return err_bad_request(e, "`autoResume` cannot go with `autoPauseMemory` false");
    PATCH(patch, EPHEMERAL, ephemeral) = true;
    PATCH(patch, PERSISTENT, persistent) = pauses;
    PATCH(patch, PAUSES_ON_TIMEOUT, pauses_on_timeout) = pauses && keeps_memory;
    PATCH(patch, WAKE_ON_VISIT, wake_on_visit) = wakes;
    PATCH(patch, READY_TIMEOUT, ready_timeout) = MAX_READY_TIMEOUT;
    PATCH(patch, STOPPED_LIFETIME, stopped_lifetime) =
        json_int(body, "pausedRetentionSeconds") * SECOND_MS;
    /* A paused sandbox lasts until it is killed, and only its latest pause is ever resumed. */
    PATCH(patch, SNAPSHOT_LIFETIME, snapshot_lifetime) = 0;
    PATCH(patch, RETENTION, retention) = (struct retention_rule){
        .count = 1, .lifetime = LIFETIME_UNSET, .deletes_older = true, .spares_manual = true};
    return 0;
}

static int read_metadata(json_t *metadata, struct settings_patch *patch, struct err *e)
{
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        if (strlen(key) > MAX_METADATA_KEY || json_string_length(value) > MAX_METADATA_VALUE)
            return err_bad_request(e, "in `metadata`, a key may have %d bytes and a value %d",
                                   MAX_METADATA_KEY, MAX_METADATA_VALUE);
    }
    if (metadata)
        PATCH(patch, TAGS, tags) = json_incref(metadata);
    return 0;
}

static int read_mounts(const json_t *mounts, struct settings_patch *patch, struct err *e)
{
    static const struct field mount_fields[] = {{"name", FIELD_TEXT, 1, 255, .required = true},
                                                {"path", FIELD_TEXT, 1, PATH_MAX, .required = true},
                                                {0}};
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        if (fields_check(mount, mount_fields, "volumeMounts", e) < 0 ||
            mounts_add(&PATCH(patch, MOUNTS, mounts), json_text(mount, "path"),
                       json_text(mount, "name"), false, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int read_network(const json_t *body, struct e2b_create *out, struct err *e)
{
    static const struct field network_fields[] = {
        E2B_EGRESS_FIELDS,
        {"allowPublicTraffic", FIELD_FLAG, .nullable = true},
        {"exposeLocalhostPorts", FIELD_FLAG, .nullable = true},
        {"maskRequestHost", FIELD_TEXT, 0, 255, .nullable = true},
        {"httpsPorts", FIELD_LIST, 0, UINT16_MAX, .nullable = true},
        {0},
    };
    struct settings_patch *patch = &out->spec.settings;
    json_t *network = given(body, "network"), *internet = given(body, "allow_internet_access");
    const char *mask = json_text(network, "maskRequestHost");
    if (network && fields_check(network, network_fields, "network", e) < 0)
        return err_code(e);
    if (mask && http_has_control(mask))
        return err_bad_request(e, "`network.maskRequestHost` holds a control character");
    if (e2b_read_policy(network, json_is_false(internet), &patch->values.network_policy, e) < 0)
        return err_code(e);
    /* A request that asks for nothing gets the host's default, even where that is no network. */
    const struct network_policy *policy = &patch->values.network_policy;
    patch->sets[SETTING_NETWORK] = policy->mode != NETWORK_ALLOW_ALL;

    json_t *shown = json_pack("{sb ss*}", "allowPublicTraffic",
                              !json_is_false(given(network, "allowPublicTraffic")),
                              "maskRequestHost", mask && *mask ? mask : NULL);
    if (json_object_set_new(out->notes, "network", shown) < 0 ||
        (internet && json_object_set(out->notes, "allowInternetAccess", internet) < 0))
        return err_no_memory(e);
    return e2b_show_egress(network, shown, e);
}

static int read_template(const struct request *request, struct e2b_create *out, struct err *e)
{
    const json_t *body = request_body(request);
    struct e2b_template *template = &out->template;
    if (e2b_template_find(request, json_text(body, "templateID"), template, e) < 0)
        return err_code(e);
    if (given(body, "cpuCount"))
        template->vcpus = json_int(body, "cpuCount");
    if (given(body, "memoryMB"))
        template->memory_mb = json_int(body, "memoryMB");
    e2b_template_apply(template, &out->spec);
    out->notes = json_pack("{ss ss* sI}", "templateID", template->id, "alias",
                           *template->alias ? template->alias : NULL, "diskSizeMB",
                           (json_int_t)(template->disk_size / MIB));
    return out->notes ? 0 : err_no_memory(e);
}

int e2b_read_create(const struct request *request, int64_t default_timeout_ms,
                    struct e2b_create *out, struct err *e)
{
    const json_t *body = request_body(request);
    struct settings_patch *patch = &out->spec.settings;
    if (fields_check(body, fields, NULL, e) < 0 || refuse_unsupported(body, e) < 0 ||
        guest_check_env(given(body, "envVars"), e) < 0 || read_template(request, out, e) < 0 ||
        read_lifecycle(body, patch, e) < 0 ||
        read_metadata(given(body, "metadata"), patch, e) < 0 ||
        read_mounts(given(body, "volumeMounts"), patch, e) < 0 || read_network(body, out, e) < 0)
        return err_code(e);
    out->timeout_ms =
        given(body, "timeout") ? json_int(body, "timeout") * SECOND_MS : default_timeout_ms;
    return 0;
}

int e2b_create_identify(struct e2b_create *create, json_t *env, struct err *e)
{
    struct settings_patch *patch = &create->spec.settings;
    e2b_id_of(create->id, create->name);
    create->spec.id = create->id;
    create->spec.name = create->name;
    PATCH(patch, TIMEOUT, timeout) = MAX(create->timeout_ms, LEAST_SESSION_TIMEOUT);
    json_t *all = PATCH(patch, ENV, env) = json_is_object(env) ? json_copy(env) : json_object();
    json_t *own = json_pack("{ss ss sO}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID", create->name,
                            "E2B_TEMPLATE_ID", json_object_get(create->notes, "templateID"));
    if (json_object_update_new(all, own) < 0)
        return err_no_memory(e);
    return e2b_set_notes(patch, create->notes, e);
}
