#include "proxy/preview_forward.h"

#include <openssl/crypto.h>
#include <string.h>

#include "base/hex.h"
#include "proxy/peer.h"
#include "proxy/preview_connection.h"
#include "service/service.h"

#define VISIT_PATH "/v1/hosts/visit"
#define VISIT_HEADER "Firsthand-Visit"
#define VISIT_PROTOCOL "firsthand-visit"

static int make_pass(struct service *service, const char *receiver,
                     char out[static HEX_SIZE(HASH_BYTES)], struct err *e)
{
    uint8_t mac[HASH_BYTES];
    if (keyring_mac(service->keyring, "visit", receiver, strlen(receiver), mac, e) < 0)
        return err_code(e);
    hex_encode(out, mac, sizeof mac);
    return 0;
}

static int open_tunnel(struct service *service, const struct destination *destination,
                       struct peer **out, struct err *e)
{
    AUTO_BUF struct buf request = {0};
    char pass[HEX_SIZE(HASH_BYTES)];
    if (make_pass(service, destination->node, pass, e) < 0)
        return err_code(e);
    buf_format(&request,
               "GET " VISIT_PATH " HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\n"
               "Upgrade: " VISIT_PROTOCOL "\r\n" VISIT_HEADER ": %s\r\n\r\n",
               destination->node, pass);
    if (buf_check(&request, e) < 0 || peer_connect(service, destination, out, e) < 0)
        return err_code(e);
    const struct peer_head *head =
        peer_send(*out, request.bytes, request.length) == 0 ? peer_read_head(*out) : NULL;
    if (!head || head->status != 101)
        return err_set(e, -EHOSTUNREACH, "the host at %s did not take a visit",
                       destination->address);
    return 0;
}

int preview_forward(struct service *service, const struct route_target *target,
                    const struct buf *received, int socket, int stop_fd, struct err *e)
{
    AUTO(peer_close_drop) struct peer *peer = NULL;
    struct destination destination;
    if (placement_of_session(service, target->project, target->session, &destination, e) < 0)
        return err_code(e);
    if (!*destination.node)
        return 0;
    if (buf_check(received, e) < 0 || open_tunnel(service, &destination, &peer, e) < 0)
        return err_code(e);
    if (peer_send(peer, received->bytes, received->length) == 0)
        peer_tunnel(peer, socket, stop_fd, TUNNEL_ENDS_WITH_PEER);
    return 1;
}

/* The other host sends nothing until it has the 101, so there are no early bytes. */
static void serve_visit(void *service, int socket, const void *early, size_t early_length)
{
    preview_visit(service, NULL, socket, -1);
}

static void keep_service(void *service)
{
}

static int accept_visit(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    const char *given = request_header(request, VISIT_HEADER);
    char pass[HEX_SIZE(HASH_BYTES)];
    if (make_pass(service, service->node, pass, e) < 0)
        return err_code(e);
    if (!given || strlen(given) != strlen(pass) || CRYPTO_memcmp(given, pass, sizeof pass) != 0)
        return err_refuse(e, -EACCES, "forbidden", "only this installation's hosts may call this");
    const char *const headers[] = {"Upgrade", VISIT_PROTOCOL, NULL};
    return reply_upgrade(request, headers,
                         (struct upgrade_handler){service, serve_visit, keep_service}, e);
}

static const struct route visit_routes[] = {
    {"GET", VISIT_PATH, accept_visit, .access = ACCESS_PUBLIC},
    {0},
};
REGISTER_ROUTES(visit_routes);
