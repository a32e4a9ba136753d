#include "net/config.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>

#include "base/text.h"

/* These are IANA's special-purpose ranges, and one that a cloud treats as such. */
static const struct {
    uint32_t address;
    unsigned bits;
    bool can_open;
} special[] = {
    {IPV4(0, 0, 0, 0), 8, false},       /* this host */
    {IPV4(10, 0, 0, 0), 8, true},       /* private */
    {IPV4(100, 64, 0, 0), 10, true},    /* carrier-grade NAT */
    {IPV4(127, 0, 0, 0), 8, false},     /* loopback */
    {IPV4(168, 63, 129, 16), 32, true}, /* Azure's services for the host */
    {IPV4(169, 254, 0, 0), 16, true},   /* link-local, with most clouds' metadata */
    {IPV4(172, 16, 0, 0), 12, true},    /* private */
    {IPV4(192, 0, 0, 0), 24, false},    /* protocol assignments; see address_plan.h */
    {IPV4(192, 0, 2, 0), 24, true},     /* documentation */
    {IPV4(192, 88, 99, 0), 24, true},   /* 6to4 relays */
    {IPV4(192, 168, 0, 0), 16, true},   /* private */
    {IPV4(198, 18, 0, 0), 15, true},    /* benchmarks */
    {IPV4(198, 51, 100, 0), 24, true},  /* documentation */
    {IPV4(203, 0, 113, 0), 24, true},   /* documentation */
    {IPV4(224, 0, 0, 0), 4, false},     /* multicast */
    {IPV4(240, 0, 0, 0), 4, true},      /* reserved */
    {UINT32_MAX, 32, false},            /* broadcast */
};

static bool lies_within(struct range inner, struct range outer)
{
    return inner.first >= outer.first && inner.last <= outer.last;
}

static int append(struct range *list, uint32_t *count, struct range range, struct err *e)
{
    if (*count == NETWORK_MAX_RANGES)
        return err_set(e, -E2BIG, "at most %d ranges can be opened, and as many closed",
                       NETWORK_MAX_RANGES);
    list[(*count)++] = range;
    return 0;
}

static int add_opened(struct network_config *config, const char *text, struct err *e)
{
    struct range range;
    if (cidr_parse(text, &range) != CIDR_IPV4)
        return err_set(e, -EINVAL, "cannot open %s: expected an IPv4 range such as 10.1.0.0/16",
                       text);
    for (size_t i = 0; i < COUNT_OF(special); i++) {
        if (!special[i].can_open &&
            lies_within(range, cidr_range(special[i].address, special[i].bits)))
            return err_set(e, -EINVAL, "cannot open %s: such addresses never leave a sandbox",
                           text);
    }
    return append(config->opened, &config->opened_count, range, e);
}

DEFINE_DROP(struct addrinfo *, freeaddrinfo)

static int add_closed(struct network_config *config, const char *text, struct err *e)
{
    struct range range;
    enum cidr_kind kind = cidr_parse(text, &range);
    if (kind != CIDR_MALFORMED)
        return kind == CIDR_IPV4 ? append(config->closed, &config->closed_count, range, e) : 0;
    AUTO(freeaddrinfo_drop) struct addrinfo *found = NULL;
    int failure = getaddrinfo(text, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return err_set(e, -EINVAL, "cannot close %s to sandboxes: %s", text, gai_strerror(failure));
    for (const struct addrinfo *one = found; one; one = one->ai_next) {
        if (one->ai_family != AF_INET)
            continue;
        range = cidr_range(ntohl(((struct sockaddr_in *)one->ai_addr)->sin_addr.s_addr), 32);
        if (append(config->closed, &config->closed_count, range, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int parse_resolver(const char *text, struct sockaddr_in *out, struct err *e)
{
    char address[INET_ADDRSTRLEN];
    uint64_t port = 53;
    const char *colon = strchrnul(text, ':');
    if (!TEXT_FORMAT(address, "%.*s", (int)(colon - text), text) ||
        inet_pton(AF_INET, address, &out->sin_addr) != 1 ||
        (*colon && !text_to_u64(colon + 1, &port)) || port == 0 || port > UINT16_MAX)
        return err_set(e, -EINVAL, "the resolver must be an IPv4 ADDRESS[:PORT], not %s", text);
    out->sin_family = AF_INET;
    out->sin_port = htons((uint16_t)port);
    return 0;
}

int network_config_parse(const char *const *opened, const char *const *closed, const char *resolver,
                         struct network_config *out, struct err *e)
{
    *out = (struct network_config){0};
    for (; opened && *opened; opened++) {
        if (add_opened(out, *opened, e) < 0)
            return err_code(e);
    }
    for (; closed && *closed; closed++) {
        if (add_closed(out, *closed, e) < 0)
            return err_code(e);
    }
    return resolver ? parse_resolver(resolver, &out->resolver, e) : 0;
}

static void close_unless_opened(const struct network_config *config, struct range range,
                                struct range_set *out)
{
    AUTO_RANGES struct range_set rest = {0};
    range_set_add(&rest, range);
    for (size_t i = 0; i < config->opened_count; i++) {
        if (lies_within(config->opened[i], range))
            range_set_remove(&rest, config->opened[i]);
    }
    range_set_add_all(out, &rest);
}

void network_config_closed(const struct network_config *config, const struct range *host,
                           size_t host_count, struct range_set *out)
{
    for (size_t i = 0; i < COUNT_OF(special); i++) {
        struct range range = cidr_range(special[i].address, special[i].bits);
        if (special[i].can_open)
            close_unless_opened(config, range, out);
        else
            range_set_add(out, range);
    }
    for (size_t i = 0; i < config->closed_count; i++)
        close_unless_opened(config, config->closed[i], out);
    for (size_t i = 0; i < host_count; i++)
        close_unless_opened(config, host[i], out);
}
