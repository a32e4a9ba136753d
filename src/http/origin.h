/* origin.h: a web origin, as a browser sees one: a scheme, a host's name and a port. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ORIGIN_NAME_SIZE 201
#define ORIGIN_TEXT_SIZE (sizeof "https://:65535" + ORIGIN_NAME_SIZE)

struct web_origin {
    bool is_secure;
    char name[ORIGIN_NAME_SIZE]; /* in lower case; an IPv6 address has its brackets */
    uint16_t port;
};

/* Reads NAME or NAME:PORT, as in a Host header. Without a port, the scheme's own counts. */
bool origin_parse_host(const char *host, bool is_secure, struct web_origin *out);
/* Reads http:// or https:// and such a host, which at most a slash may follow. */
bool origin_parse(const char *url, struct web_origin *out);
/* Spells it as a browser does in an Origin header. Returns `out`. */
const char *origin_format(char out[static ORIGIN_TEXT_SIZE], const struct web_origin *origin);

bool origin_equal(const struct web_origin *a, const struct web_origin *b);
/* Whether the name is `localhost` itself, or a loopback address. */
bool origin_is_loopback(const struct web_origin *origin);
/* Whether the name is the address at which this connected socket was reached. */
bool origin_names_socket(const struct web_origin *origin, int socket);
