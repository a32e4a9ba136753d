#include "fetch/registry.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/base64.h"
#include "base/text.h"

#define MANIFEST_TYPES                                                                             \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "        \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                  \
    "application/vnd.docker.distribution.manifest.v2+json"

enum { MAX_TOKEN_REPLY = 128 << 10, MAX_INDEX_DEPTH = 8 };

DEFINE_DROP(char *, curl_free)

void registry_close(struct registry *registry)
{
    buf_free(&registry->authorization);
}

static bool is_insecure(const struct registry *registry)
{
    return json_flag(registry->access, "insecure");
}

/* Appends nothing if the tenant has given no user name. */
static void add_basic(const struct registry *registry, struct buf *out)
{
    const char *user = json_text(registry->access, "username");
    const char *password = json_text(registry->access, "password");
    AUTO_BUF struct buf pair = {0};
    if (!user)
        return;
    buf_format(&pair, "%s:%s", user, password ? password : "");
    buf_add_text(out, "Basic ");
    base64_encode(out, BASE64_STANDARD, buf_text(&pair), pair.length);
}

/* Appends the value of name="value" in a challenge. */
static void read_parameter(const char *challenge, const char *name, struct buf *out)
{
    size_t length = strlen(name);
    for (const char *at = challenge + strcspn(challenge, " "); *(at += strspn(at, " ,"));) {
        bool is_wanted = strncasecmp(at, name, length) == 0 && at[length] == '=';
        at += strcspn(at, "=");
        at += *at == '=';
        bool is_quoted = *at == '"';
        at += is_quoted;
        size_t size = strcspn(at, is_quoted ? "\"" : ", ");
        if (is_wanted) {
            buf_add(out, at, size);
            return;
        }
        at += size + (at[size] == '"');
    }
}

static int parse_document(const struct buf *text, json_t **out, struct err *e)
{
    size_t cost;
    struct err why;
    if (json_check_size(buf_text(text), text->length, &cost, &why) < 0 ||
        json_parse(buf_text(text), text->length, out, &why) < 0)
        return err_fetch(e, "it is not JSON, or is too large");
    return 0;
}

static int name_token_service(const struct registry *registry, const char *challenge,
                              struct buf *url, struct err *e)
{
    AUTO_BUF struct buf service = {0};
    read_parameter(challenge, "realm", url);
    read_parameter(challenge, "service", &service);
    if (!text_after(buf_text(url), "https://") && !is_insecure(registry))
        return err_fetch(e, "it is not on HTTPS");
    AUTO(curl_free_drop) char *escaped = curl_easy_escape(NULL, buf_text(&service), 0);
    buf_format(url, "%cscope=repository:%s:pull&service=%s", strchr(buf_text(url), '?') ? '&' : '?',
               registry->reference.repository, escaped ? escaped : "");
    return buf_check(url, e);
}

static int get_token(struct registry *registry, const char *challenge, struct err *e)
{
    AUTO_BUF struct buf url = {0}, basic = {0};
    AUTO(fetched_text_free) struct fetched_text reply = {.limit = MAX_TOKEN_REPLY};
    AUTO_JSON json_t *document = NULL;
    struct fetch_result result;
    add_basic(registry, &basic);
    if (name_token_service(registry, challenge, &url, e) < 0)
        return err_code(e);
    const struct fetch_request request = {
        url.bytes, NULL, basic.bytes, is_insecure(registry), {&reply, fetched_text_write}};
    if (fetch_get(registry->fetcher, &request, &result, e) < 0)
        return err_code(e);
    if (result.status != 200)
        return err_fetch(e, "it answers %d; check the user name and the password", result.status);
    if (parse_document(&reply.text, &document, e) < 0)
        return err_code(e);
    const char *token = json_text(document, "token");
    token = token ? token : json_text(document, "access_token");
    if (!token)
        return err_fetch(e, "it gives no token");
    buf_format(&registry->authorization, "Bearer %s", token);
    return buf_check(&registry->authorization, e);
}

static int answer_challenge(struct registry *registry, const char *challenge, struct err *e)
{
    buf_free(&registry->authorization);
    if (strncasecmp(challenge, "Bearer ", strlen("Bearer ")) == 0)
        return get_token(registry, challenge, e) < 0 ? err_wrap(e, "the token service") : 0;
    add_basic(registry, &registry->authorization);
    return buf_check(&registry->authorization, e);
}

static int request_once(struct registry *registry, const char *path, struct fetch_sink sink,
                        struct fetch_result *result, struct err *e)
{
    char url[1024];
    const char *host = registry->reference.registry;
    TEXT_FORMAT(url, "%s://%s/v2/%s/%s", registry->uses_http ? "http" : "https",
                text_equal(host, DOCKER_HUB) ? "registry-1." DOCKER_HUB : host,
                registry->reference.repository, path);
    const struct fetch_request request = {url, text_after(path, "blobs/") ? NULL : MANIFEST_TYPES,
                                          registry->authorization.bytes, is_insecure(registry),
                                          sink};
    return fetch_get(registry->fetcher, &request, result, e);
}

/* An insecure registry may speak either protocol, and a request for its root finds out which. */
static void choose_protocol(struct registry *registry)
{
    AUTO(fetched_text_free) struct fetched_text reply = {.limit = MAX_TOKEN_REPLY};
    char url[sizeof registry->reference.registry + 16];
    struct fetch_result result;
    struct err over_https;
    TEXT_FORMAT(url, "https://%s/v2/", registry->reference.registry);
    const struct fetch_request request = {url, .insecure = true, {&reply, fetched_text_write}};
    registry->uses_http =
        is_insecure(registry) && fetch_get(registry->fetcher, &request, &result, &over_https) < 0;
}

static int get(struct registry *registry, const char *path, struct fetch_sink sink, struct err *e)
{
    struct fetch_result result;
    if (request_once(registry, path, sink, &result, e) < 0 ||
        (result.status == 401 && *result.challenge &&
         (answer_challenge(registry, result.challenge, e) < 0 ||
          request_once(registry, path, sink, &result, e) < 0)))
        return err_code(e);
    if (result.status == 401 || result.status == 403)
        return err_fetch(
            e, "the registry answers %d: there is no such image, or it needs %s", result.status,
            json_text(registry->access, "username") ? "other credentials" : "credentials");
    if (result.status == 404)
        return err_fetch(e, "the registry does not have it");
    return result.status == 200 ? 0 : err_fetch(e, "the registry answers %d", result.status);
}

struct checked_sink {
    struct fetch_sink next;
    struct digest digest;
    int64_t declared, received;
};

static void checked_sink_free(struct checked_sink *sink)
{
    digest_free(&sink->digest);
}

static int write_checked(void *state, const void *bytes, size_t length, struct err *e)
{
    struct checked_sink *sink = state;
    sink->received += (int64_t)length;
    if (sink->declared >= 0 && sink->received > sink->declared)
        return err_fetch(e, "it is longer than the %" PRId64 " bytes that are declared for it",
                         sink->declared);
    digest_add(&sink->digest, bytes, length);
    return sink->next.write(sink->next.state, bytes, length, e);
}

static int get_checked(struct registry *registry, const char *kind, const struct blob_name *name,
                       struct fetch_sink next, struct err *e)
{
    AUTO(checked_sink_free) struct checked_sink sink = {.next = next, .declared = name->size};
    char path[16 + DIGEST_TEXT_SIZE];
    struct err why;
    TEXT_FORMAT(path, "%s/%s", kind, name->digest);
    if (digest_start(&sink.digest, name->digest, &why) < 0)
        return err_fetch(e, "%s", why.text);
    if (get(registry, path, (struct fetch_sink){&sink, write_checked}, e) < 0)
        return err_code(e);
    return digest_check(&sink.digest, "digest", &why) < 0 ? err_fetch(e, "%s", why.text) : 0;
}

int registry_get_blob(struct registry *registry, const struct blob_name *name,
                      struct fetch_sink sink, struct err *e)
{
    return get_checked(registry, "blobs", name, sink, e);
}

/* `name` is NULL for the manifest of the reference's tag. */
static int get_document(struct registry *registry, const char *kind, const struct blob_name *name,
                        json_t **out, struct err *e)
{
    AUTO(fetched_text_free) struct fetched_text reply = {.limit = REGISTRY_MAX_DOCUMENT};
    const struct fetch_sink sink = {&reply, fetched_text_write};
    char by_tag[16 + DIGEST_TEXT_SIZE];
    TEXT_FORMAT(by_tag, "manifests/%s", registry->reference.version);
    if ((name ? get_checked(registry, kind, name, sink, e) : get(registry, by_tag, sink, e)) < 0)
        return err_code(e);
    return parse_document(&reply.text, out, e);
}

static int find_manifest(struct registry *registry, struct manifest *out, struct err *e)
{
    struct blob_name name = {.size = -1};
    bool by_digest = digest_is_valid(registry->reference.version);
    struct err why;
    TEXT_COPY(name.digest, registry->reference.version);
    for (int depth = 0; depth < MAX_INDEX_DEPTH; depth++) {
        AUTO_JSON json_t *document = NULL;
        if (get_document(registry, "manifests", depth || by_digest ? &name : NULL, &document, e) <
            0)
            return err_code(e);
        bool is_index = json_object_get(document, "manifests");
        if ((is_index ? manifest_choose(document, NULL, &name, &why)
                      : manifest_read(document, out, &why)) < 0)
            return err_fetch(e, "%s", why.text);
        if (!is_index)
            return 0;
    }
    return err_fetch(e, "its indexes nest more than %d deep", MAX_INDEX_DEPTH);
}

int registry_find_image(struct registry *registry, struct manifest *manifest, json_t **config,
                        struct err *e)
{
    struct err why;
    choose_protocol(registry);
    if (find_manifest(registry, manifest, e) < 0)
        return err_code(e);
    if (get_document(registry, "blobs", &manifest->config, config, e) < 0)
        return err_wrap(e, "its configuration");
    return manifest_check_platform(*config, &why) < 0 ? err_fetch(e, "%s", why.text) : 0;
}
