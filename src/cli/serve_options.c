#include "cli/serve_options.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/spelling.h"
#include "base/text.h"
#include "base/units.h"
#include "store/s3_config.h"

enum { MEMORY_OVERCOMMIT = 8 };

#define VALUE(flag, placeholder, text)                                                             \
    {                                                                                              \
        .name = (flag), .value = (placeholder), .help = (text)                                     \
    }
#define SWITCH(flag, text) VALUE(flag, NULL, text)

const struct flag serve_flags[] = {
    VALUE("config", "FILE", "read flags from FILE, one `name = value` a line"),
    FLAG_DATA_DIR,
    VALUE("listen", "HOST:PORT", "where tenants connect (127.0.0.1:7420)"),
    VALUE("runtime", "vm|container", "how sandboxes are isolated (the strongest that works)"),
    VALUE("store", "URL", "a directory, or s3://bucket/prefix (store/)"),
    {"database", "URL", "a SQLite file, or postgres://... (records.db)",
     .env = "FIRSTHAND_DATABASE"},
    VALUE("user", "NAME", "the account to run as after starting as root"),
    VALUE("tls-cert", "FILE", "serve HTTPS with this PEM certificate chain"),
    VALUE("tls-key", "FILE", "and this PEM key"),
    SWITCH("insecure-http", "allow tokens in the clear beyond loopback"),
    VALUE("admin-listen", "HOST:PORT", "serve the admin API and metrics there (off)"),
    VALUE("admin-token-file", "FILE", "the admin API's token, 32 characters or more"),
    VALUE("preview-listen", "HOST:PORT", "where exposed ports are served (loopback, next port)"),
    VALUE("preview-domain", "NAME", "their wildcard name, or https://NAME behind a proxy"),
    SWITCH("no-network", "give sandboxes loopback only"),
    VALUE("open-range", "CIDR", "a private range that sandboxes may reach; repeatable"),
    VALUE("close-range", "CIDR|HOST", "one that they never may; repeatable"),
    VALUE("resolver", "ADDRESS[:PORT]", "the DNS server for sandboxes (the host's)"),
    VALUE("max-sandboxes", "N", "how many may run here at once (1000)"),
    VALUE("max-memory", "SIZE", "how much they may be promised in all (8 times the RAM)"),
    VALUE("spares", "N", "containers to start ahead of need (2)"),
    SWITCH("cold-boots", "boot every VM afresh, not from a saved one"),
    VALUE("checkpoint-every", "TIME", "snapshot running persistent sandboxes this often (never)"),
    VALUE("collect-every", "TIME", "free unused storage this often; 0 for never (1h)"),
    VALUE("cache-size", "SIZE", "local cache for an S3 store (10G)"),
    VALUE("advertise", "URL", "where other hosts reach this one (the listener)"),
    VALUE("lease", "TIME", "how long a host may be silent before it is lost (30s)"),
    {0},
};

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length > 0 && strchr(" \t\r", text[length - 1]);)
        text[--length] = '\0';
    return text;
}

static char *unquote(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static int read_setting(char *line, struct buf *given, struct err *e)
{
    char *rest = line, *name = trim(strsep(&rest, "="));
    const char *value = rest ? unquote(trim(rest)) : NULL;
    struct nearest nearest = {0};
    const struct flag *flag = serve_flags + 1; /* a file cannot name another */
    for (; flag->name && !text_equal(flag->name, name); flag++)
        nearest_offer(&nearest, name, flag->name);
    if (!flag->name)
        return err_set(e, -EINVAL, "unknown setting \"%s\"; did you mean %s?", name, nearest.word);
    if (flag->value && (!value || !*value))
        return err_set(e, -EINVAL, "write it as `%s = %s`", name, flag->value);
    if (!flag->value && (text_equal(value, "no") || text_equal(value, "false")))
        return 0;
    if (!flag->value && value && !text_equal(value, "yes") && !text_equal(value, "true"))
        return err_set(e, -EINVAL, "%s is yes or no", name);
    buf_add(given, &(struct given_flag){flag, flag->value ? value : ""}, sizeof(struct given_flag));
    return 0;
}

static int read_file(const char *path, struct serve_options *out, struct err *e)
{
    if (file_read(AT_FDCWD, path, MIB, &out->file, e) < 0)
        return err_code(e);
    if (strlen(buf_text(&out->file)) != out->file.length)
        return err_set(e, -EINVAL, "%s is not UTF-8 text", path);
    char *rest = out->file.bytes;
    if (rest && text_after(rest, "\xef\xbb\xbf"))
        rest += 3;
    for (unsigned number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        for (char *hash = line; (hash = strchr(hash, '#')); hash++) {
            if (hash == line || hash[-1] == ' ' || hash[-1] == '\t') {
                *hash = '\0';
                break;
            }
        }
        if (*trim(line) && read_setting(line, &out->given, e) < 0)
            return err_wrap(e, "%s, line %u", path, number);
    }
    return 0;
}

static int read_count(const struct call *call, const char *name, int64_t most, int64_t *out,
                      struct err *e)
{
    const char *text = call_value(call, name);
    uint64_t value = (uint64_t)*out;
    if (text && (!text_to_u64(text, &value) || value > (uint64_t)most))
        return err_wrong_call(e, "--%s must be a whole number up to %" PRId64, name, most);
    *out = (int64_t)value;
    return 0;
}

static int read_size(const struct call *call, const char *name, uint64_t *out, struct err *e)
{
    const char *text = call_value(call, name);
    return text && size_parse(text, out, e) < 0 ? err_wrong_call(e, "--%s: %s", name, e->text) : 0;
}

static int read_period(const struct call *call, const char *name, bool may_be_never, int64_t *out,
                       struct err *e)
{
    const char *text = call_value(call, name);
    if (text && duration_parse(text, out, e) < 0)
        return err_wrong_call(e, "--%s: %s", name, e->text);
    if ((*out < SECOND_MS && !(*out == 0 && may_be_never)) || *out > 3650 * DAY_MS)
        return err_wrong_call(e, "--%s must be from 1s to 3650d", name);
    return 0;
}

/* Amazon's own endpoint stays open: it serves everybody's buckets. The store reports bad URLs. */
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
                                       .collect_every = HOUR_MS,
                                       .lease = 30 * SECOND_MS};
    out->store = value_or(call, "store", "");
    out->cache_bytes = 10 * GIB;
    if (read_count(call, "max-sandboxes", 100000, &service->max_sandboxes, e) < 0 ||
        read_count(call, "spares", 256, &spares, e) < 0 ||
        read_size(call, "max-memory", &memory, e) < 0 ||
        read_size(call, "cache-size", &out->cache_bytes, e) < 0 ||
        read_period(call, "checkpoint-every", true, &service->checkpoint_every, e) < 0 ||
        read_period(call, "collect-every", true, &service->collect_every, e) < 0 ||
        read_period(call, "lease", false, &service->lease, e) < 0)
        return err_code(e);
    service->max_memory_mb = (int64_t)(memory / MIB);
    out->runtime = (struct runtime_options){.wanted = call_value(call, "runtime"),
                                            .cold_boots = call_has(call, "cold-boots"),
                                            .spares = (unsigned)spares,
                                            .no_network = call_has(call, "no-network"),
                                            .resolver = call_value(call, "resolver")};
    const char *runtime = out->runtime.wanted;
    if (runtime && !text_equal(runtime, "vm") && !text_equal(runtime, "container"))
        return err_wrong_call(e, "--runtime must be vm or container");
    if (call_has(call, "tls-cert") != call_has(call, "tls-key"))
        return err_wrong_call(e, "--tls-cert and --tls-key go together");
    if (call_has(call, "admin-listen") != call_has(call, "admin-token-file"))
        return err_wrong_call(e, "--admin-listen and --admin-token-file go together");
    return read_ranges(out, e);
}

int serve_options_read(const struct call *call, struct serve_options *out, struct err *e)
{
    if (call_has(call, "config") && read_file(call_value(call, "config"), out, e) < 0)
        return err_code(e);
    buf_add(&out->given, call->given, call->given_count * sizeof *call->given);
    out->call = *call;
    out->call.given = (struct given_flag *)out->given.bytes;
    out->call.given_count = out->given.length / sizeof *call->given;
    return buf_check(&out->given, e) < 0 ? err_code(e) : read_values(out, e);
}

void serve_options_free(struct serve_options *options)
{
    buf_free(&options->file);
    buf_free(&options->given);
    buf_free(&options->open_ranges);
    buf_free(&options->closed_ranges);
    buf_free(&options->backend_hosts);
}
