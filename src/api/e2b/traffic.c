/*
 * Traffic: requests for any port of a sandbox but envd's. No port is declared, so whoever knows the
 * sandbox's id reaches them all, unless the sandbox asks for its traffic token.
 */
#include <strings.h>

#include "api/console_origin.h"
#include "api/e2b/address.h"
#include "api/e2b/e2b.h"
#include "api/e2b/identity.h"
#include "api/e2b/replies.h"
#include "api/e2b/sandbox.h"
#include "api/transfer.h"
#include "base/text.h"
#include "guest/port_exchange.h"
#include "http/head.h"
#include "proxy/preview_connection.h"

#define TOKEN_HEADER "E2B-Traffic-Access-Token"

/* The code interpreter runs whatever it is sent, so its port is never public. */
enum { INTERPRETER_PORT = 49999 };

static bool takes(const struct request *request)
{
    struct e2b_address address;
    return e2b_address_of(request, &address) && address.port != ENVD_PORT;
}

/* Headers can name a port under any Host, so the guest then answers at the API's own origin. */
static bool has_own_origin(const struct request *request)
{
    struct e2b_address address;
    return e2b_address_parse(request_header(request, "Host"), NULL, NULL, &address);
}

/* A cache in front of us that was told to keep all scripts would take the guest's for ours. */
static int check_path(const struct request *request, struct err *e)
{
    if (text_after(request_target(request), CONSOLE_PATH "/") && console_serves_host(request))
        return err_bad_request(e, "under this host name, " CONSOLE_PATH "/ is the web console; "
                                  "reach that path of a port by the port's own host name");
    return 0;
}

static int check_token(const struct request *request, const struct e2b_target *target,
                       struct err *e)
{
    struct service *service = request_service(request);
    char subject[E2B_SUBJECT_SIZE];
    e2b_subject(target->sandbox.id, target->sandbox.created_at, subject);
    AUTO_JSON json_t *notes = e2b_notes(&target->sandbox);
    if (json_flag(json_object_get(notes, "network"), "allowPublicTraffic") &&
        target->port != INTERPRETER_PORT)
        return 0;
    int matches = e2b_token_matches(service, TOKEN_FOR_TRAFFIC, subject,
                                    request_header(request, TOKEN_HEADER), e);
    if (matches == 0)
        matches = e2b_token_matches(service, TOKEN_FOR_ENVD, subject,
                                    request_header(request, "X-Access-Token"), e);
    if (matches == 0)
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                          "send the sandbox's traffic token as " TOKEN_HEADER);
    return matches < 0 ? matches : 0;
}

/* The token comes first, so a stranger takes none of the project's share and wakes nothing. */
static int authenticate(struct request *request, enum access access, struct err *e)
{
    struct e2b_address address;
    struct e2b_target *target;
    e2b_address_of(request, &address);
    if (!address.port || text_equal(request_method(request), "CONNECT"))
        return err_bad_request(e, "the request is for no port from 1 to 65535");
    if (check_path(request, e) < 0 || e2b_target_find(request, &address, &target, e) < 0 ||
        check_token(request, target, e) < 0)
        return err_code(e);
    return preview_take_share(target->sandbox.project_id, &target->share, e);
}

/* A visitor may be anyone, so it learns only the kind of failure, and never the guest's words. */
static void describe_error(const struct err *failure, struct api_error *out)
{
    static const struct {
        enum refusal reason;
        unsigned status;
        const char *message;
    } wordings[] = {
        {REFUSED_SESSION_STOPPED, 502, "The sandbox was not found"},
        {REFUSED_START_FAILED, 502, "The sandbox failed to start"},
        {REFUSED_TOO_MANY_STREAMS, 503, "The sandbox or its project has too many connections"},
        {REFUSED_TIMEOUT, 504, "The port did not answer"},
    };
    e2b_describe_error(failure, out);
    for (size_t i = 0; i < COUNT_OF(wordings); i++) {
        if (wordings[i].reason == failure->reason) {
            out->status = wordings[i].status;
            TEXT_COPY(out->message, wordings[i].message);
            return;
        }
    }
    if (out->status == 429 || out->status == 503) {
        TEXT_COPY(out->message, "The sandbox cannot be reached just now");
    } else if (failure->reason && failure->reason != REFUSED_BAD_REQUEST && out->status != 403 &&
               out->status != 413) {
        out->status = 502;
        TEXT_COPY(out->message, "The sandbox is running but port is not open");
    }
}

static void reply_error(struct request *request, const struct api_error *error)
{
    if (error->status == 502)
        e2b_reply_bad_gateway(request, error->message);
    else
        e2b_reply_error(request, error);
}

/* A WebSocket outlasts its request and that one's share, so it has a share of its own. */
struct visit_hold {
    struct live_session *session;
    struct share *share;
};

static void release_hold(void *state)
{
    AUTO_FREE struct visit_hold *hold = state;
    session_release_drop(&hold->session);
    share_give_back_drop(&hold->share);
}

struct visit {
    struct port_exchange *exchange;
    struct buf head; /* without its end, and empty once it is sent */
    bool wants_websocket, is_chunked;
};

static void visit_close(void *state)
{
    AUTO_FREE struct visit *visit = state;
    port_exchange_close_drop(&visit->exchange);
    buf_free(&visit->head);
}
DEFINE_DROP(struct visit *, visit_close)

/* No token of the sandbox's enters its guest, and neither does what hosts tell each other. */
static void pass_header(void *head, const char *name, const char *value)
{
    static const char *const ours[] = {TOKEN_HEADER, "X-Access-Token", "E2b-Sandbox-Id",
                                       "E2b-Sandbox-Port", "Firsthand-Forwarded"};
    for (size_t i = 0; i < COUNT_OF(ours); i++) {
        if (strcasecmp(name, ours[i]) == 0)
            return;
    }
    http_pass_field(head, name, value, HTTP_OWN_UPGRADE | HTTP_OWN_FRAMING | HTTP_OWN_HOST);
}

static void write_host(const struct request *request, struct buf *head)
{
    const struct e2b_target *target = e2b_target(request);
    AUTO_JSON json_t *notes = e2b_notes(&target->sandbox);
    const char *mask = json_text(json_object_get(notes, "network"), "maskRequestHost");
    const char *given = request_header(request, "Host");
    if (!mask) {
        http_pass_field(head, "Host", given ? given : "localhost", 0);
        return;
    }
    buf_add_text(head, "Host: ");
    for (const char *port; (port = strstr(mask, "${PORT}")); mask = port + strlen("${PORT}"))
        buf_format(head, "%.*s%u", (int)(port - mask), mask, target->port);
    buf_format(head, "%s\r\n", mask);
}

static void write_head(const struct request *request, struct visit *visit)
{
    const char *upgrade = request_header(request, "Upgrade");
    const char *length = request_header(request, "Content-Length");
    visit->wants_websocket = upgrade && strcasecmp(upgrade, "websocket") == 0;
    visit->is_chunked = !length;
    buf_format(&visit->head, "%s %s HTTP/1.1\r\n", request_method(request),
               request_target(request));
    write_host(request, &visit->head);
    request_each_header(request, pass_header, &visit->head);
    if (length)
        http_pass_field(&visit->head, "Content-Length", length, 0);
    buf_add_text(&visit->head, visit->wants_websocket
                                   ? "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                                   : "Connection: close\r\n");
}

/* The head waits for the body, so that a request that has none is not announced as chunked. */
static int pass_body(void *state, const void *bytes, size_t length, struct err *e)
{
    struct visit *visit = state;
    AUTO_BUF struct buf piece = visit->head;
    visit->head = (struct buf){0};
    if (piece.length) {
        visit->is_chunked &= length > 0;
        buf_add_text(&piece, visit->is_chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
    }
    if (visit->is_chunked)
        buf_format(&piece, "%zx\r\n", length);
    buf_add(&piece, bytes, length);
    buf_add_text(&piece, visit->is_chunked ? "\r\n" : "");
    if (buf_check(&piece, e) < 0)
        return err_code(e);
    port_exchange_send(visit->exchange, piece.bytes, piece.length);
    return 0;
}

static int pass_response(void *state, struct request *request, struct err *e)
{
    struct visit *visit = state;
    if (pass_body(visit, "", 0, e) < 0 ||
        port_exchange_reply(TAKE(visit->exchange), request, visit->wants_websocket, e) < 0)
        return err_code(e);
    if (!has_own_origin(request))
        reply_make_inert(request);
    return 0;
}

static int open_exchange(struct request *request, struct visit *visit, struct err *e)
{
    struct e2b_target *target = e2b_target(request);
    AUTO_FREE struct visit_hold *hold = calloc(1, sizeof *hold);
    if (!hold)
        return err_no_memory(e);
    if ((visit->wants_websocket &&
         preview_take_share(target->sandbox.project_id, &hold->share, e) < 0) ||
        e2b_target_hold(request, &hold->session, e) < 0) {
        release_hold(TAKE(hold));
        return err_code(e);
    }
    struct guest *guest = session_guest(hold->session);
    return port_exchange_open((struct guest_hold){guest, TAKE(hold), release_hold}, target->port,
                              &visit->exchange, e);
}

static int pass_on(struct request *request, struct err *e)
{
    AUTO(visit_close_drop) struct visit *visit = calloc(1, sizeof *visit);
    if (!visit)
        return err_no_memory(e);
    request_allow_cutting(request);
    write_head(request, visit);
    if (open_exchange(request, visit, e) < 0)
        return err_code(e);
    return request_receive(request,
                           (struct body_sink){TAKE(visit), pass_body, pass_response, visit_close},
                           TRANSFER_UPLOAD_LIMIT, e);
}

static const struct route every_path = {
    "*", "/{traffic}", pass_on, ACCESS_VISITOR, .runs_on = e2b_target_host, .streams_body = true};

const struct api e2b_traffic_api = {.tables = (const struct route *const[]){NULL},
                                    .accesses = MAY(ACCESS_VISITOR),
                                    .authenticate = authenticate,
                                    .describe_error = describe_error,
                                    .reply_error = reply_error,
                                    .takes = takes,
                                    .fallback = &every_path};
