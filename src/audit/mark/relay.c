#include "audit/mark/relay.h"

#include <curl/curl.h>
#include <microhttpd.h>
#include <netdb.h>
#include <string.h>

#include "audit/mark/filter.h"
#include "base/log.h"
#include "base/text.h"
#include "http/head.h"

enum { MAX_CONNECTIONS = 256, TIMEOUT_SECONDS = 300 };
/* Marking changes a body's length, so the relay frames each message itself. */
enum { OWN_FIELDS = HTTP_OWN_UPGRADE | HTTP_OWN_FRAMING | HTTP_OWN_HOST };

struct relay {
    struct MHD_Daemon *server;
    struct marker *marker;
    pthread_mutex_t marker_lock;
    char upstream[2048], url[300];
};

struct relayed_request {
    struct buf target, body;         /* as the guest sent them */
    struct buf url, marked, replied; /* as they go to the upstream, and its reply's body */
    struct curl_slist *headers;
    bool started, too_large;
};

static void add_header_line(struct relayed_request *x, const char *line)
{
    struct curl_slist *longer = curl_slist_append(x->headers, line);
    x->headers = longer ? longer : x->headers;
    x->marked.failed |= !longer;
}

static enum MHD_Result copy_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    AUTO_BUF struct buf line = {0};
    buf_format(&line, value && *value ? "%s: %s" : "%s;", name, value);
    if (http_field_passes(name, OWN_FIELDS))
        add_header_line(context, buf_text(&line));
    return MHD_YES;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

static void mark_body(struct marker *marker, struct MHD_Connection *connection,
                      struct relayed_request *x)
{
    const char *type = header(connection, "Content-Type"), *body = buf_text(&x->body);
    bool is_opaque = strlen(body) != x->body.length || *header(connection, "Content-Encoding") ||
                     strcasestr(type, "multipart/");
    /* curl and urllib call any body a form unless they are told otherwise. */
    bool is_form = strcasestr(type, "x-www-form-urlencoded") && !strchr("{[", *body) &&
                   !strpbrk(body, " \n") && strchr(body, '=');
    struct filter filter = {.marker = marker};
    if (is_opaque)
        buf_add(&x->marked, body, x->body.length);
    else if (is_form)
        filter_form(marker, body, NULL, &x->marked);
    else
        filter_text(&filter, body, x->body.length, true, &x->marked);
    if (is_opaque || filter.unmarked) {
        char name[256];
        const char *target = buf_text(&x->target);
        TEXT_FORMAT(name, "body of %.*s", (int)strcspn(target, "?"), target);
        marker_note_untraced(marker, name, "not JSON, key=value lines or a form");
    }
}

static int mark_request(struct relay *relay, struct MHD_Connection *connection,
                        struct relayed_request *x, struct err *e)
{
    LOCKED(&relay->marker_lock);
    if (marker_lock(relay->marker, e) < 0)
        return err_code(e);
    const char *target = buf_text(&x->target), *query = target + strcspn(target, "?");
    query += *query == '?';
    buf_format(&x->url, "%s%.*s", relay->upstream, (int)(query - target), target);
    filter_form(relay->marker, query,
                x->body.length ? "in the query of a request with a body" : NULL, &x->url);
    if (x->body.length)
        mark_body(relay->marker, connection, x);
    return marker_save(relay->marker, e);
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *reply = context;
    if (count > FILTER_MAX_MESSAGE - reply->length)
        return 0;
    buf_add(reply, bytes, count);
    return reply->failed ? 0 : count;
}

static int ask_upstream(CURL *curl, const char *method, struct MHD_Connection *connection,
                        struct relayed_request *x, struct err *e)
{
    MHD_get_connection_values(connection, MHD_HEADER_KIND, copy_header, x);
    add_header_line(x, "Expect:");
    if (!*header(connection, "Content-Type"))
        add_header_line(x, "Content-Type:");
    if (!curl || x->url.failed || x->marked.failed || x->body.failed)
        return err_no_memory(e);
    curl_easy_setopt(curl, CURLOPT_URL, buf_text(&x->url));
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, x->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &x->replied);
    if (x->body.length || *header(connection, "Content-Length")) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)x->marked.length);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_text(&x->marked));
    }
    if (text_equal(method, "HEAD"))
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    CURLcode result = curl_easy_perform(curl);
    if (result == CURLE_WRITE_ERROR)
        return err_set(e, -EFBIG, "the upstream's reply is too large to relay");
    return result ? err_set(e, -EIO, "asking the upstream: %s", curl_easy_strerror(result)) : 0;
}

/* The headers of the reply that `upstream` received are added, unless it is NULL. */
static enum MHD_Result reply(struct MHD_Connection *connection, long status, const struct buf *body,
                             CURL *upstream)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body->length, body->bytes, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    for (struct curl_header *h = NULL;
         upstream && (h = curl_easy_nextheader(upstream, CURLH_HEADER, -1, h));) {
        if (http_field_passes(h->name, OWN_FIELDS))
            MHD_add_response_header(response, h->name, h->value);
    }
    enum MHD_Result result = MHD_queue_response(connection, (unsigned)status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, long status, const char *why)
{
    AUTO_BUF struct buf body = {0};
    buf_format(&body, "firsthand audit mark: %s\n", why);
    log_warning("%s", why);
    return reply(connection, status, &body, NULL);
}

DEFINE_DROP(CURL *, curl_easy_cleanup)

static enum MHD_Result pass_on(struct relay *relay, struct MHD_Connection *connection,
                               const char *method, struct relayed_request *x)
{
    struct err e = {0};
    if (*buf_text(&x->target) != '/') /* anything else could change the upstream's host */
        return refuse(connection, MHD_HTTP_BAD_REQUEST, "the request's target must start with /");
    if (x->too_large)
        return refuse(connection, 413, "the request's body is too large to relay");
    if (mark_request(relay, connection, x, &e) < 0)
        return refuse(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, e.text);
    AUTO(curl_easy_cleanup_drop) CURL *curl = curl_easy_init();
    if (ask_upstream(curl, method, connection, x, &e) < 0)
        return refuse(connection, MHD_HTTP_BAD_GATEWAY, e.text);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return reply(connection, status, &x->replied, curl);
}

static enum MHD_Result handle(void *relay, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **context)
{
    struct relayed_request *x = *context;
    if (!x)
        return MHD_NO;
    if (x->started && *upload_size == 0)
        return pass_on(relay, connection, method, x);
    x->started = true;
    x->too_large |= *upload_size > FILTER_MAX_MESSAGE - x->body.length;
    if (*upload_size && !x->too_large)
        buf_add(&x->body, upload, *upload_size);
    *upload_size = 0;
    return MHD_YES;
}

/* This is the only callback that sees the target before it is decoded. */
static void *begin_request(void *unused, const char *target, struct MHD_Connection *connection)
{
    struct relayed_request *x = calloc(1, sizeof *x);
    if (x)
        buf_add_text(&x->target, target ? target : "");
    return x;
}

static void end_request(void *unused, struct MHD_Connection *connection, void **context,
                        enum MHD_RequestTerminationCode why)
{
    AUTO_FREE struct relayed_request *x = TAKE(*context);
    if (!x)
        return;
    struct buf *buffers[] = {&x->target, &x->body, &x->url, &x->marked, &x->replied};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buf_free(buffers[i]);
    curl_slist_free_all(x->headers);
}

DEFINE_DROP(struct addrinfo *, freeaddrinfo)

/* Returns the socket, and fills in the relay's URL. */
static int listen_on(struct relay *relay, const char *address, struct err *e)
{
    const char *colon = strrchr(address, ':');
    uint64_t port;
    if (!colon || colon == address || !text_to_u64(colon + 1, &port) || port > UINT16_MAX)
        return err_set(e, -EINVAL, "\"%s\" is not HOST:PORT", address);
    char host[256], bound_port[NI_MAXSERV];
    int length = (int)(colon - address), bracket = *address == '[' && colon[-1] == ']';
    TEXT_FORMAT(host, "%.*s", length - 2 * bracket, address + bracket);
    AUTO(freeaddrinfo_drop) struct addrinfo *found = NULL;
    int failure =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return err_set(e, -EINVAL, "looking up %s: %s", host, gai_strerror(failure));
    AUTO_FD int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, found->ai_addr, &found->ai_addrlen) < 0 ||
        getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, bound_port, sizeof bound_port,
                    NI_NUMERICSERV) != 0)
        return err_sys(e, "listening on %s", address);
    TEXT_FORMAT(relay->url, "http://%.*s:%s", length, address, bound_port);
    return fd_take(&fd);
}

int relay_start(const char *address, const char *upstream, struct marker *marker,
                struct relay **out, struct err *e)
{
    AUTO_FREE struct relay *relay = calloc(1, sizeof *relay);
    if (!relay || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return err_no_memory(e);
    *relay = (struct relay){.marker = marker, .marker_lock = PTHREAD_MUTEX_INITIALIZER};
    const char *host = text_after(upstream, "http://");
    host = host ? host : text_after(upstream, "https://");
    int length = (int)strlen(upstream) - text_ends_with(upstream, "/");
    if (!host || strchr("/", *host) || strpbrk(host, "?#") ||
        !TEXT_FORMAT(relay->upstream, "%.*s", length, upstream))
        return err_set(e, -EINVAL, "the upstream must be a URL such as http://127.0.0.1:8080");
    AUTO_FD int fd = listen_on(relay, address, e);
    if (fd < 0)
        return fd;
    relay->server = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        handle, relay, MHD_OPTION_LISTEN_SOCKET, fd_take(&fd), MHD_OPTION_URI_LOG_CALLBACK,
        begin_request, NULL, MHD_OPTION_NOTIFY_COMPLETED, end_request, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)TIMEOUT_SECONDS, MHD_OPTION_END);
    if (!relay->server)
        return err_set(e, -EIO, "the HTTP server did not start");
    *out = TAKE(relay);
    return 0;
}

const char *relay_url(const struct relay *relay)
{
    return relay->url;
}

void relay_stop(struct relay *relay)
{
    MHD_stop_daemon(relay->server);
    free(relay);
}
