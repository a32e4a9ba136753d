#include "store/s3_config.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/kept_files.h"
#include "base/text.h"
#include "base/units.h"
#include "store/backend.h"

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define HOST_CHARACTERS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ.-_:[]"
#define SETTINGS_FILE_LIMIT (4 * MIB)
#define DEFAULT_TIMEOUT_MS (30 * SECOND_MS)

/* Settings are gathered in a JSON object, under the names that the AWS files use. */
static void offer(json_t *settings, const char *name, const char *value)
{
    if (value && *value && !json_object_get(settings, name))
        json_object_set_new(settings, name, json_string_nocheck(value));
}

static const char *setting(const json_t *settings, const char *name, const char *otherwise)
{
    const char *value = json_text(settings, name);
    return value ? value : otherwise;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int gather_query(json_t *settings, char *query, struct err *e)
{
    for (char *value; (value = strsep(&query, "&"));) {
        const char *name = strsep(&value, "=");
        if (!value || !(text_equal(name, "region") || text_equal(name, "endpoint_url") ||
                        text_equal(name, "addressing_style") || text_equal(name, "retry_for")))
            return err_set(e, -EINVAL,
                           "its query takes only region=, endpoint_url=, addressing_style= and "
                           "retry_for=");
        offer(settings, name, value);
    }
    return 0;
}

/* A key id, its secret and its token are only ever taken from one place. */
static void gather_source(json_t *settings, json_t *source)
{
    const char *name;
    json_t *value;
    bool has_identity = json_object_get(settings, "aws_access_key_id");
    bool brings_identity = json_object_get(source, "aws_access_key_id");
    json_object_foreach (source, name, value) {
        if (!text_after(name, "aws_") || (brings_identity && !has_identity))
            offer(settings, name, json_string_value(value));
    }
}

static void gather_environment(json_t *settings)
{
    static const char *const names[][2] = {
        {"AWS_ACCESS_KEY_ID", "aws_access_key_id"},
        {"AWS_SECRET_ACCESS_KEY", "aws_secret_access_key"},
        {"AWS_SESSION_TOKEN", "aws_session_token"},
        {"AWS_REGION", "region"},
        {"AWS_DEFAULT_REGION", "region"},
        {"AWS_ENDPOINT_URL_S3", "endpoint_url"},
        {"AWS_ENDPOINT_URL", "endpoint_url"},
        {"AWS_CA_BUNDLE", "ca_bundle"},
    };
    AUTO_JSON json_t *source = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        offer(source, names[i][1], variable(names[i][0]));
    gather_source(settings, source);
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (size_t end = strlen(text); end > 0 && strchr(" \t\r", text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

static bool opens_profile(char *line, const char *profile)
{
    line[strcspn(line, "]")] = '\0';
    char *name = trim(line + 1);
    if (text_after(name, "profile "))
        name = trim(name + strlen("profile "));
    return text_equal(name, profile);
}

static const char *profile_name(void)
{
    return variable("AWS_PROFILE") ? variable("AWS_PROFILE") : "default";
}

/* Leaves only the profile's `name = value` lines, with nested ones such as those under "s3 =". */
static void narrow_to_profile(struct buf *text)
{
    AUTO_BUF struct buf whole = *text;
    bool inside = false;
    *text = (struct buf){0};
    for (char *rest = whole.bytes, *line; (line = strsep(&rest, "\n"));) {
        line = trim(line);
        if (*line == '[')
            inside = opens_profile(line, profile_name());
        else if (inside && *line != '#' && *line != ';' && strchr(line, '='))
            buf_format(text, "%s\n", line);
    }
}

static void read_profile(json_t *source, char *text)
{
    for (char *line; (line = strsep(&text, "\n")) && *line;) {
        const char *name = trim(strsep(&line, "="));
        offer(source, name, trim(line));
    }
}

static int gather_file(json_t *settings, const char *named_by, const char *usual_name,
                       struct err *e)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *source = json_object();
    char usual[PATH_MAX] = "";
    const char *path = variable(named_by), *home = variable("HOME");
    if (home)
        TEXT_FORMAT(usual, "%s/.aws/%s", home, usual_name);
    int result =
        kept_file_read(path ? path : usual, SETTINGS_FILE_LIMIT, narrow_to_profile, &text, e);
    if (result < 0)
        return result == -ENOENT || (result == -EACCES && !path) ? 0 : result;
    read_profile(source, text.bytes);
    gather_source(settings, source);
    return 0;
}

static int gather_standard(json_t *settings, struct err *e)
{
    gather_environment(settings);
    if (gather_file(settings, "AWS_SHARED_CREDENTIALS_FILE", "credentials", e) < 0)
        return err_code(e);
    return gather_file(settings, "AWS_CONFIG_FILE", "config", e);
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static bool fits_in_a_header(const char *text)
{
    while (*text > ' ' && *text < 0x7f)
        text++;
    return !*text;
}

static int take_location(char *path, struct s3_config *out, struct err *e)
{
    const char *bucket = strsep(&path, "/");
    if (!consists_of(bucket, LOWER_CASE_AND_DIGITS ".-") || strlen(bucket) < 3 ||
        !TEXT_COPY(out->bucket, bucket))
        return err_set(e, -EINVAL, "a bucket's name is 3 to 63 of a-z, 0-9, '.' and '-'");
    if (path && *path &&
        (!TEXT_FORMAT(out->prefix, "%s%s", path, text_ends_with(path, "/") ? "" : "/") ||
         !store_prefix_is_valid(out->prefix)))
        return err_set(e, -EINVAL,
                       "a prefix is up to %d bytes, in parts of A-Z, a-z, 0-9, '_', '-' and '.' "
                       "that do not start with '.'",
                       STORE_KEY_SIZE - 2);
    return 0;
}

static int take_credentials(const json_t *settings, struct sigv4_identity *identity, struct err *e)
{
    if (!TEXT_COPY(identity->key_id, setting(settings, "aws_access_key_id", "")) ||
        !TEXT_COPY(identity->secret, setting(settings, "aws_secret_access_key", "")) ||
        !TEXT_COPY(identity->session_token, setting(settings, "aws_session_token", "")) ||
        !fits_in_a_header(identity->key_id) || !fits_in_a_header(identity->session_token))
        return err_set(e, -EINVAL, "its credentials are too long, or hold spaces or line breaks");
    if (!identity->key_id[0] || !identity->secret[0])
        return err_set(e, -ENOKEY,
                       "no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put "
                       "both in the profile [%s] of ~/.aws/credentials",
                       profile_name());
    return 0;
}

int s3_config_reload_credentials(struct sigv4_identity *identity, struct err *e)
{
    AUTO_JSON json_t *settings = json_object();
    return gather_standard(settings, e) < 0 ? err_code(e) : take_credentials(settings, identity, e);
}

static int take_region(const json_t *settings, struct sigv4_identity *identity, struct err *e)
{
    if (!TEXT_COPY(identity->region, setting(settings, "region", "us-east-1")) ||
        !consists_of(identity->region, LOWER_CASE_AND_DIGITS "-_"))
        return err_set(e, -EINVAL, "its region is not a name such as eu-west-1");
    return 0;
}

static int take_endpoint(const json_t *settings, struct s3_config *out, struct err *e)
{
    char amazon[128], host[256];
    const char *region = out->identity.region;
    TEXT_FORMAT(amazon, "https://s3.%s.amazonaws.com%s", region,
                text_after(region, "cn-") ? ".cn" : "");
    const char *endpoint = setting(settings, "endpoint_url", amazon);
    out->secure = text_after(endpoint, "https://");
    const char *rest = text_after(endpoint, out->secure ? "https://" : "http://");
    if (!rest || !TEXT_FORMAT(host, "%.*s", (int)strlen(rest) - text_ends_with(rest, "/"), rest) ||
        !consists_of(host, HOST_CHARACTERS))
        return err_set(e, -EINVAL,
                       "its endpoint must be http://HOST[:PORT] or https://HOST[:PORT]");

    TEXT_COPY(out->endpoint, setting(settings, "endpoint_url", ""));

    /* No wildcard certificate covers a dotted bucket, and few other servers have wildcard names. */
    const char *style = setting(settings, "addressing_style", "auto");
    if (text_equal(style, "auto"))
        out->path_style = endpoint != amazon || strchr(out->bucket, '.');
    else if (text_equal(style, "path") || text_equal(style, "virtual"))
        out->path_style = text_equal(style, "path");
    else
        return err_set(e, -EINVAL, "addressing_style must be auto, path or virtual");
    if (out->path_style)
        TEXT_COPY(out->host, host);
    else
        TEXT_FORMAT(out->host, "%s.%s", out->bucket, host);
    return 0;
}

int s3_config_load(const char *url, struct s3_config *out, struct err *e)
{
    if (!text_after(url, "s3://"))
        return err_set(e, -EINVAL, "expected a URL such as s3://bucket/prefix");
    AUTO_JSON json_t *settings = json_object();
    AUTO_FREE char *copy = strdup(text_after(url, "s3://"));
    if (!settings || !copy)
        return err_no_memory(e);
    char *query = copy;
    if (take_location(strsep(&query, "?"), out, e) < 0 || gather_query(settings, query, e) < 0 ||
        gather_standard(settings, e) < 0 || take_credentials(settings, &out->identity, e) < 0 ||
        take_region(settings, &out->identity, e) < 0 || take_endpoint(settings, out, e) < 0)
        return err_code(e);

    const char *timeout = json_text(settings, "retry_for");
    const char *bundle = json_text(settings, "ca_bundle");
    out->timeout_ms = DEFAULT_TIMEOUT_MS;
    if (timeout && duration_parse(timeout, &out->timeout_ms, e) < 0)
        return err_wrap(e, "retry_for");
    return bundle ? kept_file_read(bundle, SETTINGS_FILE_LIMIT, NULL, &out->ca_bundle, e) : 0;
}

void s3_config_free(struct s3_config *config)
{
    buf_free(&config->ca_bundle);
    explicit_bzero(config, sizeof *config);
}
