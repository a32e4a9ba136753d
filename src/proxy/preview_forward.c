#include "proxy/preview_forward.h"

#include <openssl/crypto.h>
#include <string.h>

#include "base/hex.h"
#include "proxy/peer.h"
#include "service/service.h"

#define TUNNEL_HEADER "Firsthand-Visit"
#define TUNNEL_PROTOCOL "firsthand-visit"

static int make_mac(struct service *service, const char *receiver,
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
    char mac_text[HEX_SIZE(HASH_BYTES)];
    if (make_mac(service, destination->node, mac_text, e) < 0)
        return err_code(e);
    buf_format(&request,
               "GET " PORT_TUNNEL_PATH " HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\n"
               "Upgrade: " TUNNEL_PROTOCOL "\r\n" TUNNEL_HEADER ": %s\r\n\r\n",
               destination->node, mac_text);
    if (buf_check(&request, e) < 0 || peer_connect(service, destination, out, e) < 0)
        return err_code(e);
    const struct response_reader *response =
        peer_send(*out, request.bytes, request.length) == 0 ? peer_read_head(*out) : NULL;
    if (!response || response->head.status != 101)
        return err_set(e, -EHOSTUNREACH, "the host at %s refused a tunnel to a port",
                       destination->address);
    return 0;
}

int preview_placement(struct service *service, const struct port_target *target,
                      struct destination *out, struct err *e)
{
    if (target->wakes && db_is_shared(service->db))
        return placement_of_sandbox(service, target->project, target->sandbox_name,
                                    NEED_ITS_HOST_OR_ROOM, out, e);
    return placement_of_session(service, target->project, target->session, out, e);
}

int preview_forward(struct service *service, const struct port_target *target,
                    const struct buf *received, int socket, int stop_fd, struct err *e)
{
    AUTO(peer_close_drop) struct peer *peer = NULL;
    struct destination destination;
    if (preview_placement(service, target, &destination, e) < 0)
        return err_code(e);
    if (!*destination.node)
        return 0;
    if (buf_check(received, e) < 0 || open_tunnel(service, &destination, &peer, e) < 0)
        return err_code(e);
    peer_tunnel(peer, socket, received->bytes, received->length, stop_fd, TUNNEL_ENDS_WITH_PEER);
    return 1;
}

int preview_forward_accept(struct service *service, struct request *request,
                           struct upgrade_handler handler, struct err *e)
{
    const char *given = request_header(request, TUNNEL_HEADER);
    char mac_text[HEX_SIZE(HASH_BYTES)];
    if (make_mac(service, service->node, mac_text, e) < 0)
        return err_code(e);
    if (!given || strlen(given) != strlen(mac_text) ||
        CRYPTO_memcmp(given, mac_text, sizeof mac_text) != 0)
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                          "only this installation's hosts may call this");
    const char *const headers[] = {"Upgrade", TUNNEL_PROTOCOL, NULL};
    return reply_upgrade(request, headers, handler, e);
}
