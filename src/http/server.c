/* Drives a request through libmicrohttpd's calls: headers, pieces of the body, the end. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "http/request_memory.h"
#include "http/state.h"

enum {
    MAX_CONNECTIONS = 8192,
    CONNECTION_MEMORY = 128 * 1024, /* also the limit on a request's line and headers */
    THREAD_STACK = 1024 * 1024,
};

/* Closing in mid-upload shows the client a reset and not our reply, so we skip this much. */
#define SKIP_LIMIT (64 * MIB)

static void *begin_request(void *server, const char *target, struct MHD_Connection *connection)
{
    const struct server_options *options = &((struct server *)server)->options;
    struct request *request = calloc(1, sizeof *request + options->application->state_size);
    if (!request)
        return NULL;
    *request = (struct request){.server = server,
                                .connection = connection,
                                .target = strdup(target),
                                .started_at = clock_steady_ms(),
                                .limit = REQUEST_JSON_LIMIT};
    id_mint(request->id, ID_REQUEST);
    log_set_request(request->id);
    return request;
}

static void end_request(void *server, struct MHD_Connection *connection, void **context,
                        enum MHD_RequestTerminationCode why)
{
    AUTO_FREE struct request *request = TAKE(*context);
    if (!request)
        return;
    if (request->sink.close)
        request->sink.close(request->sink.state);
    if (request->response)
        MHD_destroy_response(request->response);
    if (request->upgrade)
        upgrade_discard(request->upgrade);
    request_body_free(request);
    request_memory_set(request, MEMORY_REPLIES, 0);
    request_memory_set(request, MEMORY_DISK_READS, 0);
    /* An upgraded connection is its handler's to account for from here on. */
    connection_set_idle(connection, request->status != MHD_HTTP_SWITCHING_PROTOCOLS);
    request->server->options.application->finish(request);
    request_allow_cutting(request);
    free(request->target);
    log_set_request(NULL);
}

static enum MHD_Result send_reply(struct request *request)
{
    const struct http_application *application = request->server->options.application;
    if (request->failed && request->response)
        MHD_destroy_response(TAKE(request->response));
    if (request->failed)
        application->reply_error(request, &request->failure);
    if (!request->response)
        return MHD_NO;
    application->note_outcome(
        request,
        &(struct request_outcome){request->status, request->failed ? &request->failure : NULL,
                                  request->terms.is_accounted, request->started_at});
    if (request->status == MHD_HTTP_SWITCHING_PROTOCOLS)
        connection_set_idle(request->connection, false);
    else if (request->server->drain.has_begun || idle_connections_are_many(&request->server->idle))
        MHD_add_response_header(request->response, "Connection", "close");
    connection_allow_idle(request->connection, IDLE_TIMEOUT_SECONDS);
    request->is_replying = true;
    struct MHD_Response *response = TAKE(request->response);
    enum MHD_Result queued = MHD_queue_response(request->connection, request->status, response);
    MHD_destroy_response(response);
    return queued;
}

static int refuse_size(const struct request *request, struct err *e)
{
    char limit[UNITS_TEXT_SIZE];
    return err_refuse(e, -EFBIG, REFUSED_PAYLOAD_TOO_LARGE,
                      "the body is larger than the limit of %s",
                      size_format(limit, request->limit));
}

struct framing {
    unsigned headers;
    bool strange;
};

static void note_framing(void *context, const char *name, const char *value)
{
    struct framing *framing = context;
    bool is_encoding = strcasecmp(name, "Transfer-Encoding") == 0;
    framing->headers += is_encoding || strcasecmp(name, "Content-Length") == 0;
    framing->strange |= (is_encoding && strcasecmp(value, "chunked") != 0) || strpbrk(name, " \t");
}

/* libmicrohttpd would pick one of two lengths, and a proxy in front might pick the other. */
static bool request_is_ambiguous(const struct request *request)
{
    struct framing framing = {0};
    request_each_header(request, note_framing, &framing);
    return framing.headers > 1 || framing.strange;
}

static enum MHD_Result take_headers(struct request *request)
{
    struct err *e = &request->failure;
    if (request_is_ambiguous(request)) {
        /* A reply before the body also closes the connection. */
        request->failed = err_bad_request(e, "the headers give the body more than one length") < 0;
        return send_reply(request);
    }
    const char *length = request_header(request, "Content-Length");
    if (length)
        text_to_u64(length, &request->announced);
    int result = request->server->options.application->admit(request, &request->terms, e);
    connection_set_idle(request->connection, !request->terms.is_accounted);
    if (!drain_admit(request))
        return MHD_NO;
    if (result >= 0 && request->terms.body == BODY_IS_STREAMED)
        result = request->server->options.application->handle(request, e);
    if (result >= 0 && request->announced > request->limit)
        result = refuse_size(request, e);
    request->failed = result < 0;
    bool client_waits = request_header(request, "Expect") != NULL;
    if (request->failed && (client_waits || request->announced > SKIP_LIMIT + request->limit))
        return send_reply(request);
    return MHD_YES;
}

static enum MHD_Result take_body(struct request *request, const char *bytes, size_t length)
{
    struct err *e = &request->failure;
    request->received += length;
    if (request->failed)
        return request->received <= request->limit + SKIP_LIMIT ? MHD_YES : MHD_NO;
    if (request->received > request->limit)
        request->failed = refuse_size(request, e) < 0;
    else if (request->sink.write)
        request->failed = request->sink.write(request->sink.state, bytes, length, e) < 0;
    else
        request->failed = request_body_add(request, bytes, length, e) < 0;
    if (request->failed)
        request_body_free(request);
    connection_allow_idle(request->connection, IDLE_TIMEOUT_SECONDS);
    return MHD_YES;
}

static int take_end(struct request *request, struct err *e)
{
    if (request->sink.finish)
        return request->sink.finish(request->sink.state, request, e);
    if (request->terms.body == BODY_IS_STREAMED)
        return 0;
    int result = request_body_parse(request, e) < 0
                     ? err_code(e)
                     : request->server->options.application->handle(request, e);
    /* The reply may be a stream that stays open for hours. */
    request_body_free(request);
    return result;
}

static enum MHD_Result take_next(void *server, struct MHD_Connection *connection, const char *url,
                                 const char *method, const char *version, const char *bytes,
                                 size_t *length, void **context)
{
    struct request *request = *context;
    if (!request || !request->target)
        return MHD_NO;
    if (!request->method) {
        request->method = method;
        return take_headers(request);
    }
    if (*length > 0) {
        size_t taken = *length;
        *length = 0;
        return take_body(request, bytes, taken);
    }
    request->failed = request->failed || take_end(request, &request->failure) < 0;
    return send_reply(request);
}

/* libmicrohttpd's messages say why it would not start; once it runs they are clients' mistakes. */
static _Thread_local struct err *start_failure;

PRINTF(2, 0) static void note_library_message(void *unused, const char *format, va_list args)
{
    char text[256];
    if (!start_failure || *start_failure->text)
        return;
    vsnprintf(text, sizeof text, format, args);
    (void)err_set(start_failure, -EINVAL, "%.*s", (int)strcspn(text, "\n"), text);
}

static struct MHD_Daemon *start_library(struct server *server)
{
    const struct server_options *options = &server->options;
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     MHD_ALLOW_UPGRADE | MHD_USE_ERROR_LOG | (options->tls_key ? MHD_USE_TLS : 0);
    struct MHD_OptionItem items[] = {
        {MHD_OPTION_LISTEN_SOCKET, options->listen_fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_SECONDS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK, NULL},
        {options->tls_key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (void *)options->tls_key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)options->tls_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    return MHD_start_daemon(flags, 0, NULL, NULL, take_next, server, MHD_OPTION_EXTERNAL_LOGGER,
                            note_library_message, NULL, MHD_OPTION_URI_LOG_CALLBACK, begin_request,
                            server, MHD_OPTION_NOTIFY_COMPLETED, end_request, server,
                            MHD_OPTION_NOTIFY_CONNECTION, connection_notify, &server->idle,
                            MHD_OPTION_ARRAY, items, MHD_OPTION_END);
}

int server_start(const struct server_options *options, struct server **out, struct err *e)
{
    AUTO_FREE struct server *server = malloc(sizeof *server);
    if (!server)
        return err_no_memory(e);
    *server = (struct server){.options = *options,
                              .drain = {.lock = PTHREAD_MUTEX_INITIALIZER, .listen_fd = -1},
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .upgrade_ended = PTHREAD_COND_INITIALIZER};
    idle_connections_init(&server->idle);
    *e = (struct err){.code = -EINVAL};
    start_failure = e;
    server->daemon = start_library(server);
    start_failure = NULL;
    if (!server->daemon)
        return err_wrap(e, "starting the %s listener", options->tls_key ? "TLS" : "HTTP");
    *out = TAKE(server);
    return 0;
}

void server_stop(struct server *server)
{
    upgrades_end_all(server);
    MHD_stop_daemon(server->daemon);
    fd_drop(&server->drain.listen_fd);
    free(server);
}
