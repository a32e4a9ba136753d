/* firsthand image build | tag | prune, which work in the token's project. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "build/request.h"
#include "client/remote_build.h"
#include "client/settings.h"
#include "dockerfile/dockerfile.h"

/* `path` may be "-". Text in another encoding would be misread, so it is refused by its line. */
static int read_text(const char *path, size_t limit, struct buf *out, struct err *e)
{
    if ((text_equal(path, "-") ? file_read_fd(STDIN_FILENO, limit, out, e)
                               : file_read(AT_FDCWD, path, limit, out, e)) < 0)
        return err_code(e);
    unsigned line = 1;
    for (size_t at = 0, length; at < out->length; at += length) {
        length = utf8_length((const uint8_t *)out->bytes + at, out->length - at);
        if (length == 0 || !out->bytes[at])
            return err_set(e, -EILSEQ, "%s: line %u is not UTF-8 text; save the file as UTF-8",
                           path, line);
        line += out->bytes[at] == '\n';
    }
    return 0;
}

/* A Dockerfile's own list, such as app.Dockerfile.dockerignore, replaces the context's. */
static int read_ignored(const char *dockerfile, const char *context, struct ignore_rules *out,
                        struct err *e)
{
    char path[PATH_MAX + 16];
    AUTO_BUF struct buf text = {0};
    TEXT_FORMAT(path, "%s.dockerignore", dockerfile);
    if (access(path, F_OK) < 0)
        TEXT_FORMAT(path, "%s/.dockerignore", context);
    if (access(path, F_OK) == 0 && read_text(path, IGNORE_MAX_BYTES, &text, e) < 0)
        return err_code(e);
    return ignore_rules_parse(buf_text(&text), out, e);
}

/* Reads "id=ID,src=FILE", "id=ID,env=NAME", or "id=NAME" for that variable. */
static int read_secret(const char *flag, json_t *secrets, struct err *e)
{
    AUTO_FREE char *copy = strdup(flag);
    AUTO_BUF struct buf value = {0}, encoded = {0};
    const char *id = NULL, *path = NULL, *variable = NULL;
    for (char *rest = copy, *option; (option = strsep(&rest, ","));) {
        const char *name = strsep(&option, "=");
        const char **slot = text_equal(name, "id")                                  ? &id
                            : text_equal(name, "src") || text_equal(name, "source") ? &path
                            : text_equal(name, "env")                               ? &variable
                                                                                    : NULL;
        if (!slot || !option)
            id = rest = NULL;
        else
            *slot = option;
    }
    if (!id || (path && variable))
        return err_wrong_call(e, "--secret takes id=ID,src=FILE or id=ID,env=VARIABLE");
    const char *inherited = getenv(variable = variable ? variable : id);
    if (!path && !inherited)
        return err_wrong_call(e, "--secret: the variable %s is not set", variable);
    if (path && file_read(AT_FDCWD, path, BUILD_MAX_SECRET, &value, e) < 0)
        return err_wrap(e, "--secret");
    buf_add_text(&value, path ? "" : inherited);
    base64_encode(&encoded, BASE64_STANDARD, buf_text(&value), value.length);
    if (json_object_set_new(secrets, id, json_string(buf_text(&encoded))) < 0)
        return err_wrong_call(e, "--secret: an id is not UTF-8");
    return buf_check(&encoded, e);
}

static int read_options(const struct call *call, const char *dockerfile, json_t **out,
                        struct err *e)
{
    const char *value;
    uint64_t size;
    AUTO_BUF struct buf text = {0};
    if (read_text(dockerfile, DOCKERFILE_MAX_BYTES, &text, e) < 0 ||
        settings_read(call, call->operands[0], out, e) < 0)
        return err_code(e);
    if (json_object_update_new(*out, json_pack("{ss sb sb s{}}", "dockerfile", buf_text(&text),
                                               "noCache", call_has(call, "no-cache"), "pull",
                                               call_has(call, "pull"), "secrets")) < 0)
        return err_no_memory(e);
    for (size_t i = 0; (value = call_value_at(call, "secret", i)); i++) {
        if (read_secret(value, json_object_get(*out, "secrets"), e) < 0)
            return err_code(e);
    }
    if ((value = call_value(call, "disk-size")) &&
        (size_parse(value, &size, e) < 0 ||
         json_object_set_new(*out, "diskSize", json_integer((json_int_t)size)) < 0))
        return err_wrong_call(e, "--disk-size takes a size, such as 8G");
    if (settings_read_text(call, "target", *out, "target", e) < 0 ||
        settings_read_variables(call, "build-arg", *out, "buildArgs", e) < 0)
        return err_code(e);
    return remote_build_read_registries(call, *out, e);
}

static int run_build(const struct call *call, struct err *e)
{
    char usual[PATH_MAX];
    const char *context = call->operands[1], *dockerfile = call_value(call, "file");
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *options = NULL;
    AUTO(ignore_rules_free) struct ignore_rules ignored = {0};
    AUTO(build_body_free) struct build_body body = {.root_fd = -1, .file_fd = -1};
    TEXT_FORMAT(usual, "%s/Dockerfile", context);
    dockerfile = dockerfile ? dockerfile : usual;
    if (read_options(call, dockerfile, &options, e) < 0 || client_open(call, &client, e) < 0 ||
        read_ignored(dockerfile, context, &ignored, e) < 0 ||
        build_body_begin(&body, options, e) < 0 ||
        build_body_add_directory(&body, context, &ignored, e) < 0)
        return err_code(e);
    return remote_build_run(call, client, &body, false, e);
}

static int read_changes(const struct call *call, json_t *config, struct err *e)
{
    static const char *const settings[] = {"user", "workdir", "start", "ready"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (settings_read_text(call, settings[i], config, settings[i], e) < 0)
            return err_code(e);
        if (text_equal(json_text(config, settings[i]), ""))
            json_object_set_new(config, settings[i], json_null());
    }
    return settings_read_env(call, config, e);
}

static int run_tag(const struct call *call, struct err *e)
{
    const char *source = call->operands[1];
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *reply = NULL,
                     *body = json_pack("{ss s{}}",
                                       id_is_valid(source, ID_SNAPSHOT) ? "snapshotId" : "image",
                                       source, "config");
    if (!body)
        return err_wrong_call(e, "SOURCE is not valid UTF-8");
    if (read_changes(call, json_object_get(body, "config"), e) < 0 ||
        client_open(call, &client, e) < 0 ||
        client_call(client, "PUT", API_PATH("/v1/image?name=%s", call->operands[0]), body, &reply,
                    e) < 0)
        return err_code(e);
    return print_result(call, project_image_columns, json_object_get(reply, "image"), e);
}

static int run_prune(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    if (client_open(call, &client, e) < 0)
        return err_code(e);
    return client_call(client, "DELETE", "/v1/images/cache", NULL, NULL, e);
}

static const struct flag build_flags[] = {
    {"file", "FILE", .help = "the Dockerfile, or - (default CONTEXT/Dockerfile)", .letter = 'f'},
    {"build-arg", "KEY=VALUE", .help = "give an ARG its value (repeatable)", .repeatable = true},
    {"target", "STAGE", .help = "build this stage, and not the last"},
    {"no-cache", .help = "run every step again"},
    {"pull", .help = "ask the registry again for bases that were pulled"},
    {"secret", "id=ID,src=FILE", .help = "for a secret mount; or env=NAME (repeatable)",
     .repeatable = true},
    {"network", "POLICY", .help = "allow-all, deny-all, or DOMAIN,CIDR,... to allow"},
    {"vcpus", "N", .help = "how many processors each step gets"},
    {"memory", "SIZE", .help = "how much memory each step gets"},
    {"timeout", "DURATION", .help = "for the whole build (default 1h)"},
    {"disk-size", "SIZE", .help = "of scratch and of a pulled base (default 32G)"},
    FLAG_REGISTRY_AUTH,
    {"insecure-registry", "HOST", .help = "allow it plain HTTP or any certificate (repeatable)",
     .repeatable = true},
    {0},
};

static const struct flag tag_flags[] = {
    {"env", "KEY=VALUE", .help = "set a variable for commands (repeatable)", .repeatable = true},
    {"user", "USER[:GROUP]", .help = "who runs commands, by name or number"},
    {"workdir", "DIR", .help = "where commands start"},
    {"start", "COMMAND", .help = "run this with sh at every boot; '' for none"},
    {"ready", "COMMAND", .help = "repeat this at every boot until it succeeds"},
    {0},
};

static const struct command commands[] = {
    {
        .name = "image build",
        .operands = "NAME CONTEXT",
        .summary = "Build one of the project's images from a Dockerfile",
        .details = "CONTEXT is a directory. It is sent to the daemon, less what its .dockerignore\n"
                   "lists. Each step runs in a sandbox, and is cached for the project. Ctrl-C\n"
                   "cancels the build, and the steps that were done stay cached.",
        .flags = {build_flags, tenant_flags, json_flags},
        .min_operands = 2,
        .max_operands = 2,
        .run = run_build,
    },
    {
        .name = "image tag",
        .operands = "NAME SOURCE",
        .summary = "Give a name to a snapshot, or another to a project's image",
        .details = "SOURCE is a snapshot's id or one of the project's images. The new image has\n"
                   "its settings, with those of the flags over them, and never expires.",
        .flags = {tag_flags, tenant_flags, json_flags},
        .min_operands = 2,
        .max_operands = 2,
        .run = run_tag,
    },
    {
        .name = "image prune",
        .summary = "Empty the project's cache of build steps",
        .flags = {tenant_flags},
        .run = run_prune,
    },
    {0},
};
REGISTER_COMMANDS(commands);
