#include "api/authentication.h"

#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "api/call.h"
#include "api/scopes.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/projects.h"
#include "project/tokens.h"

const char *request_bearer_token(const struct request *request)
{
    const char *header = request_header(request, "Authorization");
    size_t prefix = strlen("Bearer ");
    return header && strncasecmp(header, "Bearer ", prefix) == 0 ? header + prefix : NULL;
}

static int refuse_anonymous(struct err *e)
{
    return err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED,
                      "send a token, as `Authorization: Bearer TOKEN`");
}

int authenticate_operator(struct request *request, const char *token, struct err *e)
{
    const struct api_listener *listener = listener_of(request);
    struct api_call *call = call_of(request);
    bool is_admin = listener->audience == AUDIENCE_ADMIN || call->is_peers_admin;
    TEXT_COPY(call->actor, is_admin ? ACTOR_ADMIN : ACTOR_OPERATOR);
    /* A tenants' listener has these routes only for a request that another host has admitted. */
    if (listener->audience == AUDIENCE_OPERATOR ||
        (listener->audience == AUDIENCE_TENANTS && (call->is_operators || call->is_peers_admin)))
        return 0;
    if (!token)
        return refuse_anonymous(e);
    size_t length = strlen(listener->admin_token);
    if (strlen(token) != length || CRYPTO_memcmp(token, listener->admin_token, length) != 0)
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN, "that is not the admin token");
    return 0;
}

int authenticate_tenant(struct request *request, const char *token, struct err *e)
{
    struct service *service = request_service(request);
    struct api_call *call = call_of(request);
    struct token_claims claims = {.id = ACTOR_OPERATOR};
    if (!token && !call->is_operators)
        return refuse_anonymous(e);
    if ((token ? token_authenticate(service, token, &claims, &call->project, e)
               : project_find(service, DEFAULT_PROJECT, &call->project, e)) < 0)
        return err_code(e);
    TEXT_COPY(call->actor, claims.id);
    call->is_read_only = claims.read_only;
    call->scope = claims.scope;
    if (tenant_begin_request(service, &call->project, &call->tenant, e) < 0)
        return err_code(e);
    return authorise_scope(request, e);
}

int authorise_write(const struct request *request, struct err *e)
{
    return call_of(request)->is_read_only
               ? err_refuse(e, -EACCES, REFUSED_FORBIDDEN, "the token is read-only")
               : 0;
}

int authenticate_holder(struct request *request, const char *project, struct err *e)
{
    struct service *service = request_service(request);
    struct api_call *call = call_of(request);
    if (project_find(service, project, &call->project, e) < 0)
        return err_code(e);
    TEXT_COPY(call->actor, ACTOR_HOLDER);
    return tenant_begin_request(service, &call->project, &call->tenant, e);
}
