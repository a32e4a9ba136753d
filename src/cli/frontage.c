#include "cli/frontage.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "api/preview.h"
#include "api/server.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/certificate.h"
#include "cli/data_dir.h"
#include "cli/listen.h"

enum { ADMIN_TOKEN_MIN_LENGTH = 32, URL_SIZE = 320 };

struct frontage {
    struct listener api[AUDIENCE_COUNT]; /* not the operator's, which is a file */
    struct listener ports;
    bool ports_chosen, behind_proxy;
    struct buf certificate, key, admin_token;
    char url[URL_SIZE], preview_domain[256], preview_host[URL_SIZE];

    struct service *service;
    struct server *servers[AUDIENCE_COUNT];
    struct preview *preview;
};

static int read_secret(const struct call *call, const char *flag, struct buf *out, struct err *e)
{
    if (!call_has(call, flag))
        return 0;
    if (file_read(AT_FDCWD, call_value(call, flag), MIB, out, e) < 0)
        return err_wrap(e, "--%s", flag);
    while (out->length > 0 && strchr("\r\n", out->bytes[out->length - 1]))
        buf_truncate(out, out->length - 1);
    return out->length ? 0 : err_set(e, -EINVAL, "the file of --%s is empty", flag);
}

static bool uses_tls(const struct frontage *frontage, enum audience audience)
{
    return frontage->key.length > 0 && (audience == AUDIENCE_TENANTS || audience == AUDIENCE_ADMIN);
}

static const char *url_of(const struct frontage *frontage, enum audience audience,
                          char out[static URL_SIZE])
{
    const struct listener *listener = &frontage->api[audience];
    text_format(out, URL_SIZE, "%s://%s:%u", uses_tls(frontage, audience) ? "https" : "http",
                listener->host, listener->port);
    return out;
}

static int read_tls(struct frontage *frontage, const struct call *call, struct err *e)
{
    if (read_secret(call, "tls-cert", &frontage->certificate, e) < 0 ||
        read_secret(call, "tls-key", &frontage->key, e) < 0)
        return err_code(e);
    return frontage->key.length ? certificate_check(&frontage->certificate, &frontage->key, e) : 0;
}

static int read_admin_token(struct frontage *frontage, const struct call *call, struct err *e)
{
    if (read_secret(call, "admin-token-file", &frontage->admin_token, e) < 0)
        return err_code(e);
    if (frontage->admin_token.length &&
        strlen(frontage->admin_token.bytes) < ADMIN_TOKEN_MIN_LENGTH)
        return err_set(e, -EINVAL,
                       "the admin token needs %d characters; `openssl rand -hex 32` makes one",
                       ADMIN_TOKEN_MIN_LENGTH);
    return 0;
}

static int plan_api(struct frontage *frontage, const struct call *call, enum audience audience,
                    const char *flag, const char *fallback, struct err *e)
{
    const char *address = call_has(call, flag) ? call_value(call, flag) : fallback;
    struct listener *listener = &frontage->api[audience];
    if (!address)
        return 0;
    if (listener_resolve(address, listener, e) < 0)
        return err_wrap(e, "--%s", flag);
    if (audience != AUDIENCE_MONITOR && !listener->loopback && !uses_tls(frontage, audience) &&
        !call_has(call, "insecure-http"))
        return err_set(e, -EPERM,
                       "tokens would cross the network to %s in the clear; give --tls-cert and "
                       "--tls-key, or --insecure-http if the network is trusted",
                       address);
    return 0;
}

static int plan_preview(struct frontage *frontage, const struct call *call,
                        struct service_config *config, struct err *e)
{
    const char *address = call_value(call, "preview-listen");
    unsigned api_port = frontage->api[AUDIENCE_TENANTS].port;
    char beside_api[32];
    TEXT_FORMAT(beside_api, "127.0.0.1:%u", api_port == 0 ? 0 : (uint16_t)(api_port + 1));
    frontage->ports_chosen = address != NULL;
    if (listener_resolve(address ? address : beside_api, &frontage->ports, e) < 0)
        return err_wrap(e, "--preview-listen");

    const char *given =
        call_has(call, "preview-domain") ? call_value(call, "preview-domain") : "localhost";
    const char *secure = text_after(given, "https://"), *plain = text_after(given, "http://");
    const char *host = secure ? secure : plain ? plain : given;
    size_t length = strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789.-");
    uint64_t port;
    if (length == 0 || length > 200 ||
        (host[length] && (host[length] != ':' || !text_to_u64(host + length + 1, &port))))
        return err_wrong_call(e,
                              "--preview-domain is a lower-case name, such as sandboxes.example");
    text_copy(frontage->preview_domain, length + 1, host);
    TEXT_COPY(frontage->preview_host, host);
    /* With a scheme or a port, our own port is not the public one. */
    frontage->behind_proxy = secure || plain || host[length];
    config->preview_scheme = secure ? "https" : "http";
    config->preview_host = frontage->preview_host;
    return 0;
}

int frontage_plan(const struct call *call, const struct runtime_traits *runtime,
                  struct service_config *config, struct frontage **out, struct err *e)
{
    struct frontage *frontage = *out = malloc(sizeof *frontage);
    if (!frontage)
        return err_no_memory(e);
    *frontage = (struct frontage){.ports.fd = -1};
    for (size_t i = 0; i < AUDIENCE_COUNT; i++)
        frontage->api[i].fd = -1;
    if (read_tls(frontage, call, e) < 0 || read_admin_token(frontage, call, e) < 0 ||
        plan_api(frontage, call, AUDIENCE_TENANTS, "listen", "127.0.0.1:7420", e) < 0 ||
        plan_api(frontage, call, AUDIENCE_ADMIN, "admin-listen", NULL, e) < 0 ||
        plan_api(frontage, call, AUDIENCE_MONITOR, "metrics-listen", NULL, e) < 0)
        return err_code(e);
    if (!frontage->api[AUDIENCE_TENANTS].loopback && !runtime->hardware_isolation &&
        !call_has(call, "runtime"))
        return err_set(e, -EPERM,
                       "this machine has no hardware virtualisation. To serve beyond loopback with "
                       "weaker isolation, say so with --runtime %s",
                       runtime->name);
    config->address = call_has(call, "advertise") ? call_value(call, "advertise") : frontage->url;
    return plan_preview(frontage, call, config, e);
}

int frontage_bind(struct frontage *frontage, struct err *e)
{
    for (size_t i = 0; i < AUDIENCE_COUNT; i++) {
        if (*frontage->api[i].host && listener_open(&frontage->api[i], e) < 0)
            return err_code(e);
    }
    url_of(frontage, AUDIENCE_TENANTS, frontage->url);
    struct listener *ports = &frontage->ports;
    int result = listener_open(ports, e);
    if (result == -EADDRINUSE && !frontage->ports_chosen &&
        listener_resolve("127.0.0.1:0", ports, e) == 0)
        result = listener_open(ports, e);
    if (result < 0)
        return err_wrap(e, "--preview-listen");
    if (!frontage->behind_proxy)
        TEXT_FORMAT(frontage->preview_host, "%s:%u", frontage->preview_domain, ports->port);
    return 0;
}

static int start_server(struct frontage *frontage, enum audience audience, struct err *e)
{
    bool tls = uses_tls(frontage, audience);
    const struct server_options options = {.listen_fd = fd_take(&frontage->api[audience].fd),
                                           .audience = audience,
                                           .origin = frontage->url,
                                           .admin_token = frontage->admin_token.bytes,
                                           .tls_certificate = frontage->certificate.bytes,
                                           .tls_key = tls ? frontage->key.bytes : NULL};
    return server_start(frontage->service, &options, &frontage->servers[audience], e);
}

int frontage_serve(struct frontage *frontage, struct service *service, struct err *e)
{
    char url[URL_SIZE];
    frontage->service = service;
    int operator_fd = listen_in_directory(service->data_dir_fd, OPERATOR_SOCKET, e);
    if (operator_fd < 0)
        return operator_fd;
    frontage->api[AUDIENCE_OPERATOR].fd = operator_fd;
    for (enum audience audience = 0; audience < AUDIENCE_COUNT; audience++) {
        if (frontage->api[audience].fd >= 0 && start_server(frontage, audience, e) < 0)
            return err_code(e);
    }
    if (preview_start(service, fd_take(&frontage->ports.fd), frontage->preview_domain,
                      &frontage->preview, e) < 0)
        return err_code(e);
    log_info("exposed ports are at %s://*.%s, by way of %s:%u", service->config.preview_scheme,
             frontage->preview_host, frontage->ports.host, frontage->ports.port);
    if (frontage->servers[AUDIENCE_ADMIN])
        log_info("the admin API is at %s", url_of(frontage, AUDIENCE_ADMIN, url));
    if (frontage->servers[AUDIENCE_MONITOR])
        log_info("the metrics are at %s/metrics", url_of(frontage, AUDIENCE_MONITOR, url));
    log_info("Firsthand " FIRSTHAND_VERSION " is ready at %s", frontage->url);

    /* It only tells clients where to look, so a full disk is no reason not to serve. */
    char line[URL_SIZE + 1];
    TEXT_FORMAT(line, "%s\n", frontage->url);
    if (file_replace(service->data_dir_fd, URL_FILE, line, strlen(line), 0600, e) < 0)
        log_warning("%s", e->text);
    return 0;
}

void frontage_stop(struct frontage *frontage)
{
    if (!frontage->service)
        return;
    unlinkat(frontage->service->data_dir_fd, URL_FILE, 0);
    unlinkat(frontage->service->data_dir_fd, OPERATOR_SOCKET, 0);
    if (frontage->preview)
        preview_stop(TAKE(frontage->preview));
    for (size_t i = 0; i < COUNT_OF(frontage->servers); i++) {
        if (frontage->servers[i])
            server_stop(TAKE(frontage->servers[i]));
    }
}

void frontage_free(struct frontage *frontage)
{
    for (size_t i = 0; i < AUDIENCE_COUNT; i++)
        fd_drop(&frontage->api[i].fd);
    fd_drop(&frontage->ports.fd);
    buf_free(&frontage->certificate);
    buf_free(&frontage->key);
    buf_free(&frontage->admin_token);
    free(frontage);
}
