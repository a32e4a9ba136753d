#include "daemon/listeners.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "api/console/console.h"
#include "api/e2b/e2b.h"
#include "api/native/native.h"
#include "api/operator/operator.h"
#include "api/router.h"
#include "api/vercel/vercel.h"
#include "base/file.h"
#include "base/kept_files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "command/data_dir.h"
#include "daemon/certificate.h"
#include "daemon/console_sites.h"
#include "daemon/listen.h"
#include "proxy/preview.h"

enum { ADMIN_TOKEN_MIN_LENGTH = 32, URL_SIZE = 320 };

static const struct api *const apis[] = {&vercel_api,     &native_api,
                                         &operator_api,   &e2b_traffic_api,
                                         &e2b_envd_api,   &e2b_volume_content_api,
                                         &e2b_upload_api, &e2b_api,
                                         &console_api,    NULL};

struct listeners {
    struct listener api[AUDIENCE_COUNT]; /* the operator's is a file, and has only `fd` */
    struct listener ports;
    bool ports_chosen, behind_proxy;
    struct buf certificate, key, admin_token;
    char url[URL_SIZE], preview_domain[256], preview_host[URL_SIZE];
    struct console_site consoles[AUDIENCE_COUNT];

    struct service *service;
    struct api_listener served[AUDIENCE_COUNT];
    struct server *servers[AUDIENCE_COUNT];
    struct preview *preview;
};

static int read_secret(const struct call *call, const char *flag, struct buf *out, struct err *e)
{
    if (!call_has(call, flag))
        return 0;
    if (kept_file_read(call_value(call, flag), MIB, NULL, out, e) < 0)
        return err_wrap(e, "--%s", flag);
    while (out->length > 0 && strchr("\r\n", out->bytes[out->length - 1]))
        buf_truncate(out, out->length - 1);
    return out->length ? 0 : err_set(e, -EINVAL, "the file of --%s is empty", flag);
}

static bool uses_tls(const struct listeners *listeners, enum audience audience)
{
    return listeners->key.length > 0 &&
           (audience == AUDIENCE_TENANTS || audience == AUDIENCE_ADMIN);
}

static const char *url_of(const struct listeners *listeners, enum audience audience,
                          char out[static URL_SIZE])
{
    const struct listener *listener = &listeners->api[audience];
    text_format(out, URL_SIZE, "%s://%s:%u", uses_tls(listeners, audience) ? "https" : "http",
                listener->host, listener->port);
    return out;
}

static int read_tls(struct listeners *listeners, const struct call *call, struct err *e)
{
    if (read_secret(call, "tls-cert", &listeners->certificate, e) < 0 ||
        read_secret(call, "tls-key", &listeners->key, e) < 0)
        return err_code(e);
    return listeners->key.length ? certificate_check(&listeners->certificate, &listeners->key, e)
                                 : 0;
}

static int read_admin_token(struct listeners *listeners, const struct call *call, struct err *e)
{
    if (read_secret(call, "admin-token-file", &listeners->admin_token, e) < 0)
        return err_code(e);
    if (listeners->admin_token.length &&
        strlen(listeners->admin_token.bytes) < ADMIN_TOKEN_MIN_LENGTH)
        return err_set(e, -EINVAL,
                       "the admin token needs %d characters; `openssl rand -hex 32` makes one",
                       ADMIN_TOKEN_MIN_LENGTH);
    return 0;
}

static int plan_api(struct listeners *listeners, const struct call *call, enum audience audience,
                    const char *flag, const char *fallback, struct err *e)
{
    const char *address = call_has(call, flag) ? call_value(call, flag) : fallback;
    struct listener *listener = &listeners->api[audience];
    if (!address)
        return 0;
    if (listener_resolve(address, listener, e) < 0)
        return err_wrap(e, "--%s", flag);
    if (audience != AUDIENCE_MONITOR && !listener->loopback && !uses_tls(listeners, audience) &&
        !call_has(call, "insecure-http"))
        return err_set(e, -EPERM,
                       "tokens would cross the network to %s in the clear; give --tls-cert and "
                       "--tls-key, or --insecure-http if the network is trusted",
                       address);
    return 0;
}

/* Returns the length of the name in "NAME" or "NAME:PORT", or 0 if the text is neither. */
static size_t measure_domain(const char *host)
{
    size_t length = strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789.-");
    uint64_t port;
    bool ends_well =
        !host[length] || (host[length] == ':' && text_to_u64(host + length + 1, &port));
    return length <= 200 && ends_well ? length : 0;
}

static int plan_preview(struct listeners *listeners, const struct call *call,
                        struct service_config *config, struct err *e)
{
    const char *address = call_value(call, "preview-listen");
    unsigned api_port = listeners->api[AUDIENCE_TENANTS].port;
    char beside_api[32];
    TEXT_FORMAT(beside_api, "127.0.0.1:%u", api_port == 0 ? 0 : (uint16_t)(api_port + 1));
    listeners->ports_chosen = address != NULL;
    if (listener_resolve(address ? address : beside_api, &listeners->ports, e) < 0)
        return err_wrap(e, "--preview-listen");

    const char *given =
        call_has(call, "preview-domain") ? call_value(call, "preview-domain") : "localhost";
    const char *secure = text_after(given, "https://"), *plain = text_after(given, "http://");
    const char *host = secure ? secure : plain ? plain : given;
    size_t length = measure_domain(host);
    if (length == 0)
        return err_wrong_call(e,
                              "--preview-domain is a lower-case name, such as sandboxes.example");
    text_copy(listeners->preview_domain, length + 1, host);
    TEXT_COPY(listeners->preview_host, host);
    /* With a scheme or a port, our own port is not the public one. */
    listeners->behind_proxy = secure || plain || host[length];
    config->preview_scheme = secure ? "https" : "http";
    config->preview_host = listeners->preview_host;
    return 0;
}

static int plan_e2b(const struct call *call, struct service_config *config, struct err *e)
{
    config->e2b_domain = call_value(call, "e2b-domain");
    return config->e2b_domain && !measure_domain(config->e2b_domain)
               ? err_wrong_call(e, "--e2b-domain is a lower-case name, such as sandboxes.example")
               : 0;
}

static int plan_consoles(struct listeners *listeners, const struct call *call, struct err *e)
{
    struct console_site *tenants = &listeners->consoles[AUDIENCE_TENANTS],
                        *admin = &listeners->consoles[AUDIENCE_ADMIN];
    if (console_site_plan(tenants, call, "console-url", listeners->preview_domain, e) < 0 ||
        console_site_plan(admin, call, "admin-console-url", listeners->preview_domain, e) < 0)
        return err_code(e);
    if (admin->count && !call_has(call, "admin-listen"))
        return err_wrong_call(e, "--admin-console-url needs --admin-listen");
    if (admin->count && origin_equal(admin->origins, tenants->origins))
        return err_wrong_call(e, "--admin-console-url must differ from --console-url");
    console_site_add_url(tenants, call_value(call, "advertise"), listeners->preview_domain);
    return 0;
}

int listeners_plan(const struct call *call, const struct runtime_traits *runtime,
                   struct service_config *config, struct listeners **out, struct err *e)
{
    struct listeners *listeners = *out = malloc(sizeof *listeners);
    if (!listeners)
        return err_no_memory(e);
    *listeners = (struct listeners){.ports.fd = -1};
    for (size_t i = 0; i < AUDIENCE_COUNT; i++)
        listeners->api[i].fd = -1;
    if (router_check_routes(apis, e) < 0 || read_tls(listeners, call, e) < 0 ||
        read_admin_token(listeners, call, e) < 0 || plan_e2b(call, config, e) < 0 ||
        plan_api(listeners, call, AUDIENCE_TENANTS, "listen", "127.0.0.1:7420", e) < 0 ||
        plan_api(listeners, call, AUDIENCE_ADMIN, "admin-listen", NULL, e) < 0 ||
        plan_api(listeners, call, AUDIENCE_MONITOR, "metrics-listen", NULL, e) < 0)
        return err_code(e);
    if (!listeners->api[AUDIENCE_TENANTS].loopback && !runtime->hardware_isolation &&
        !call_has(call, "runtime"))
        return err_set(e, -EPERM,
                       "this machine has no hardware virtualisation. To serve beyond loopback with "
                       "weaker isolation, say so with --runtime %s",
                       runtime->name);
    config->address = call_has(call, "advertise") ? call_value(call, "advertise") : listeners->url;
    config->issuer = call_has(call, "issuer") ? call_value(call, "issuer") : config->address;
    return plan_preview(listeners, call, config, e) < 0 ? err_code(e)
                                                        : plan_consoles(listeners, call, e);
}

static void name_addresses(struct listeners *listeners)
{
    url_of(listeners, AUDIENCE_TENANTS, listeners->url);
    for (enum audience audience = 0; audience < AUDIENCE_COUNT; audience++)
        console_site_add_listener(&listeners->consoles[audience], &listeners->api[audience],
                                  uses_tls(listeners, audience), listeners->preview_domain);
    if (!listeners->behind_proxy)
        TEXT_FORMAT(listeners->preview_host, "%s:%u", listeners->preview_domain,
                    listeners->ports.port);
}

int listeners_bind(struct listeners *listeners, struct err *e)
{
    for (size_t i = 0; i < AUDIENCE_COUNT; i++) {
        if (*listeners->api[i].host && listener_open(&listeners->api[i], e) < 0)
            return err_code(e);
    }
    struct listener *ports = &listeners->ports;
    int result = listener_open(ports, e);
    if (result == -EADDRINUSE && !listeners->ports_chosen &&
        listener_resolve("127.0.0.1:0", ports, e) == 0)
        result = listener_open(ports, e);
    if (result < 0)
        return err_wrap(e, "--preview-listen");
    name_addresses(listeners);
    return 0;
}

int listeners_adopt(struct listeners *listeners, const int fds[static LISTENER_COUNT],
                    struct err *e)
{
    for (size_t i = 0; i < AUDIENCE_COUNT; i++) {
        listeners->api[i].fd = fds[i];
        if (*listeners->api[i].host && listener_adopt(&listeners->api[i], fds[i], e) < 0)
            return err_code(e);
    }
    if (listener_adopt(&listeners->ports, fds[AUDIENCE_COUNT], e) < 0)
        return err_code(e);
    name_addresses(listeners);
    return 0;
}

void listeners_lend(const struct listeners *listeners, int fds[static LISTENER_COUNT])
{
    for (size_t i = 0; i < AUDIENCE_COUNT; i++)
        fds[i] = listeners->api[i].fd;
    fds[AUDIENCE_COUNT] = listeners->ports.fd;
}

/* Whatever serves a socket takes a copy, so that a reload can hand the socket itself on. */
static int copy_socket(const struct listener *listener, struct err *e)
{
    int copy = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? err_sys(e, "copying a listening socket") : copy;
}

static int start_server(struct listeners *listeners, enum audience audience, struct err *e)
{
    bool tls = uses_tls(listeners, audience);
    listeners->served[audience] = (struct api_listener){.service = listeners->service,
                                                        .apis = apis,
                                                        .audience = audience,
                                                        .origin = listeners->url,
                                                        .admin_token = listeners->admin_token.bytes,
                                                        .consoles = listeners->consoles,
                                                        .uses_tls = tls};
    struct server_options options = {.listen_fd = copy_socket(&listeners->api[audience], e),
                                     .tls_certificate = listeners->certificate.bytes,
                                     .tls_key = tls ? listeners->key.bytes : NULL};
    if (options.listen_fd < 0)
        return err_code(e);
    return api_listener_start(&listeners->served[audience], &options, &listeners->servers[audience],
                              e);
}

int listeners_serve(struct listeners *listeners, struct service *service, struct err *e)
{
    char url[URL_SIZE];
    listeners->service = service;
    int *operator_fd = &listeners->api[AUDIENCE_OPERATOR].fd;
    if (*operator_fd < 0 &&
        (*operator_fd = listen_in_directory(service->data_dir_fd, OPERATOR_SOCKET, e)) < 0)
        return err_code(e);
    for (enum audience audience = 0; audience < AUDIENCE_COUNT; audience++) {
        if (listeners->api[audience].fd >= 0 && start_server(listeners, audience, e) < 0)
            return err_code(e);
    }
    int ports_fd = copy_socket(&listeners->ports, e);
    if (ports_fd < 0 ||
        preview_start(service, ports_fd, listeners->preview_domain, &listeners->preview, e) < 0)
        return err_code(e);
    log_info("exposed ports are at %s://*.%s, by way of %s:%u", service->config.preview_scheme,
             listeners->preview_host, listeners->ports.host, listeners->ports.port);
    if (listeners->servers[AUDIENCE_ADMIN])
        log_info("the admin API is at %s", url_of(listeners, AUDIENCE_ADMIN, url));
    if (listeners->servers[AUDIENCE_MONITOR])
        log_info("the metrics are at %s/metrics", url_of(listeners, AUDIENCE_MONITOR, url));
    log_info("Firsthand " FIRSTHAND_VERSION " is ready at %s", listeners->url);

    /* It only tells clients where to look, so a full disk is no reason not to serve. */
    char line[URL_SIZE + 1];
    TEXT_FORMAT(line, "%s\n", listeners->url);
    if (file_replace(service->data_dir_fd, URL_FILE, line, strlen(line), 0600, e) < 0)
        log_warning("%s", e->text);
    return 0;
}

struct server_load listeners_load(struct listeners *listeners)
{
    struct server_load load = {.connections = preview_count_connections(listeners->preview)};
    for (size_t i = 0; i < COUNT_OF(listeners->servers); i++) {
        if (listeners->servers[i])
            server_add_load(listeners->servers[i], &load);
    }
    return load;
}

static void tell_servers(struct listeners *listeners, void (*tell)(struct server *server))
{
    for (size_t i = 0; i < COUNT_OF(listeners->servers); i++) {
        if (listeners->servers[i])
            tell(listeners->servers[i]);
    }
}

void listeners_stop_accepting(struct listeners *listeners)
{
    preview_stop_accepting(listeners->preview);
    tell_servers(listeners, server_stop_accepting);
}

void listeners_refuse_requests(struct listeners *listeners)
{
    tell_servers(listeners, server_refuse_requests);
}

static void close_sockets(struct listeners *listeners)
{
    for (size_t i = 0; i < AUDIENCE_COUNT; i++)
        fd_drop(&listeners->api[i].fd);
    fd_drop(&listeners->ports.fd);
}

void listeners_stop(struct listeners *listeners)
{
    if (!listeners->service)
        return;
    unlinkat(listeners->service->data_dir_fd, URL_FILE, 0);
    unlinkat(listeners->service->data_dir_fd, OPERATOR_SOCKET, 0);
    close_sockets(listeners);
    if (listeners->preview)
        preview_stop(TAKE(listeners->preview));
    for (size_t i = 0; i < COUNT_OF(listeners->servers); i++) {
        if (listeners->servers[i])
            server_stop(TAKE(listeners->servers[i]));
    }
}

void listeners_free(struct listeners *listeners)
{
    close_sockets(listeners);
    buf_free(&listeners->certificate);
    buf_free(&listeners->key);
    buf_free(&listeners->admin_token);
    free(listeners);
}
