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
#include "cli/data_dir.h"
#include "cli/listen.h"

enum { ADMIN_TOKEN_MIN_LENGTH = 32, URL_SIZE = 320 };

struct frontage {
    struct listener tenants, ports, admin;
    struct buf certificate, key, admin_token;
    char url[URL_SIZE], admin_url[URL_SIZE], preview_domain[256], preview_host[URL_SIZE];

    struct service *service;
    struct server *servers[3];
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

static int bind_api(const struct frontage *frontage, const struct call *call, const char *address,
                    struct listener *out, char url[static URL_SIZE], struct err *e)
{
    bool tls = frontage->key.length > 0;
    if (listen_tcp(address, out, e) < 0)
        return err_code(e);
    if (!out->loopback && !tls && !call_has(call, "insecure-http"))
        return err_set(e, -EPERM,
                       "tokens would cross the network to %s in the clear; give --tls-cert and "
                       "--tls-key, or --insecure-http if the network is trusted",
                       address);
    text_format(url, URL_SIZE, "%s://%s:%u", tls ? "https" : "http", out->host, out->port);
    return 0;
}

static int bind_preview(struct frontage *frontage, const struct call *call,
                        struct service_config *config, struct err *e)
{
    const char *address = call_value(call, "preview-listen"), *api = call_value(call, "listen");
    char beside_api[32];
    bool any_port = (api && text_ends_with(api, ":0")) || frontage->tenants.port == UINT16_MAX;
    TEXT_FORMAT(beside_api, "127.0.0.1:%u", any_port ? 0 : frontage->tenants.port + 1);
    int bound = listen_tcp(address ? address : beside_api, &frontage->ports, e);
    if (bound == -EADDRINUSE && !address)
        bound = listen_tcp("127.0.0.1:0", &frontage->ports, e);
    if (bound < 0)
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
    /* A scheme or a port means that a proxy stands in front, and our own port is not the public
     * one. */
    if (secure || plain || host[length])
        TEXT_COPY(frontage->preview_host, host);
    else
        TEXT_FORMAT(frontage->preview_host, "%s:%u", host, frontage->ports.port);
    config->preview_scheme = secure ? "https" : "http";
    config->preview_host = frontage->preview_host;
    return 0;
}

static int bind_admin(struct frontage *frontage, const struct call *call, struct err *e)
{
    if (!call_has(call, "admin-listen"))
        return 0;
    if (read_secret(call, "admin-token-file", &frontage->admin_token, e) < 0)
        return err_code(e);
    if (strlen(frontage->admin_token.bytes) < ADMIN_TOKEN_MIN_LENGTH)
        return err_set(e, -EINVAL,
                       "the admin token needs %d characters; `openssl rand -hex 32` makes one",
                       ADMIN_TOKEN_MIN_LENGTH);
    return bind_api(frontage, call, call_value(call, "admin-listen"), &frontage->admin,
                    frontage->admin_url, e);
}

int frontage_bind(const struct call *call, const struct runtime_traits *runtime,
                  struct service_config *config, struct frontage **out, struct err *e)
{
    struct frontage *frontage = *out = malloc(sizeof *frontage);
    if (!frontage)
        return err_no_memory(e);
    *frontage = (struct frontage){.tenants.fd = -1, .ports.fd = -1, .admin.fd = -1};
    const char *address = call_has(call, "listen") ? call_value(call, "listen") : "127.0.0.1:7420";
    if (read_secret(call, "tls-cert", &frontage->certificate, e) < 0 ||
        read_secret(call, "tls-key", &frontage->key, e) < 0 ||
        bind_api(frontage, call, address, &frontage->tenants, frontage->url, e) < 0)
        return err_code(e);
    if (!frontage->tenants.loopback && !runtime->hardware_isolation && !call_has(call, "runtime"))
        return err_set(e, -EPERM,
                       "this machine has no hardware virtualisation. To serve beyond loopback with "
                       "weaker isolation, say so with --runtime %s",
                       runtime->name);
    config->address = call_has(call, "advertise") ? call_value(call, "advertise") : frontage->url;
    return bind_preview(frontage, call, config, e) < 0 ? err_code(e)
                                                       : bind_admin(frontage, call, e);
}

static int start_server(struct frontage *frontage, enum audience audience, int listen_fd,
                        struct err *e)
{
    bool tls = audience != AUDIENCE_OPERATOR && frontage->key.length > 0;
    const struct server_options options = {.listen_fd = listen_fd,
                                           .audience = audience,
                                           .origin = frontage->url,
                                           .admin_token = frontage->admin_token.bytes,
                                           .tls_certificate = frontage->certificate.bytes,
                                           .tls_key = tls ? frontage->key.bytes : NULL};
    return server_start(frontage->service, &options, &frontage->servers[audience], e);
}

int frontage_serve(struct frontage *frontage, struct service *service, struct err *e)
{
    frontage->service = service;
    int operator_fd = listen_in_directory(service->data_dir_fd, OPERATOR_SOCKET, e);
    if (operator_fd < 0 || start_server(frontage, AUDIENCE_OPERATOR, operator_fd, e) < 0 ||
        start_server(frontage, AUDIENCE_TENANTS, fd_take(&frontage->tenants.fd), e) < 0 ||
        (frontage->admin.fd >= 0 &&
         start_server(frontage, AUDIENCE_ADMIN, fd_take(&frontage->admin.fd), e) < 0) ||
        preview_start(service, fd_take(&frontage->ports.fd), frontage->preview_domain,
                      &frontage->preview, e) < 0)
        return err_code(e);
    log_info("exposed ports are at %s://*.%s, by way of %s:%u", service->config.preview_scheme,
             frontage->preview_host, frontage->ports.host, frontage->ports.port);
    if (*frontage->admin_url)
        log_info("the admin API is at %s", frontage->admin_url);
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
    fd_drop(&frontage->tenants.fd);
    fd_drop(&frontage->ports.fd);
    fd_drop(&frontage->admin.fd);
    buf_free(&frontage->certificate);
    buf_free(&frontage->key);
    buf_free(&frontage->admin_token);
    free(frontage);
}
