#include "api/vercel/settings.h"

#include <string.h>

#include "base/fields.h"
#include "base/id.h"
#include "base/text.h"

#include "api/vercel/policy.h"
#include "api/vercel/stock_images.h"
#include "sandbox/mounts.h"

#define DEFAULT_CWD "/vercel/sandbox"

enum body_use { FOR_CREATE = 1, FOR_FORK = 2, FOR_UPDATE = 4, ANY_USE = 7 };
enum { MEMORY_MB_PER_VCPU = 2048, MAX_TAG_BYTES = 256 };

typedef int field_reader(const char *key, json_t *value, struct settings_patch *patch,
                         struct err *e);

static int read_plain(const char *key, json_t *value, struct settings_patch *patch, struct err *e)
{
    enum toggle toggle = json_is_true(value) ? TOGGLE_ON : TOGGLE_OFF;
    if (text_equal(key, "timeout"))
        PATCH(patch, TIMEOUT, timeout) = json_integer_value(value);
    else if (text_equal(key, "snapshotExpiration"))
        PATCH(patch, SNAPSHOT_LIFETIME, snapshot_lifetime) = json_integer_value(value);
    else if (text_equal(key, "readyTimeout"))
        PATCH(patch, READY_TIMEOUT, ready_timeout) = json_integer_value(value);
    else if (text_equal(key, "stopGracePeriod"))
        PATCH(patch, STOP_GRACE, stop_grace) = json_integer_value(value);
    else if (text_equal(key, "wakeOnVisit"))
        PATCH(patch, WAKE_ON_VISIT, wake_on_visit) = json_is_true(value);
    else if (text_equal(key, "persistent"))
        PATCH(patch, PERSISTENT, persistent) = json_is_true(value);
    else if (text_equal(key, "autoResume"))
        PATCH(patch, AUTO_RESUME, auto_resume) = toggle;
    else
        PATCH(patch, NO_SUDO, no_sudo) = toggle;
    return 0;
}

/* Both null and an empty script take the setting away. */
static int read_script(const char *key, json_t *value, struct settings_patch *patch, struct err *e)
{
    json_t *script = json_string_length(value) ? json_incref(value) : NULL;
    if (text_equal(key, "start"))
        PATCH(patch, START, start) = script;
    else
        PATCH(patch, READY, ready) = script;
    return 0;
}

/* The value means nothing to the core, and is only shown again. */
static int annotate(const char *key, json_t *value, struct settings_patch *patch, struct err *e)
{
    if (!patch->values.annotations)
        patch->values.annotations = json_object();
    return json_object_set(patch->values.annotations, key, value) < 0 ? err_no_memory(e) : 0;
}

static int read_policy(const char *key, json_t *value, struct settings_patch *patch, struct err *e)
{
    return vercel_read_policy(value, &PATCH(patch, NETWORK, network_policy), e);
}

static int read_resources(const char *key, json_t *value, struct settings_patch *patch,
                          struct err *e)
{
    static const struct field fields[] = {
        {"vcpus", FIELD_INTEGER, .min = 1, .max = MAX_VCPUS},
        {"memory", FIELD_INTEGER, .min = MIN_MEMORY_MB, .max = MAX_MEMORY_MB},
        {0},
    };
    if (fields_check(value, fields, key, e) < 0)
        return err_code(e);
    int64_t vcpus = json_int(value, "vcpus"), memory = json_int(value, "memory");
    if (vcpus)
        PATCH(patch, VCPUS, vcpus) = vcpus;
    if (vcpus || memory)
        PATCH(patch, MEMORY, memory_mb) = memory ? memory : vcpus * MEMORY_MB_PER_VCPU;
    return 0;
}

static int read_ports(const char *key, json_t *value, struct settings_patch *patch, struct err *e)
{
    struct port_list *list = text_equal(key, "ports") ? &PATCH(patch, PORTS, ports)
                                                      : &PATCH(patch, PRIVATE_PORTS, private_ports);
    size_t index;
    json_t *port;
    json_array_foreach (value, index, port) {
        if (json_integer_value(port) < 1 || json_integer_value(port) > UINT16_MAX)
            return err_bad_request(e, "`%s` must be whole numbers from 1 to 65535", key);
        if (port_list_has(list, json_integer_value(port)))
            return err_bad_request(e, "`%s` lists %lld twice", key, json_integer_value(port));
        list->numbers[list->count++] = (uint16_t)json_integer_value(port);
    }
    return 0;
}

static int read_env(const char *key, json_t *value, struct settings_patch *patch, struct err *e)
{
    PATCH(patch, ENV, env) = json_incref(value);
    return guest_check_env(value, e);
}

static int read_tags(const char *key, json_t *value, struct settings_patch *patch, struct err *e)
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
    PATCH(patch, TAGS, tags) = json_incref(value);
    return 0;
}

static int read_retention(const char *key, json_t *value, struct settings_patch *patch,
                          struct err *e)
{
    static const struct field fields[] = {
        {"count", FIELD_INTEGER, .min = 1, .max = 1000, .required = true},
        {"expiration", FIELD_INTEGER, .max = MAX_SNAPSHOT_LIFETIME},
        {"deleteEvicted", FIELD_FLAG, .required = false},
        {0},
    };
    if (!json_is_null(value) && fields_check(value, fields, key, e) < 0)
        return err_code(e);
    const json_t *lifetime = json_object_get(value, "expiration");
    PATCH(patch, RETENTION, retention) = (struct retention_rule){
        .count = json_int(value, "count"),
        .lifetime = lifetime ? json_integer_value(lifetime) : LIFETIME_UNSET,
        .deletes_older = !json_is_false(json_object_get(value, "deleteEvicted"))};
    return 0;
}

static int read_mounts(const char *key, json_t *value, struct settings_patch *patch, struct err *e)
{
    static const struct field fields[] = {
        {"drive", FIELD_TEXT, .min = 1, .max = 255, .required = true},
        {"mode", FIELD_TEXT, .max = 255},
        {0},
    };
    struct mount_list *list = &PATCH(patch, MOUNTS, mounts);
    const char *path;
    json_t *mount;
    json_object_foreach (value, path, mount) {
        if (fields_check(mount, fields, key, e) < 0)
            return err_code(e);
        const char *mode = json_text(mount, "mode");
        bool read_only = text_equal(mode, "snapshot") || text_equal(mode, "read-only");
        if (mode && !read_only && !text_equal(mode, "read-write"))
            return err_bad_request(e, "`mounts.mode` must be \"read-write\" or \"snapshot\"");
        if (mounts_add(list, path, json_text(mount, "drive"), read_only, e) < 0)
            return err_wrap(e, "`mounts`");
    }
    return 0;
}

/* An empty value asks for nothing, and clients do send those. */
static int refuse_unless_empty(const char *key, json_t *value, struct settings_patch *patch,
                               struct err *e)
{
    if (json_is_null(value) || (json_is_object(value) && json_object_size(value) == 0) ||
        (json_is_array(value) && json_array_size(value) == 0))
        return 0;
    const char *feature = text_equal(key, "networkId")         ? "private networks"
                          : text_equal(key, "credentials")     ? "registry credentials"
                          : text_equal(key, "failoverRegions") ? "failover between regions"
                                                               : "webhooks";
    return err_refuse(e, -EINVAL, REFUSED_UNSUPPORTED,
                      "Firsthand does not support %s; leave out `%s`", feature, key);
}

static int check_source(const char *key, json_t *value, struct settings_patch *patch, struct err *e)
{
    static const struct {
        const char *type;
        struct field fields[8];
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
          {"password", FIELD_TEXT, .max = 8192},
          {"submodules", FIELD_FLAG, .max = 0}}},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (text_equal(json_text(value, "type"), kinds[i].type))
            return fields_check(value, kinds[i].fields, key, e);
    }
    return err_bad_request(e, "`source.type` must be \"snapshot\", \"git\" or \"tarball\"");
}

/* A field with no reader is no setting, and is read where it is used. */
static const struct {
    struct field field;
    unsigned uses;
    field_reader *read;
} known[] = {
    {{"projectId", FIELD_TEXT, .max = 255}, FOR_CREATE, NULL},
    {{"name", FIELD_TEXT, .min = 1, .max = NAME_SIZE - 1}, FOR_CREATE | FOR_FORK, NULL},
    {{"image", FIELD_TEXT, .min = 1, .max = 255}, FOR_CREATE | FOR_FORK, NULL},
    {{"live", FIELD_FLAG, .max = 0}, FOR_FORK, NULL},
    {{"processes", FIELD_FLAG, .max = 0}, FOR_CREATE | FOR_FORK, NULL},
    {{"snapshotId", FIELD_TEXT, .min = 1, .max = 255}, FOR_FORK, NULL},
    {{"currentSnapshotId", FIELD_TEXT, .min = 1, .max = 255}, FOR_UPDATE, NULL},
    {{"source", FIELD_OBJECT, .max = 0}, FOR_CREATE, check_source},
    {{"runtime", FIELD_TEXT, .min = 1, .max = 255}, FOR_CREATE, annotate},
    {{"resources", FIELD_OBJECT, .max = 0}, ANY_USE, read_resources},
    {{"timeout", FIELD_INTEGER, .min = SECOND_MS, .max = MAX_SESSION_TIMEOUT}, ANY_USE, read_plain},
    {{"persistent", FIELD_FLAG, .max = 0}, ANY_USE, read_plain},
    {{"autoResume", FIELD_FLAG, .max = 0}, ANY_USE, read_plain},
    {{"noSudo", FIELD_FLAG, .max = 0}, ANY_USE, read_plain},
    {{"ports", FIELD_LIST, .max = SANDBOX_MAX_PORTS}, ANY_USE, read_ports},
    {{"privatePorts", FIELD_LIST, .max = SANDBOX_MAX_PORTS}, ANY_USE, read_ports},
    {{"start", FIELD_TEXT, .max = MAX_SCRIPT_BYTES, .nullable = true}, ANY_USE, read_script},
    {{"ready", FIELD_TEXT, .max = MAX_SCRIPT_BYTES, .nullable = true}, ANY_USE, read_script},
    {{"readyTimeout", FIELD_INTEGER, .min = SECOND_MS, .max = MAX_READY_TIMEOUT},
     ANY_USE,
     read_plain},
    {{"wakeOnVisit", FIELD_FLAG, .max = 0}, ANY_USE, read_plain},
    {{"stopGracePeriod", FIELD_INTEGER, .max = MAX_STOP_GRACE}, ANY_USE, read_plain},
    {{"env", FIELD_TEXT_MAP, .max = ENV_MAX_VARIABLES}, ANY_USE, read_env},
    {{"tags", FIELD_TEXT_MAP, .max = MAX_TAGS}, ANY_USE, read_tags},
    {{"networkPolicy", FIELD_OBJECT, .max = 0}, ANY_USE, read_policy},
    {{"snapshotExpiration", FIELD_INTEGER, .max = MAX_SNAPSHOT_LIFETIME}, ANY_USE, read_plain},
    {{"keepLastSnapshots", FIELD_OBJECT, .nullable = true}, ANY_USE, read_retention},
    {{"region", FIELD_TEXT, .min = 1, .max = 64}, ANY_USE, annotate},
    {{"failoverRegions", FIELD_TEXT_LIST, .max = 64}, ANY_USE, refuse_unless_empty},
    {{"mounts", FIELD_OBJECT, .nullable = true}, ANY_USE, read_mounts},
    {{"networkId", FIELD_TEXT, .max = 255, .nullable = true}, ANY_USE, refuse_unless_empty},
    {{"credentials", FIELD_OBJECT, .max = 0}, FOR_CREATE, refuse_unless_empty},
    {{"expiryNotificationLeadTime", FIELD_INTEGER, .max = INT64_MAX, .nullable = true},
     ANY_USE,
     refuse_unless_empty},
};

int vercel_read_settings(const json_t *body, struct settings_patch *out, struct err *e)
{
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        const char *key = known[i].field.name;
        json_t *value = json_object_get(body, key);
        if (value && known[i].read && known[i].read(key, value, out, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int read_body(const json_t *body, enum body_use use, struct settings_patch *out,
                     struct err *e)
{
    struct field fields[COUNT_OF(known) + 1] = {{0}};
    for (size_t i = 0, count = 0; i < COUNT_OF(known); i++) {
        if (known[i].uses & use)
            fields[count++] = known[i].field;
    }
    return fields_check(body, fields, NULL, e) < 0 ? err_code(e)
                                                   : vercel_read_settings(body, out, e);
}

int vercel_read_update(const json_t *body, struct settings_patch *out, struct err *e)
{
    return read_body(body, FOR_UPDATE, out, e);
}

static int read_name(const json_t *body, struct sandbox_spec *out, struct err *e)
{
    const char *name = out->name = json_text(body, "name");
    if (text_equal(name, "sessions") || text_equal(name, "snapshots") || text_equal(name, "drives"))
        return err_bad_request(e, "`name` cannot be \"%s\", which the API's paths use", name);
    return 0;
}

int vercel_set_source(const char *image, const char *snapshot, struct sandbox_spec *out,
                      struct err *e)
{
    if (image && snapshot)
        return err_bad_request(e, "`image` cannot be given with a snapshot, which brings its own");
    out->image = image;
    out->alias = stock_image_alias(image);
    out->snapshot = snapshot;
    out->settings.sets[SETTING_DEFAULT_CWD] = true;
    TEXT_COPY(out->settings.values.default_cwd, DEFAULT_CWD);
    return 0;
}

static enum toggle read_processes(const json_t *body)
{
    const json_t *value = json_object_get(body, "processes");
    return !json_is_boolean(value) ? TOGGLE_UNSET : json_is_true(value) ? TOGGLE_ON : TOGGLE_OFF;
}

int vercel_read_create(const json_t *body, struct sandbox_spec *out, struct err *e)
{
    const json_t *source = json_object_get(body, "source");
    const char *snapshot = json_text(source, "snapshotId");
    const char *image = json_text(body, "image"), *runtime = json_text(body, "runtime");
    if (read_body(body, FOR_CREATE, &out->settings, e) < 0 || read_name(body, out, e) < 0)
        return err_code(e);
    if (image && runtime)
        return err_bad_request(e, "`image` cannot be given with `runtime`");
    out->processes = read_processes(body);
    out->fetch = (struct fetch_spec){text_equal(json_text(source, "type"), "git"),
                                     json_text(source, "url"),
                                     json_text(source, "revision"),
                                     json_text(source, "username"),
                                     json_text(source, "password"),
                                     json_int(source, "depth"),
                                     json_flag(source, "submodules")};
    return vercel_set_source(image || snapshot ? image : runtime, snapshot, out, e);
}

int vercel_read_fork(const json_t *body, struct sandbox_spec *out, struct err *e)
{
    if (read_body(body, FOR_FORK, &out->settings, e) < 0 || read_name(body, out, e) < 0)
        return err_code(e);
    out->image = json_text(body, "image");
    out->alias = stock_image_alias(out->image);
    out->snapshot = json_text(body, "snapshotId");
    out->processes = read_processes(body);
    out->live = json_flag(body, "live") || (out->processes == TOGGLE_ON && !out->snapshot);
    if (out->snapshot && (out->image || out->live))
        return err_bad_request(e, "`snapshotId` cannot be given with `image` or `live`");
    return 0;
}
