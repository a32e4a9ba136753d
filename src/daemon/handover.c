#include "daemon/handover.h"

#include <string.h>
#include <sys/stat.h>

#include "base/protocol_version.h"
#include "base/text.h"

/* These name what the daemon has bound, locked or become, or what sandboxes and hosts rely on. */
static const char *const fixed_settings[] = {
    "data-dir",     "user",           "database",       "store",     "no-network", "listen",
    "admin-listen", "metrics-listen", "preview-listen", "advertise", "vmm",
};

static json_t *describe_settings(const struct call *call, const char *runtime_name)
{
    json_t *settings = json_pack("{ss}", "runtime", runtime_name);
    for (size_t i = 0; i < COUNT_OF(fixed_settings); i++) {
        const char *value = call_value(call, fixed_settings[i]);
        json_object_set_new(settings, fixed_settings[i],
                            value ? json_string_lossy(value, strlen(value)) : json_null());
    }
    return settings;
}

static json_t *describe_directory(int fd)
{
    struct stat directory = {0};
    fstat(fd, &directory);
    return json_pack("[II]", (json_int_t)directory.st_dev, (json_int_t)directory.st_ino);
}

json_t *handover_terms(const struct daemon *daemon, const char *runtime_name)
{
    const struct protocol_versions versions = PROTOCOL_VERSIONS;
    return json_pack("{s[iiiii] sI so so}", "versions", HANDOVER_VERSION, versions.launcher,
                     versions.disk, versions.channel, versions.deposits, "schema",
                     (json_int_t)db_schema_version(), "settings",
                     describe_settings(&daemon->options.call, runtime_name), "directory",
                     describe_directory(daemon->service.data_dir_fd));
}

static bool agree_on(const json_t *running, const json_t *installed, const char *key)
{
    return json_equal(json_object_get(running, key), json_object_get(installed, key));
}

/* No error quotes a value, which may hold a password. */
static int check_settings(const json_t *running, json_t *installed, struct err *e)
{
    const char *name;
    json_t *value;
    json_object_foreach (installed, name, value) {
        if (!agree_on(running, installed, name))
            return err_set(e, -EINVAL, "a change of %s needs a restart", name);
    }
    return 0;
}

static int check_schema(const json_t *running, const json_t *installed, struct err *e)
{
    const char *database = json_text(json_object_get(installed, "settings"), "database");
    int64_t schema = json_int(installed, "schema");
    if (schema < json_int(running, "schema"))
        return err_set(e, -EPROTO, "the installed version is too old for the database's schema");
    if (schema > json_int(running, "schema") && database && strstr(database, "://"))
        return err_set(e, -EPROTO,
                       "the installed version has to migrate the shared database; stop every host, "
                       "and start them again");
    return 0;
}

int handover_check_terms(const json_t *running, const json_t *installed, struct err *e)
{
    if (!agree_on(running, installed, "versions"))
        return err_set(e, -EPROTO,
                       "the installed version cannot take over from this one; it needs a restart");
    if (check_settings(json_object_get(running, "settings"), json_object_get(installed, "settings"),
                       e) < 0)
        return err_code(e);
    if (!agree_on(running, installed, "directory"))
        return err_set(e, -ESTALE, "the data directory has been moved; that needs a restart");
    return check_schema(running, installed, e);
}
