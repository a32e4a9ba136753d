#include "daemon/serve_options.h"

#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "net/config.h"
#include "store/s3_config.h"

enum { MEMORY_OVERCOMMIT = 8 };

#define VALUE(flag, placeholder, text) FLAG(.name = (flag), .value = (placeholder), .help = (text))
#define SWITCH(flag, text) VALUE(flag, NULL, text)

const struct flag serve_call_flags[] = {
    VALUE("config", "FILE", "read settings from FILE, one `name = value` a line"),
    SWITCH("check", "only check the settings, and print those that were given"),
    SWITCH("respawn", "stay as a parent that starts the daemon again after a crash"),
    {RESPAWNED_FLAG, "PID", .hidden = true},
    {PREPARER_FLAG, .hidden = true},
    {0},
};

const struct flag serve_settings[] = {
    FLAG_DATA_DIR,
    VALUE("listen", "HOST:PORT", "where tenants connect (127.0.0.1:7420)"),
    VALUE("runtime", "vm|container", "how sandboxes are isolated (the strongest that works)"),
    VALUE("vmm", "qemu|firecracker", "the program that runs microVMs (qemu)"),
    VALUE("store", "URL", "a directory, or s3://bucket/prefix (store/)"),
    {"database", "URL", "a SQLite file, or postgres://... (records.db)",
     .env = "FIRSTHAND_DATABASE"},
    VALUE("user", "NAME", "the account to run as after starting as root"),
    VALUE("tls-cert", "FILE", "serve HTTPS with this PEM certificate chain"),
    VALUE("tls-key", "FILE", "the PEM key of that certificate"),
    SWITCH("insecure-http", "allow tokens in the clear beyond loopback"),
    VALUE("admin-listen", "HOST:PORT", "serve the admin API there (off)"),
    VALUE("admin-token-file", "FILE", "the admin API's token, 32 characters or more"),
    VALUE("console-url", "URL", "the web console's public origin (the listener)"),
    VALUE("admin-console-url", "URL", "the same for the admin's console (the admin listener)"),
    VALUE("metrics-listen", "HOST:PORT", "serve metrics there, with no token (off)"),
    VALUE("preview-listen", "HOST:PORT", "where exposed ports are served (loopback, next port)"),
    VALUE("preview-domain", "NAME", "exposed ports' wildcard name; https://NAME behind a proxy"),
    VALUE("e2b-domain", "NAME[:PORT]",
          "the domain that E2B's clients are given (from each request)"),
    SWITCH("no-network", "give sandboxes loopback only"),
    {"open-range", "CIDR", "a private range that sandboxes may reach; repeatable",
     .repeatable = true},
    {"close-range", "CIDR|HOST", "one that sandboxes may never reach; repeatable",
     .repeatable = true},
    VALUE("resolver", "ADDRESS[:PORT]", "the DNS server for sandboxes (the host's)"),
    VALUE("max-sandboxes", "N", "how many sandboxes may run here (1000)"),
    VALUE("max-memory", "SIZE", "the memory promised to them in all (8 times the RAM)"),
    VALUE("spares", "N", "containers to start ahead of need (2)"),
    SWITCH("cold-boots", "boot every VM afresh, not from a saved one"),
    VALUE("unattended-for", "TIME", "how long sandboxes run on without a daemon (10m)"),
    VALUE("checkpoint-every", "TIME", "snapshot running persistent sandboxes this often (never)"),
    VALUE("collect-every", "TIME", "free unused storage this often; 0 for never (1h)"),
    VALUE("block-cache", "SIZE", "memory for blocks that sandboxes share; 0 for none (RAM / 12)"),
    VALUE("cache-size", "SIZE", "local cache for an S3 store (10G)"),
    VALUE("database-connections", "N", "the most to open to PostgreSQL, besides one (20)"),
    VALUE("advertise", "URL", "where other hosts reach this one (the listener)"),
    VALUE("issuer", "URL", "where tenants' proxies fetch tokens' keys (--advertise)"),
    VALUE("lease", "TIME", "how long a host may be silent before it is lost (30s)"),
    {0},
};

/* Prefixes the text of `e` with the flag or line that gave the setting. */
static int blame_value(const struct serve_options *options, const char *name, const char *value,
                       struct err *e)
{
    unsigned line = config_file_line_of(&options->file, value);
    if (line)
        return err_wrong_call(e, "%s, line %u: %s: %s", options->file.path, line, name, e->text);
    return err_wrong_call(e, "--%s: %s", name, e->text);
}

static int blame(const struct serve_options *options, const char *name, struct err *e)
{
    return blame_value(options, name, call_value(&options->call, name), e);
}

#define refuse(options, name, e, ...)                                                              \
    ((void)err_set(e, -EINVAL, __VA_ARGS__), blame(options, name, e))

static int read_count(const struct serve_options *options, const char *name, int64_t most,
                      int64_t *out, struct err *e)
{
    const char *text = call_value(&options->call, name);
    uint64_t value = (uint64_t)*out;
    if (text && (!text_to_u64(text, &value) || value > (uint64_t)most))
        return refuse(options, name, e, "\"%s\" is not a whole number up to %" PRId64, text, most);
    *out = (int64_t)value;
    return 0;
}

static int read_size(const struct serve_options *options, const char *name, uint64_t *out,
                     struct err *e)
{
    const char *text = call_value(&options->call, name);
    return text && size_parse(text, out, e) < 0 ? blame(options, name, e) : 0;
}

static int read_period(const struct serve_options *options, const char *name, bool may_be_never,
                       int64_t *out, struct err *e)
{
    const char *text = call_value(&options->call, name);
    if (text && duration_parse(text, out, e) < 0)
        return blame(options, name, e);
    if ((*out < SECOND_MS && !(*out == 0 && may_be_never)) || *out > 3650 * DAY_MS)
        return refuse(options, name, e, "it must be from 1s to 3650d");
    return 0;
}

/* Amazon's own endpoint stays open: it serves everybody's buckets. */
static void name_store_server(const char *url, struct buf *out)
{
    AUTO(s3_config_free) struct s3_config config = {0};
    struct err ignored;
    if (s3_config_load(url, &config, &ignored) < 0 || !config.endpoint[0])
        return;
    const char *host = strstr(config.endpoint, "://") + strlen("://");
    if (*host != '[') /* sandboxes have no IPv6 */
        buf_add(out, host, strcspn(host, ":/"));
}

static const char *const *collect(const struct call *call, const char *name, struct buf *list)
{
    const char *value;
    size_t index = 0;
    do {
        value = call_value_at(call, name, index++);
        buf_add(list, &value, sizeof value);
    } while (value);
    return (const char *const *)list->bytes;
}

/* The store and the database are closed to sandboxes even where they have public addresses. */
static int read_ranges(struct serve_options *out, struct err *e)
{
    db_name_servers(out->service.database, &out->backend_hosts);
    buf_add_text(&out->backend_hosts, ",");
    name_store_server(out->store, &out->backend_hosts);
    if (buf_check(&out->backend_hosts, e) < 0)
        return err_code(e);
    for (char *rest = out->backend_hosts.bytes, *host; (host = strsep(&rest, ","));) {
        if (*host && *host != '/')
            buf_add(&out->closed_ranges, &host, sizeof host);
    }
    out->runtime.open_ranges = collect(&out->call, "open-range", &out->open_ranges);
    out->runtime.closed_ranges = collect(&out->call, "close-range", &out->closed_ranges);
    return buf_check(&out->open_ranges, e) < 0 ? err_code(e) : buf_check(&out->closed_ranges, e);
}

static int check_user(const struct serve_options *options, struct err *e)
{
    const char *name = call_value(&options->call, "user");
    const struct passwd *user = name ? getpwnam(name) : NULL;
    if (name && !user)
        return refuse(options, "user", e, "this machine has no account \"%s\"", name);
    return user && user->pw_uid == 0 ? refuse(options, "user", e, "it must be other than root") : 0;
}

/* Only a shell expands `~`. We would make a directory of that name, wherever we were started. */
static int check_paths(const struct serve_options *options, struct err *e)
{
    static const char *const names[] = {"data-dir", "store",   "database",
                                        "tls-cert", "tls-key", "admin-token-file"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *path = call_value(&options->call, names[i]);
        if (path && (*path == '~' || text_after(path, "file://~")))
            return refuse(options, names[i], e,
                          "`~` is not expanded here; give the whole path, or start it with ./");
    }
    return 0;
}

/* A URL that has lost a slash, such as s3:/bucket, counts too, or it would pass for a path. */
static bool looks_like_url(const char *text)
{
    return strstr(text, "://") || text_after(text + strcspn(text, ":/"), ":/") ||
           text_after(text, "s3:");
}

static int check_backends(const struct serve_options *options, struct err *e)
{
    AUTO(s3_config_free) struct s3_config s3 = {0};
    const char *store = options->store, *database = options->service.database;
    if (looks_like_url(database) && !text_after(database, "postgres://") &&
        !text_after(database, "postgresql://"))
        return refuse(options, "database", e, "it must be postgres://... or a SQLite file's path");
    if (looks_like_url(store) && !text_after(store, "s3://") && !text_after(store, "file://"))
        return refuse(options, "store", e, "it must be a directory or s3://bucket/prefix");
    /* Missing credentials pass, since a service manager may give them only to the real start. */
    if (text_after(store, "s3://") && s3_config_load(store, &s3, e) == -EINVAL)
        return blame(options, "store", e);
    return 0;
}

/* Host names in --close-range are not resolved until the daemon really starts. */
static int check_network(const struct serve_options *options, struct err *e)
{
    const struct call *call = &options->call;
    struct network_config config;
    const char *one[2] = {NULL};
    for (size_t i = 0; (*one = call_value_at(call, "open-range", i)); i++) {
        if (network_config_parse(one, NULL, NULL, &config, e) < 0)
            return blame_value(options, "open-range", *one, e);
    }
    for (size_t i = 0; (*one = call_value_at(call, "close-range", i)); i++) {
        struct range range;
        if (strchr(*one, '/') && cidr_parse(*one, &range) == CIDR_MALFORMED) {
            (void)err_set(e, -EINVAL, "\"%s\" is not a range such as 10.1.0.0/16", *one);
            return blame_value(options, "close-range", *one, e);
        }
    }
    if (network_config_parse(NULL, NULL, options->runtime.resolver, &config, e) < 0)
        return blame(options, "resolver", e);
    return 0;
}

static const char *value_or(const struct call *call, const char *name, const char *fallback)
{
    return call_has(call, name) ? call_value(call, name) : fallback;
}

static int read_values(struct serve_options *out, struct err *e)
{
    const struct call *call = &out->call;
    struct service_config *service = &out->service;
    uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t memory = ram * MEMORY_OVERCOMMIT;
    int64_t spares = 2;
    *service = (struct service_config){.database = value_or(call, "database", "records.db"),
                                       .max_sandboxes = 1000,
                                       .block_cache_bytes = ram / 12,
                                       .database_connections = DB_DEFAULT_CONNECTIONS,
                                       .collect_every = HOUR_MS,
                                       .lease = 30 * SECOND_MS};
    out->store = value_or(call, "store", "");
    out->cache_bytes = 10 * GIB;
    if (read_count(out, "max-sandboxes", 100000, &service->max_sandboxes, e) < 0 ||
        read_count(out, "database-connections", DB_MAX_CONNECTIONS, &service->database_connections,
                   e) < 0 ||
        read_count(out, "spares", 256, &spares, e) < 0 ||
        read_size(out, "max-memory", &memory, e) < 0 ||
        read_size(out, "block-cache", &service->block_cache_bytes, e) < 0 ||
        read_size(out, "cache-size", &out->cache_bytes, e) < 0 ||
        read_period(out, "checkpoint-every", true, &service->checkpoint_every, e) < 0 ||
        read_period(out, "collect-every", true, &service->collect_every, e) < 0 ||
        read_period(out, "lease", false, &service->lease, e) < 0)
        return err_code(e);
    if (service->database_connections == 0)
        return refuse(out, "database-connections", e, "it must be at least 1");
    if (service->block_cache_bytes &&
        (service->block_cache_bytes < 4 * MIB || service->block_cache_bytes > ram))
        return refuse(out, "block-cache", e, "it must be 0, or from 4M to the size of the RAM");
    if (memory < 64 * MIB)
        return refuse(out, "max-memory", e, "no sandbox would fit; give a unit, as in 64G");
    service->max_memory_mb = (int64_t)(memory / MIB);
    out->runtime =
        (struct runtime_options){.wanted = {call_value(call, "runtime"), call_value(call, "vmm")},
                                 .cold_boots = call_has(call, "cold-boots"),
                                 .spares = (unsigned)spares,
                                 .no_network = call_has(call, "no-network"),
                                 .resolver = call_value(call, "resolver"),
                                 .unattended_ms = 10 * MINUTE_MS};
    if (read_period(out, "unattended-for", true, &out->runtime.unattended_ms, e) < 0)
        return err_code(e);
    const char *runtime = out->runtime.wanted.name, *vmm = out->runtime.wanted.vmm;
    if (runtime && !text_equal(runtime, "vm") && !text_equal(runtime, "container"))
        return refuse(out, "runtime", e, "it must be vm or container");
    if (vmm && !text_equal(vmm, "qemu") && !text_equal(vmm, "firecracker"))
        return refuse(out, "vmm", e, "it must be qemu or firecracker");
    if (text_equal(vmm, "firecracker") && text_equal(runtime, "container"))
        return refuse(out, "vmm", e, "Firecracker runs microVMs, and the runtime is container");
    if (call_has(call, "tls-cert") != call_has(call, "tls-key"))
        return err_wrong_call(e, "--tls-cert and --tls-key go together");
    if (call_has(call, "admin-listen") != call_has(call, "admin-token-file"))
        return err_wrong_call(e, "--admin-listen and --admin-token-file go together");
    if (check_user(out, e) < 0 || check_paths(out, e) < 0 || check_backends(out, e) < 0 ||
        check_network(out, e) < 0)
        return err_code(e);
    return read_ranges(out, e);
}

int serve_options_read(const struct call *call, struct serve_options *out, struct err *e)
{
    const char *path = call_value(call, "config");
    if (path && config_file_read(path, serve_settings, &out->file, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < out->file.count; i++) {
        if (out->file.settings[i].given.value)
            buf_add(&out->given, &out->file.settings[i].given, sizeof *call->given);
    }
    buf_add(&out->given, call->given, call->given_count * sizeof *call->given);
    out->call = *call;
    out->call.given = (struct given_flag *)out->given.bytes;
    out->call.given_count = out->given.length / sizeof *call->given;
    return buf_check(&out->given, e) < 0 ? err_code(e) : read_values(out, e);
}

static void print_setting(const struct flag *flag, const char *value)
{
    char shown[4 * PATH_MAX];
    /* A database's URL may hold a password, in more than one place. */
    const char *scheme_end = text_equal(flag->name, "database") ? strstr(value, "://") : NULL;
    size_t length = scheme_end ? (size_t)(scheme_end - value) : strlen(value);
    printf("%s = %s%s\n", flag->name,
           flag->value ? text_escape(shown, sizeof shown, value, length) : "yes",
           scheme_end ? "://..." : "");
}

void serve_options_print(const struct serve_options *options)
{
    const struct call *call = &options->call;
    for (const struct flag *flag = serve_settings; flag->name; flag++) {
        const char *value = call_value(call, flag->name);
        if (value && !flag->repeatable)
            print_setting(flag, value);
        for (size_t i = 0; flag->repeatable && (value = call_value_at(call, flag->name, i)); i++)
            print_setting(flag, value);
    }
}

void serve_options_free(struct serve_options *options)
{
    config_file_free(&options->file);
    buf_free(&options->given);
    buf_free(&options->open_ranges);
    buf_free(&options->closed_ranges);
    buf_free(&options->backend_hosts);
}
