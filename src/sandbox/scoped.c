#include "sandbox/scoped.h"

#include "base/fields.h"
#include "base/text.h"
#include "catalog/snapshots.h"
#include "sandbox/sandbox_rows.h"
#include "sandbox/sessions.h"

#define err_forbidden(e, ...) err_refuse(e, -EACCES, REFUSED_FORBIDDEN, __VA_ARGS__)

int scope_find_sandbox(struct service *service, const char *project, const struct scope *scope,
                       const char *name, struct sandbox_row *out, struct err *e)
{
    if (sandbox_find(service, project, name, out, e) < 0)
        return err_code(e);
    int held = scope_holds(service->db, scope, out->id, e);
    return held < 0 ? held : held ? 0 : err_unknown_sandbox(e, name);
}

int scope_check_session(struct service *service, const char *project, const struct scope *scope,
                        const char *id, struct err *e)
{
    AUTO(session_row_clear) struct session_row row = {0};
    if (!scope_is_limited(scope))
        return 0;
    if (session_find(service, project, id, &row, e) < 0)
        return err_code(e);
    int held = scope_holds(service->db, scope, row.sandbox_id, e);
    return held < 0 ? held : held ? 0 : err_unknown_session(e, id);
}

int scope_check_snapshot(struct service *service, const char *project, const struct scope *scope,
                         const char *id, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    if (!scope_is_limited(scope))
        return 0;
    if (snapshot_find(service, project, id, &row, e) < 0)
        return err_code(e);
    int held = scope_holds(service->db, scope, row.sandbox_id, e);
    return held < 0 ? held : held ? 0 : err_unknown_snapshot(e, id);
}

int scope_check_snapshot_deletion(struct service *service, const char *project,
                                  const struct scope *scope, const char *id, struct err *e)
{
    struct db_value args[SCOPE_MAX_ARGS + 2] = {DB_STR(id)};
    AUTO_BUF struct buf sql = {0};
    buf_add_text(&sql, "SELECT 1 FROM sandboxes WHERE snapshot_id = $1 AND NOT ");
    scope_write_condition(scope, "sandboxes.id", &sql, args, 1);
    buf_add_text(&sql, " UNION ALL SELECT 1 FROM snapshots WHERE id = $1 AND pinned = 1 LIMIT 1");
    if (!scope_is_limited(scope))
        return 0;
    if (buf_check(&sql, e) < 0 || scope_check_snapshot(service, project, scope, id, e) < 0)
        return err_code(e);
    int needed = db_exec(service->db, sql.bytes, args, e);
    return needed <= 0 ? needed
                       : err_refuse(e, -EEXIST, REFUSED_CONFLICT,
                                    "snapshot %s is in use outside this token's scope", id);
}

/* Returns what the setting would change, or NULL if it may. A new setting may not until listed. */
static const char *locked_part(enum setting setting, const struct sandbox_settings *wanted)
{
    switch (setting) {
    case SETTING_VCPUS:
    case SETTING_MEMORY:
    case SETTING_TIMEOUT:
    case SETTING_PERSISTENT:
    case SETTING_AUTO_RESUME:
    case SETTING_SNAPSHOT_LIFETIME:
    case SETTING_RETENTION:
    case SETTING_PORTS:
    case SETTING_PRIVATE_PORTS:
    case SETTING_DEFAULT_CWD:
    case SETTING_ENV:
    case SETTING_START:
    case SETTING_READY:
    case SETTING_READY_TIMEOUT:
    case SETTING_STOP_GRACE:
    case SETTING_WAKE_ON_VISIT:
    case SETTING_STOPPED_LIFETIME:
        return NULL;
    case SETTING_NO_SUDO:
        return wanted->no_sudo == TOGGLE_ON ? NULL : "whether a sandbox may use sudo";
    case SETTING_TAGS:
        return "tags";
    case SETTING_NETWORK:
        return "a network policy";
    case SETTING_MOUNTS:
        return "which drives are mounted";
    default:
        return "this setting";
    }
}

/* `harmless` marks the settings that ask only for what the sandbox gets anyway. */
static int check_settings(const struct settings_patch *patch,
                          const bool harmless[static SETTING_COUNT], struct err *e)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const char *part = locked_part(setting, &patch->values);
        if (patch->sets[setting] && part && !harmless[setting])
            return err_forbidden(e, "a token with a scope cannot choose %s", part);
    }
    return 0;
}

int scope_check_patch(const struct scope *scope, const struct settings_patch *patch, struct err *e)
{
    return scope_is_limited(scope) ? check_settings(patch, (bool[SETTING_COUNT]){0}, e) : 0;
}

static bool has_no_other_tag(const struct scope *scope, const json_t *tags)
{
    return json_object_size(tags) == text_equal(json_text(tags, scope->tag_name), scope->tag_value);
}

int scope_check_spec(struct service *service, const char *project, const struct scope *scope,
                     const struct sandbox_spec *spec, bool is_fork, struct err *e)
{
    const struct sandbox_settings *wanted = &spec->settings.values;
    if (!scope_is_limited(scope))
        return 0;
    if (*scope->sandbox_id)
        return err_forbidden(e, "this token is limited to one sandbox, and cannot make another");
    /* A chosen name could test for the project's other sandboxes, or pose as one to come. */
    if (spec->name)
        return err_forbidden(e, "a token with a scope cannot choose a name; leave it out");
    const bool harmless[SETTING_COUNT] = {
        [SETTING_TAGS] = !is_fork && has_no_other_tag(scope, wanted->tags),
        [SETTING_NETWORK] = !is_fork && wanted->network_policy.mode == NETWORK_DENY_ALL &&
                            json_array_size(wanted->network_policy.secrets) == 0,
        [SETTING_NO_SUDO] = !is_fork,
        [SETTING_MOUNTS] = wanted->mounts.count == 0,
    };
    if (check_settings(&spec->settings, harmless, e) < 0)
        return err_code(e);
    return spec->snapshot ? scope_check_snapshot(service, project, scope, spec->snapshot, e) : 0;
}

int scope_confine(const struct scope *scope, struct sandbox_settings *settings, struct err *e)
{
    if (!scope_is_limited(scope))
        return 0;
    network_policy_clear(&settings->network_policy);
    settings->network_policy = (struct network_policy){.mode = NETWORK_DENY_ALL};
    json_decref(settings->tags);
    settings->tags = json_pack("{ss}", scope->tag_name, scope->tag_value);
    return settings->tags ? 0 : err_no_memory(e);
}
