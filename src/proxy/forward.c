#include "proxy/forward.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/text.h"
#include "proxy/peer.h"
#include "service/service.h"

/* The header is "<MAC> <caller> <time> <origin>"; the MAC covers the rest. */
#define FORWARDED_HEADER "Firsthand-Forwarded"
#define MAC_DIGITS (2 * HASH_BYTES)
#define HEADER_SIZE (MAC_DIGITS + 40 + ADDRESS_SIZE)

static const char *const sender_words[] = {
    [SENT_BY_TENANT] = "tenant ", [SENT_BY_OPERATOR] = "operator ", [SENT_BY_ADMIN] = "admin "};

/* A tenant's header does not stand in for a token, so only the others need to expire. */
#define OPERATOR_HEADER_LIFETIME (15 * MINUTE_MS)

#define ANY_UPLOAD (UINT64_C(1) << 62) /* the other host has the route's real limit */

enum { OWN_FIELDS = HTTP_OWN_FRAMING | HTTP_OWN_DATE };

struct hop {
    struct destination destination;
    struct peer *peer;
    const struct request *request; /* valid until the response begins */
    bool passes_token;
    bool chunked; /* how the upload is framed */
    bool replied; /* the response came before the upload had ended */
};

static void hop_close(void *state)
{
    struct hop *hop = state;
    if (hop->peer)
        peer_close(hop->peer);
    free(hop);
}
DEFINE_DROP(struct hop *, hop_close)

static int refuse_without_reply(const struct hop *hop, struct err *e)
{
    /* A client that stops waiting is no fault of either host. */
    if (request_is_abandoned(hop->request))
        return err_refuse(e, -ECANCELED, REFUSED_ABANDONED, "the client has gone");
    log_warning("host %s at %s gave no answer", hop->destination.node, hop->destination.address);
    return err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE,
                      "this sandbox's host did not answer; the request may have taken effect");
}

static void add_request_header(void *head, const char *name, const char *value)
{
    http_pass_field(head, name, value, OWN_FIELDS);
}

static void add_unless_token(void *head, const char *name, const char *value)
{
    if (strcasecmp(name, "Authorization") != 0)
        add_request_header(head, name, value);
}

static void write_head(struct hop *hop, const struct request *request, const char *forwarded_header,
                       struct buf *out)
{
    const struct buf *body = request_raw_body(request);
    const char *announced = request_header(request, "Content-Length");
    buf_format(out, "%s %s HTTP/1.1\r\n", request_method(request), request_target(request));
    request_each_header(request, hop->passes_token ? add_request_header : add_unless_token, out);
    /* "close" would let the response go unframed, and a truncated one would then look whole. */
    buf_format(out, FORWARDED_HEADER ": %s\r\nConnection: %s\r\n", forwarded_header,
               request_header(request, "Upgrade") ? "Upgrade" : "keep-alive");
    hop->chunked = !body && !announced;
    if (hop->chunked)
        buf_add_text(out, "Transfer-Encoding: chunked\r\n\r\n");
    else
        buf_format(out, "Content-Length: %llu\r\n\r\n",
                   body ? body->length : strtoull(announced, NULL, 10));
}

static ssize_t read_response(void *state, void *out, size_t size)
{
    return peer_read_body(((struct hop *)state)->peer, out, size);
}

static void run_tunnel(void *state, int client, const void *early, size_t early_length)
{
    peer_tunnel(((struct hop *)state)->peer, client, early, early_length, -1,
                TUNNEL_ENDS_WITH_EITHER);
}

/* Takes the hop. */
static int pass_response_back(struct hop *taken, struct request *request, struct err *e)
{
    AUTO(hop_close_drop) struct hop *hop = taken;
    const char *headers[2 * HTTP_MAX_FIELDS + 1] = {NULL};
    const struct response_reader *response = peer_read_head(hop->peer);
    if (!response)
        return refuse_without_reply(hop, e);
    const struct http_head *head = &response->head;
    for (size_t i = 0, kept = 0; i < head->count; i++) {
        if (!http_field_passes(head->fields[i].name, OWN_FIELDS))
            continue;
        headers[kept++] = head->fields[i].name;
        headers[kept++] = head->fields[i].value;
    }
    peer_wait_for(hop->peer, NULL);
    if (head->status == 101)
        return reply_upgrade(request, headers,
                             (struct upgrade_handler){TAKE(hop), run_tunnel, hop_close}, e);
    return reply_relayed(request, head->status, headers, response->length,
                         (struct body_source){TAKE(hop), read_response, hop_close}, e);
}

/* The hop passes from the sink to the response, and the sink is closed in any case. */
struct forwarded_upload {
    struct hop *hop;
};

static int pass_upload_on(void *state, const void *bytes, size_t length, struct err *e)
{
    struct hop *hop = ((struct forwarded_upload *)state)->hop;
    AUTO_BUF struct buf piece = {0};
    if (hop->chunked)
        buf_format(&piece, "%zx\r\n", length);
    buf_add(&piece, bytes, length);
    buf_add_text(&piece, hop->chunked ? "\r\n" : "");
    if (buf_check(&piece, e) < 0)
        return err_code(e);
    if (hop->replied || peer_send(hop->peer, piece.bytes, piece.length) == 0)
        return 0;
    /* A host that refuses a large body replies and hangs up. The client needs its reason. */
    hop->replied = peer_read_head(hop->peer);
    return hop->replied ? 0 : refuse_without_reply(hop, e);
}

static int finish_upload(void *state, struct request *request, struct err *e)
{
    struct forwarded_upload *upload = state;
    if (pass_upload_on(upload, "", 0, e) < 0)
        return err_code(e);
    return pass_response_back(TAKE(upload->hop), request, e);
}

static void close_upload(void *state)
{
    hop_close_drop(&((struct forwarded_upload *)state)->hop);
    free(state);
}

static int relay(struct service *service, struct request *request,
                 const struct destination *destination, const char *forwarded_header,
                 bool passes_token, struct err *e)
{
    AUTO_BUF struct buf head = {0};
    AUTO(hop_close_drop) struct hop *hop = malloc(sizeof *hop);
    if (!hop)
        return err_no_memory(e);
    *hop =
        (struct hop){.destination = *destination, .request = request, .passes_token = passes_token};
    write_head(hop, request, forwarded_header, &head);
    if (buf_check(&head, e) < 0 || peer_connect(service, destination, &hop->peer, e) < 0)
        return err_code(e);
    peer_wait_for(hop->peer, request);
    if (peer_send(hop->peer, head.bytes, head.length) < 0)
        return refuse_without_reply(hop, e);
    const struct buf *body = request_raw_body(request);
    if (body && peer_send(hop->peer, body->bytes, body->length) < 0)
        return refuse_without_reply(hop, e);
    if (body)
        return pass_response_back(TAKE(hop), request, e);

    struct forwarded_upload *upload = malloc(sizeof *upload);
    if (!upload)
        return err_no_memory(e);
    upload->hop = TAKE(hop);
    return request_receive(request,
                           (struct body_sink){upload, pass_upload_on, finish_upload, close_upload},
                           ANY_UPLOAD, e);
}

static int compute_mac(struct service *service, const struct request *request, const char *receiver,
                       const char *signed_text, const char *token,
                       char out[static HEX_SIZE(HASH_BYTES)], struct err *e)
{
    AUTO_BUF struct buf text = {0};
    uint8_t mac[HASH_BYTES];
    buf_format(&text, "%s\n%s\n%s\n%s\n%s", receiver, signed_text, request_method(request),
               request_target(request), token ? token : "");
    if (buf_check(&text, e) < 0 ||
        keyring_mac(service->keyring, "forward", text.bytes, text.length, mac, e) < 0)
        return err_code(e);
    hex_encode(out, mac, sizeof mac);
    return 0;
}

int forward_request(struct service *service, struct request *request, const struct forwarded *facts,
                    const struct destination *destination, struct err *e)
{
    char signed_text[HEADER_SIZE], mac[HEX_SIZE(HASH_BYTES)], header[HEADER_SIZE];
    const char *token =
        facts->sender == SENT_BY_TENANT ? request_header(request, "Authorization") : NULL;
    TEXT_FORMAT(signed_text, "%s%" PRId64 " %s", sender_words[facts->sender], clock_wall_ms(),
                facts->origin);
    if (compute_mac(service, request, destination->node, signed_text, token, mac, e) < 0)
        return err_code(e);
    TEXT_FORMAT(header, "%s %s", mac, signed_text);
    return relay(service, request, destination, header, token != NULL, e);
}

static const char *facts_of(const struct request *request)
{
    const char *header = request_header(request, FORWARDED_HEADER);
    return header && strcspn(header, " ") == MAC_DIGITS && header[MAC_DIGITS]
               ? header + MAC_DIGITS + 1
               : "";
}

int forward_accept(struct service *service, const struct request *request, struct forwarded *out,
                   struct err *e)
{
    const char *header = request_header(request, FORWARDED_HEADER),
               *signed_text = facts_of(request);
    char mac[HEX_SIZE(HASH_BYTES)];
    if (!header)
        return 0;
    if (compute_mac(service, request, service->node, signed_text,
                    request_header(request, "Authorization"), mac, e) < 0)
        return err_code(e);
    if (!*signed_text || CRYPTO_memcmp(mac, header, MAC_DIGITS) != 0)
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                          "no host of this installation made that " FORWARDED_HEADER
                          " header for this host and request");
    enum sender sender = text_after(signed_text, sender_words[SENT_BY_OPERATOR]) ? SENT_BY_OPERATOR
                         : text_after(signed_text, sender_words[SENT_BY_ADMIN])  ? SENT_BY_ADMIN
                                                                                 : SENT_BY_TENANT;
    const char *time =
        sender == SENT_BY_TENANT ? NULL : text_after(signed_text, sender_words[sender]);
    if (time && llabs(strtoll(time, NULL, 10) - clock_wall_ms()) > OPERATOR_HEADER_LIFETIME)
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                          "two hosts' clocks differ by over 15 minutes; set them, or use a token");
    *out = (struct forwarded){.sender = sender, .origin = strrchr(signed_text, ' ') + 1};
    return 1;
}
