#include "audit/mark/relay.h"

#include <curl/curl.h>
#include <microhttpd.h>
#include <string.h>

#include "audit/mark/filter.h"
#include "audit/mark/request.h"
#include "base/log.h"
#include "base/text.h"
#include "http/head.h"

/* Marking changes a body's length, so the relay frames each message itself. */
enum { OWN_FIELDS = HTTP_OWN_UPGRADE | HTTP_OWN_FRAMING | HTTP_OWN_HOST };

struct relay {
    struct MHD_Daemon *server;
    struct marker *marker;
    pthread_mutex_t marker_lock;
    char upstream[2048];
    bool marks_headers, marks_paths;
};

struct relayed_request {
    struct relay *relay;
    struct buf target, body;         /* as the guest sent them */
    struct buf url, marked, replied; /* as they go to the upstream, and its reply's body */
    struct curl_slist *headers;
    bool started, too_large, is_altered;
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
    struct relayed_request *x = context;
    if (!http_field_passes(name, OWN_FIELDS))
        return MHD_YES;
    AUTO_BUF struct buf marked = {0}, line = {0};
    mark_header(x->relay->marker, name, value ? value : "", x->relay->marks_headers, &marked);
    buf_format(&line, marked.length ? "%s: %s" : "%s;", name, buf_text(&marked));
    add_header_line(x, buf_text(&line));
    x->marked.failed |= marked.failed || line.failed;
    return MHD_YES;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

enum { NAME_LENGTH = 256 };

static const char *name_after_path(char out[static NAME_LENGTH], const char *what,
                                   const struct relayed_request *x)
{
    const char *target = buf_text(&x->target);
    text_format(out, NAME_LENGTH, "%s %.*s", what, (int)strcspn(target, "?"), target);
    return out;
}

static int mark_request(struct relay *relay, struct MHD_Connection *connection,
                        struct relayed_request *x, struct err *e)
{
    LOCKED(&relay->marker_lock);
    if (marker_lock(relay->marker, e) < 0)
        return err_code(e);
    size_t before = relay->marker->replaced;
    char name[NAME_LENGTH];
    const struct body body = {
        name_after_path(name, "body of", x), header(connection, "Content-Type"),
        header(connection, "Content-Encoding"), buf_text(&x->body), x->body.length};
    if (strcasestr(body.type, "application/grpc"))
        log_warning("the relay was spoken to in gRPC, which it passes on unmarked");
    buf_add_text(&x->url, relay->upstream);
    mark_target(relay->marker, buf_text(&x->target), relay->marks_paths, &x->url);
    MHD_get_connection_values(connection, MHD_HEADER_KIND, copy_header, x);
    mark_body(relay->marker, &body, &x->marked);
    x->is_altered = relay->marker->replaced > before;
    return marker_save(relay->marker, e);
}

/* What the host refused was not tested. A lookup that finds nothing is in order, though. */
static void note_status(struct relay *relay, const char *method, const struct relayed_request *x,
                        long status)
{
    bool is_lookup = text_equal(method, "GET") || text_equal(method, "HEAD");
    if (status < MHD_HTTP_BAD_REQUEST || (is_lookup && !x->is_altered))
        return;
    char name[NAME_LENGTH];
    struct err e = {0};
    LOCKED(&relay->marker_lock);
    if (marker_lock(relay->marker, &e) == 0) {
        marker_note_refusal(relay->marker, name_after_path(name, method, x), status, x->is_altered);
        marker_save(relay->marker, &e);
    }
    if (e.code)
        log_error("%s", e.text);
}

void relay_note_refused(struct relay *relay, const char *name, const char *why)
{
    struct err e = {0};
    log_warning("%s", why);
    LOCKED(&relay->marker_lock);
    if (marker_lock(relay->marker, &e) == 0) {
        marker_note_untraced(relay->marker, name, why);
        marker_save(relay->marker, &e);
    }
    if (e.code)
        log_error("%s", e.text);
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
    add_header_line(x, "Expect:");
    if (!*header(connection, "Content-Type"))
        add_header_line(x, "Content-Type:");
    if (!curl || x->url.failed || x->marked.failed || x->body.failed)
        return err_no_memory(e);
    curl_easy_setopt(curl, CURLOPT_URL, buf_text(&x->url));
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)RELAY_TIMEOUT_SECONDS);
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
    if (x->too_large) {
        note_status(relay, method, x, 413);
        return refuse(connection, 413, "the request's body is too large to relay");
    }
    if (mark_request(relay, connection, x, &e) < 0)
        return refuse(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, e.text);
    AUTO(curl_easy_cleanup_drop) CURL *curl = curl_easy_init();
    long status = MHD_HTTP_BAD_GATEWAY;
    bool has_reply = ask_upstream(curl, method, connection, x, &e) == 0;
    if (has_reply)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    note_status(relay, method, x, status);
    return has_reply ? reply(connection, status, &x->replied, curl)
                     : refuse(connection, status, e.text);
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
static void *begin_request(void *relay, const char *target, struct MHD_Connection *connection)
{
    struct relayed_request *x = calloc(1, sizeof *x);
    if (!x)
        return NULL;
    x->relay = relay;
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

int relay_start(const struct relay_options *options, struct marker *marker, struct relay **out,
                struct err *e)
{
    AUTO_FREE struct relay *relay = calloc(1, sizeof *relay);
    if (!relay || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return err_no_memory(e);
    *relay = (struct relay){.marker = marker,
                            .marker_lock = PTHREAD_MUTEX_INITIALIZER,
                            .marks_headers = options->marks_headers,
                            .marks_paths = options->marks_paths};
    const char *upstream = options->upstream;
    const char *host = text_after(upstream, "http://");
    host = host ? host : text_after(upstream, "https://");
    int length = (int)strlen(upstream) - text_ends_with(upstream, "/");
    if (!host || strchr("/", *host) || strpbrk(host, "?#") ||
        !TEXT_FORMAT(relay->upstream, "%.*s", length, upstream))
        return err_set(e, -EINVAL, "the upstream must be a URL such as http://127.0.0.1:8080");
    relay->server = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                                         MHD_USE_ITC | MHD_USE_NO_LISTEN_SOCKET,
                                     0, NULL, NULL, handle, relay, MHD_OPTION_URI_LOG_CALLBACK,
                                     begin_request, relay, MHD_OPTION_NOTIFY_COMPLETED, end_request,
                                     NULL, MHD_OPTION_CONNECTION_LIMIT,
                                     (unsigned)RELAY_MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
                                     (unsigned)RELAY_TIMEOUT_SECONDS, MHD_OPTION_END);
    if (!relay->server)
        return err_set(e, -EIO, "the HTTP server did not start");
    *out = TAKE(relay);
    return 0;
}

void relay_serve(struct relay *relay, int fd)
{
    struct sockaddr_storage peer = {0};
    socklen_t length = sizeof peer;
    getpeername(fd, (struct sockaddr *)&peer, &length);
    MHD_add_connection(relay->server, fd, (struct sockaddr *)&peer, length);
}

void relay_stop(struct relay *relay)
{
    MHD_stop_daemon(relay->server);
    free(relay);
}
