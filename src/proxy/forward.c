#include "proxy/forward.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#include "base/clock.h"
#include "base/hex.h"
#include "base/text.h"
#include "proxy/forward_relay.h"
#include "service/service.h"

/* The header is "<MAC> <caller> <time> <origin>"; the MAC covers the rest. */
#define AS_OPERATOR "operator "
#define AS_TENANT "tenant "
#define MAC_DIGITS (2 * HASH_BYTES)
#define HEADER_SIZE (MAC_DIGITS + 40 + ADDRESS_SIZE)

/* Only an operator's header stands in for a token, so only that one needs to expire. */
#define OPERATOR_HEADER_LIFETIME (15 * MINUTE_MS)

static int compute_mac(struct service *service, const struct request *request, const char *receiver,
                       const char *said, char out[static HEX_SIZE(HASH_BYTES)], struct err *e)
{
    AUTO_BUF struct buf text = {0};
    uint8_t mac[HASH_BYTES];
    const char *token = request_header(request, "Authorization");
    buf_format(&text, "%s\n%s\n%s\n%s\n%s", receiver, said, request_method(request),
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
    char said[HEADER_SIZE], mac[HEX_SIZE(HASH_BYTES)], header[HEADER_SIZE];
    TEXT_FORMAT(said, "%s%" PRId64 " %s", facts->by_operator ? AS_OPERATOR : AS_TENANT,
                clock_wall_ms(), facts->origin);
    if (compute_mac(service, request, destination->node, said, mac, e) < 0)
        return err_code(e);
    TEXT_FORMAT(header, "%s %s", mac, said);
    return forward_relay(service, request, destination, header, e);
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
    const char *header = request_header(request, FORWARDED_HEADER), *said = facts_of(request);
    char mac[HEX_SIZE(HASH_BYTES)];
    if (!header)
        return 0;
    if (compute_mac(service, request, service->node, said, mac, e) < 0)
        return err_code(e);
    if (!*said || CRYPTO_memcmp(mac, header, MAC_DIGITS) != 0)
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                          "no host of this installation made that " FORWARDED_HEADER
                          " header for this host and request");
    const char *time = text_after(said, AS_OPERATOR);
    if (time && llabs(strtoll(time, NULL, 10) - clock_wall_ms()) > OPERATOR_HEADER_LIFETIME)
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                          "two hosts' clocks differ by over 15 minutes; set them, or use a token");
    *out = (struct forwarded){.by_operator = time != NULL, .origin = strrchr(said, ' ') + 1};
    return 1;
}
