/*
 * policy_secrets.h: the secret parts of a network policy, on their way into the records and from
 * there to a sandbox's proxy.
 */
#pragma once

#include "service/service.h"

/* A token lasts this long, so a proxy that has one needs new settings well before. */
#define FORWARD_TOKEN_LIFETIME (10 * MINUTE_MS)

/*
 * Makes a request's policy fit to be stored: seals its open rules, and refuses a secret that the
 * project lacks or that the policy lets go nowhere.
 */
int policy_seal(struct service *service, const char *project, struct network_policy *policy,
                struct err *e);

/* Whether a change to one of the project's secrets may change what its proxy is given. */
bool policy_uses_secrets(const struct network_policy *policy);

struct proxy_grant {
    json_t *settings;       /* as net/proxy_protocol.h says; NULL if the policy needs no proxy */
    json_t *authority;      /* the certificate that the guest has to trust, as PEM */
    int64_t secret_changes; /* the project's count of them, from before the secrets were read */
    bool has_tokens;
};

void proxy_grant_clear(struct proxy_grant *grant);

struct grantee {
    const char *project, *session, *sandbox_name;
};

/* Opens what a stored policy gives one session's proxy, and nothing else of the project's. */
int policy_grant(struct service *service, const struct grantee *grantee,
                 const struct network_policy *policy, struct proxy_grant *out, struct err *e);
