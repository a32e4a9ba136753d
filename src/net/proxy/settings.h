/*
 * settings.h: the policy, rules and secrets that the proxy acts on, and what they decide.
 *
 * Threads: settings never change. A holder keeps its own when others replace them.
 */
#pragma once

#include "net/certificates.h"
#include "net/domain.h"
#include "net/request_match.h"
#include "net/rules.h"

struct proxy_settings {
    _Atomic unsigned holders;
    json_t *given; /* as proxy_protocol.h says */
    struct rules access;
    struct regex_set *regexes;
    struct certified_key issuer;
};

int proxy_settings_replace(const struct buf *text, struct err *e);
struct proxy_settings *proxy_settings_hold(void);
void proxy_settings_release(struct proxy_settings *settings);
DEFINE_DROP(struct proxy_settings *, proxy_settings_release)
#define AUTO_SETTINGS AUTO(proxy_settings_release_drop)

/* How a guest has begun a connection. All of it is the guest's choice. */
struct opening {
    uint32_t address;
    uint16_t port;
    char name[DOMAIN_SIZE]; /* TLS's server name, or empty */
    bool is_postgres;       /* TLS began after PostgreSQL's request for it */
};

enum verdict {
    VERDICT_REFUSE,
    VERDICT_PASS,         /* its bytes go unread to the address, which the firewall has allowed */
    VERDICT_PASS_BY_NAME, /* its bytes go unread to the name */
    VERDICT_INTERCEPT,    /* the proxy ends its TLS, and sends each request to the name */
};

enum verdict proxy_settings_judge(const struct proxy_settings *settings,
                                  const struct opening *opening);

/* Returns the first rule that takes the request, among those of the name's closest domain. */
const json_t *proxy_settings_find_rule(const struct proxy_settings *settings, const char *name,
                                       const struct request_facts *request);
