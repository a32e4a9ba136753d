#include "client/remote_build.h"

#include <fcntl.h>
#include <string.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "command/progress.h"
#include "fetch/reference.h"

const struct column project_image_columns[] = {
    {"name", "name", CELL_PLAIN},
    {"id", "id", CELL_PLAIN},
    {"snapshot", "snapshotId", CELL_PLAIN},
    {"checksum", "checksum", CELL_PLAIN},
    {"disk", "diskSize", CELL_SIZE},
    {"user", "config.user", CELL_PLAIN},
    {"workdir", "config.workdir", CELL_PLAIN},
    {"env", "config.env", CELL_PLAIN},
    {"start", "config.start", CELL_PLAIN},
    {"ready", "config.ready", CELL_PLAIN},
    {"ports", "config.ports", CELL_PLAIN},
    {0},
};

/* Takes `access`. A key such as "https://index.docker.io/v1/" means only its host. */
static int add_access(json_t *options, const char *key, json_t *access, struct err *e)
{
    char host[sizeof((struct reference *)NULL)->registry];
    const char *scheme = strstr(key, "://"), *start = scheme ? scheme + strlen("://") : key;
    TEXT_FORMAT(host, "%.*s", (int)strcspn(start, "/"), start);
    for (char *at = host; *at; at++)
        *at = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
    AUTO_JSON json_t *addition = json_pack(
        "{s{so}}", "registries", text_equal(host, "index." DOCKER_HUB) ? DOCKER_HUB : host, access);
    if (json_object_update_recursive(options, addition) < 0)
        return err_set(e, -EILSEQ, "the name or the login of %s is not UTF-8", host);
    return 0;
}

int remote_build_allow_insecure(json_t *options, const char *registry, struct err *e)
{
    return add_access(options, registry, json_pack("{sb}", "insecure", true), e);
}

static int add_login(json_t *options, const char *key, const json_t *entry, struct err *e)
{
    AUTO_BUF struct buf pair = {0};
    const char *auth = json_text(entry, "auth");
    if (!auth) {
        print_notice("the login for %s is kept by a credential helper, so it is not used", key);
        return 0;
    }
    const char *colon = base64_decode(&pair, BASE64_STANDARD, auth, strlen(auth))
                            ? strchr(buf_text(&pair), ':')
                            : NULL;
    if (!colon)
        return err_set(e, -EINVAL, "the \"auth\" of %s is not USER:PASSWORD in base64", key);
    return add_access(options, key,
                      json_pack("{ss% ss}", "username", pair.bytes, (size_t)(colon - pair.bytes),
                                "password", colon + 1),
                      e);
}

static int read_logins(const char *path, json_t *options, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *file = NULL;
    const char *key;
    json_t *entry;
    if (file_read(AT_FDCWD, path, MIB, &text, e) < 0)
        return err_code(e);
    /* The parser's own message could quote a password. */
    if (json_parse(buf_text(&text), text.length, &file, e) < 0 || !json_object_get(file, "auths"))
        return err_set(e, -EINVAL, "%s is not JSON with \"auths\", as `docker login` writes it",
                       path);
    json_object_foreach (json_object_get(file, "auths"), key, entry) {
        if (add_login(options, key, entry, e) < 0)
            return err_code(e);
    }
    return 0;
}

int remote_build_read_registries(const struct call *call, json_t *options, struct err *e)
{
    const char *value = call_value(call, "registry-auth");
    if (value && read_logins(value, options, e) < 0)
        return err_wrap(e, "--registry-auth");
    for (size_t i = 0; (value = call_value_at(call, "insecure-registry", i)); i++) {
        if (remote_build_allow_insecure(options, value, e) < 0)
            return err_code(e);
    }
    return 0;
}

struct remote_build {
    struct build_body *body;
    struct progress *progress;
    bool is_quiet, line_is_open;
    json_t *image;
};

static void remote_build_free(struct remote_build *remote)
{
    progress_end(remote->progress);
    json_decref(remote->image);
}

static ssize_t send_body(void *state, void *out, size_t size, struct err *e)
{
    struct remote_build *remote = state;
    ssize_t count = build_body_read(remote->body, out, size, e);
    progress_add(remote->progress, count > 0 ? (uint64_t)count : 0);
    return count;
}

static void close_line(struct remote_build *remote)
{
    if (remote->line_is_open)
        fputc('\n', stderr);
    remote->line_is_open = false;
}

/* The text is the user's own, so only what could steer a terminal is replaced. */
static void show(struct remote_build *remote, const char *prefix, const char *text)
{
    close_line(remote);
    AUTO_BUF struct buf line = {0};
    buf_add_text(&line, prefix);
    for (const unsigned char *at = (const unsigned char *)text; at && *at; at++)
        buf_add_u8(&line, *at < ' ' || *at == 0x7f ? ' ' : *at);
    fprintf(stderr, "%s\n", buf_text(&line));
}

static int take_line(void *state, const json_t *line, struct err *e)
{
    struct remote_build *remote = state;
    const json_t *data = json_object_get(line, "data");
    const char *stream = json_text(line, "stream"), *text = json_string_value(data);
    char prefix[32];
    progress_end(TAKE(remote->progress));
    TEXT_FORMAT(prefix, "[line %d] ", (int)json_int(line, "line"));
    if (!stream || text_equal(stream, "error"))
        close_line(remote);
    if (text_equal(stream, "error"))
        return err_set(e, -EIO, "%s", json_text(data, "message") ? json_text(data, "message") : "");
    if (!stream && !remote->image)
        remote->image = json_incref(json_object_get(line, "image"));
    if (!stream || remote->is_quiet)
        return 0;
    if (text_equal(stream, "step"))
        show(remote, prefix, text);
    else if (!text_equal(stream, "stdout") && !text_equal(stream, "stderr"))
        show(remote, "  ", text ? text : stream);
    else if (json_string_length(data) &&
             io_write(STDERR_FILENO, text, json_string_length(data)) == 0)
        remote->line_is_open = text[json_string_length(data) - 1] != '\n';
    return 0;
}

static int follow(const struct call *call, struct client *client, struct client_request *request,
                  struct remote_build *remote, struct err *e)
{
    request->method = "POST";
    request->state = remote;
    request->receive_line = take_line;
    if (client_perform(client, request, NULL, e) < 0)
        return err_code(e);
    if (!remote->image)
        return err_set(e, -ECONNRESET, "the daemon's answer ended before the build did");
    return print_result(call, project_image_columns, remote->image, e);
}

int remote_build_run(const struct call *call, struct client *client, struct build_body *body,
                     bool is_quiet, struct err *e)
{
    AUTO(remote_build_free)
    struct remote_build remote = {body, progress_start("Sending", PROGRESS_BYTES, body->total),
                                  .is_quiet = is_quiet};
    struct client_request request = {
        .path = "/v1/images/build",
        .headers = (const char *const[]){"Content-Type: application/octet-stream", NULL},
        .send = send_body};
    return follow(call, client, &request, &remote, e);
}

int remote_pull_run(const struct call *call, struct client *client, const json_t *options,
                    struct err *e)
{
    AUTO(remote_build_free) struct remote_build remote = {0};
    return follow(call, client,
                  &(struct client_request){.path = "/v1/images/pull", .body = options}, &remote, e);
}
