#include "http/origin.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/text.h"

static uint16_t default_port(bool is_secure)
{
    return is_secure ? 443 : 80;
}

/* An IPv4 address comes back in its IPv6 form, as a socket of both families shows it. */
static bool read_address(const char *name, struct in6_addr *out)
{
    char text[ORIGIN_NAME_SIZE + sizeof "::ffff:"];
    if (*name == '[')
        TEXT_FORMAT(text, "%.*s", (int)strcspn(name + 1, "]"), name + 1);
    else
        TEXT_FORMAT(text, "::ffff:%s", name);
    return (*name == '[' || strchr(name, '.')) && inet_pton(AF_INET6, text, out) == 1;
}

static size_t measure_name(const char *host)
{
    if (*host != '[')
        return strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    size_t length = 1 + strspn(host + 1, "0123456789abcdefABCDEF:.");
    return length > 1 && host[length] == ']' ? length + 1 : 0;
}

bool origin_parse_host(const char *host, bool is_secure, struct web_origin *out)
{
    size_t length = measure_name(host);
    uint64_t port = default_port(is_secure);
    if (length == 0 || length >= sizeof out->name ||
        (host[length] && (host[length] != ':' || !text_to_u64(host + length + 1, &port))) ||
        port == 0 || port > UINT16_MAX)
        return false;
    *out = (struct web_origin){.is_secure = is_secure, .port = (uint16_t)port};
    for (size_t i = 0; i < length; i++)
        out->name[i] = (char)tolower((unsigned char)host[i]);
    return true;
}

bool origin_parse(const char *url, struct web_origin *out)
{
    char host[ORIGIN_TEXT_SIZE];
    const char *secure = text_after(url, "https://");
    const char *rest = secure ? secure : text_after(url, "http://");
    if (!rest || !TEXT_COPY(host, rest))
        return false;
    if (text_ends_with(host, "/"))
        host[strlen(host) - 1] = '\0';
    return origin_parse_host(host, secure != NULL, out);
}

const char *origin_format(char out[static ORIGIN_TEXT_SIZE], const struct web_origin *origin)
{
    char port[sizeof ":65535"] = "";
    if (origin->port != default_port(origin->is_secure))
        TEXT_FORMAT(port, ":%u", origin->port);
    text_format(out, ORIGIN_TEXT_SIZE, "%s://%s%s", origin->is_secure ? "https" : "http",
                origin->name, port);
    return out;
}

bool origin_equal(const struct web_origin *a, const struct web_origin *b)
{
    return a->is_secure == b->is_secure && a->port == b->port && text_equal(a->name, b->name);
}

bool origin_is_loopback(const struct web_origin *origin)
{
    struct in6_addr address;
    if (!read_address(origin->name, &address))
        return text_equal(origin->name, "localhost");
    return IN6_IS_ADDR_LOOPBACK(&address) ||
           (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
}

bool origin_names_socket(const struct web_origin *origin, int socket)
{
    struct in6_addr named;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } local = {0};
    if (!read_address(origin->name, &named) ||
        getsockname(socket, &local.any, &(socklen_t){sizeof local}) < 0)
        return false;
    if (local.any.sa_family == AF_INET6)
        return IN6_ARE_ADDR_EQUAL(&named, &local.v6.sin6_addr);
    return local.any.sa_family == AF_INET && IN6_IS_ADDR_V4MAPPED(&named) &&
           named.s6_addr32[3] == local.v4.sin_addr.s_addr;
}
