#include "api/authentication.h"

#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "api/call.h"
#include "api/console_origin.h"
#include "api/scopes.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/projects.h"
#include "project/sign_ins.h"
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

/* A console's token works only from the console's own page, and leads to no other token. */
static int authorise_console(struct request *request, struct err *e)
{
    if (console_check_origin(request, e) < 0)
        return err_code(e);
    return call_of(request)->match.route->grants_access
               ? err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                            "the console can make no tokens or links; use the command line")
               : 0;
}

static int authenticate_admins_console(struct request *request, const char *token, struct err *e)
{
    struct api_call *call = call_of(request);
    if (sign_in_check(request_service(request), token, TOKEN_CONSOLE, request_admin_token(request),
                      &call->claims, NULL, e) < 0 ||
        authorise_console(request, e) < 0)
        return err_code(e);
    return text_equal(call->match.route->method, "GET") ? 0 : authorise_write(request, e);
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
    if (strlen(token) == length && CRYPTO_memcmp(token, listener->admin_token, length) == 0)
        return 0;
    return token_has_shape(token, TOKEN_CONSOLE)
               ? authenticate_admins_console(request, token, e)
               : err_refuse(e, -EACCES, REFUSED_FORBIDDEN, "that is not the admin token");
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
    call->claims = claims;
    if (tenant_begin_request(service, &call->project, &call->tenant, e) < 0 ||
        (*claims.sign_in && authorise_console(request, e) < 0))
        return err_code(e);
    return authorise_scope(request, e);
}

int request_reauthenticate(const struct request *request, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    struct token_claims claims = {0};
    const char *token = request_bearer_token(request);
    if (!token)
        return call_of(request)->is_operators ? 0 : refuse_anonymous(e);
    return token_authenticate(request_service(request), token, &claims, &project, e);
}

int authorise_write(const struct request *request, struct err *e)
{
    return call_of(request)->claims.read_only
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
