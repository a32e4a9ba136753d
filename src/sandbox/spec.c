#include "sandbox/spec.h"

#include <string.h>
#include <sys/param.h>

#include "base/fields.h"

enum { DEFAULT_VCPUS = 2, DEFAULT_MEMORY_MB = 4096 };

void settings_patch_clear(struct settings_patch *patch)
{
    settings_clear(&patch->values);
}

void sandbox_spec_clear(struct sandbox_spec *spec)
{
    settings_patch_clear(&spec->settings);
}

int settings_check_policy(const struct network_policy *policy, bool has_network, struct err *e)
{
    if (!has_network && policy->mode != NETWORK_DENY_ALL)
        return err_refuse(e, -EINVAL, REFUSED_NO_NETWORK,
                          "this server gives sandboxes no network, so the only `network_policy` is "
                          "deny-all; `firsthand doctor` on the server says why");
    return 0;
}

int64_t settings_memory_mb(const struct sandbox_settings *base, const struct settings_patch *patch)
{
    return patch->sets[SETTING_MEMORY] ? patch->values.memory_mb
           : base                      ? base->memory_mb
                                       : DEFAULT_MEMORY_MB;
}

/* The wait ends just before the session would, so that the failure is put down to the start. */
int64_t settings_ready_timeout(const struct sandbox_settings *settings)
{
    enum { MARGIN_MS = 250 };
    return MIN(settings->ready_timeout ? settings->ready_timeout : MINUTE_MS,
               settings->timeout - MARGIN_MS);
}

static int check_together(const struct sandbox_settings *merged, const struct settings_patch *patch,
                          struct err *e)
{
    for (size_t i = 0; i < patch->values.private_ports.count; i++) {
        if (!port_list_has(&merged->ports, patch->values.private_ports.numbers[i]))
            return err_bad_request(e, "port %u cannot be private, since it is not among `ports`",
                                   patch->values.private_ports.numbers[i]);
    }
    if (merged->wake_on_visit && merged->auto_resume == TOGGLE_OFF)
        return err_bad_request(e, "a sandbox that may not resume cannot wake on a visit");
    return 0;
}

static struct sandbox_settings defaults(bool has_network)
{
    return (struct sandbox_settings){.vcpus = DEFAULT_VCPUS,
                                     .memory_mb = DEFAULT_MEMORY_MB,
                                     .timeout = 5 * MINUTE_MS,
                                     .persistent = true,
                                     .snapshot_lifetime = LIFETIME_UNSET,
                                     .retention.lifetime = LIFETIME_UNSET,
                                     .default_cwd = "/",
                                     .env = json_object(),
                                     .tags = json_object(),
                                     .network_policy.mode =
                                         has_network ? NETWORK_ALLOW_ALL : NETWORK_DENY_ALL,
                                     .annotations = json_object()};
}

int settings_apply(const struct sandbox_settings *base, const struct settings_patch *patch,
                   bool has_network, struct sandbox_settings *out, struct err *e)
{
    if (patch->sets[SETTING_NETWORK] &&
        settings_check_policy(&patch->values.network_policy, has_network, e) < 0)
        return err_code(e);
    AUTO(settings_clear) struct sandbox_settings fresh = {0};
    if (!base)
        fresh = defaults(has_network);
    /* `merged` borrows its JSON values until it is copied. */
    struct sandbox_settings merged = base ? *base : fresh, replaced = *out;
#define APPLY(id, member)                                                                          \
    if (patch->sets[SETTING_##id])                                                                 \
        memcpy(&merged.member, &patch->values.member, sizeof(__typeof__(merged.member)));
    PATCHABLE_SETTINGS(APPLY)
    if (check_together(&merged, patch, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *annotations = merged.annotations = json_copy(merged.annotations);
    if (!annotations || !merged.env || !merged.tags ||
        (patch->values.annotations &&
         json_object_update(annotations, patch->values.annotations) < 0))
        return err_no_memory(e);
    settings_copy(out, &merged);
    settings_clear(&replaced);
    return 0;
}
