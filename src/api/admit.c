/* Who is calling, and whether they may. */
#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "api/exchange.h"
#include "api/forward.h"
#include "api/relay.h"
#include "base/fields.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/projects.h"
#include "project/tokens.h"

#define MAY(access) (1u << (access))
#define TENANT_ROUTES (MAY(ACCESS_PUBLIC) | MAY(ACCESS_READ) | MAY(ACCESS_WRITE))

static const unsigned routes_of[] = {
    [AUDIENCE_TENANTS] = TENANT_ROUTES,
    [AUDIENCE_OPERATOR] =
        TENANT_ROUTES | MAY(ACCESS_OPERATOR) | MAY(ACCESS_ADMIN) | MAY(ACCESS_MONITOR),
    [AUDIENCE_ADMIN] = MAY(ACCESS_PUBLIC) | MAY(ACCESS_ADMIN) | MAY(ACCESS_MONITOR),
    [AUDIENCE_MONITOR] = MAY(ACCESS_PUBLIC) | MAY(ACCESS_MONITOR),
};

struct framing {
    unsigned headers;
    bool strange;
};

static void note_framing(void *context, const char *name, const char *value)
{
    struct framing *framing = context;
    bool is_encoding = strcasecmp(name, "Transfer-Encoding") == 0;
    framing->headers += is_encoding || strcasecmp(name, "Content-Length") == 0;
    framing->strange |= (is_encoding && strcasecmp(value, "chunked") != 0) || strpbrk(name, " \t");
}

/* libmicrohttpd would pick one of two lengths, and a proxy in front might pick the other. */
bool request_is_ambiguous(const struct request *request)
{
    struct framing framing = {0};
    request_each_header(request, note_framing, &framing);
    return framing.headers > 1 || framing.strange;
}

static const char *bearer_token(const struct request *request)
{
    const char *header = request_header(request, "Authorization");
    size_t prefix = strlen("Bearer ");
    return header && strncasecmp(header, "Bearer ", prefix) == 0 ? header + prefix : NULL;
}

static int refuse_anonymous(struct err *e)
{
    return err_refuse(e, -EPERM, "unauthorized", "send a token, as `Authorization: Bearer TOKEN`");
}

static int admit_manager(struct request *request, struct err *e)
{
    const struct server_options *options = &request->server->options;
    TEXT_COPY(request->actor, options->audience == AUDIENCE_ADMIN ? ACTOR_ADMIN : ACTOR_OPERATOR);
    if (options->audience == AUDIENCE_OPERATOR)
        return 0;
    const char *token = bearer_token(request);
    if (!token)
        return refuse_anonymous(e);
    size_t length = strlen(options->admin_token);
    if (strlen(token) != length || CRYPTO_memcmp(token, options->admin_token, length) != 0)
        return err_refuse(e, -EACCES, "forbidden", "that is not the admin token");
    return 0;
}

static int admit_tenant(struct request *request, struct err *e)
{
    struct service *service = request->server->service;
    const char *token = bearer_token(request);
    struct token_claims claims = {.id = ACTOR_OPERATOR};
    if (!token && request->server->options.audience != AUDIENCE_OPERATOR &&
        !forward_speaks_for_operator(request))
        return refuse_anonymous(e);
    if ((token ? token_authenticate(service, token, &claims, &request->project, e)
               : project_find(service, DEFAULT_PROJECT, &request->project, e)) < 0)
        return err_code(e);
    TEXT_COPY(request->actor, claims.id);
    if (tenant_begin_request(service, &request->project, &request->tenant, e) < 0)
        return err_code(e);
    request->admitted = true;
    /* The one read that changes something. */
    bool resumes = text_equal(request_query(request, "resume"), "true");
    if (resumes && text_equal(request->method, "HEAD"))
        return err_bad_request(e, "HEAD changes nothing, so it does not take `resume`");
    if (claims.read_only && (request->match.route->access == ACCESS_WRITE || resumes))
        return err_refuse(e, -EACCES, "forbidden", "the token is read-only");
    return 0;
}

static void note_origin(struct request *request)
{
    const struct server_options *options = &request->server->options;
    const char *host = request_header(request, "Host");
    const char *allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]";
    bool usable = options->audience == AUDIENCE_TENANTS && host && *host &&
                  host[strspn(host, allowed)] == '\0';
    bool secure =
        options->tls_key || text_equal(request_header(request, "X-Forwarded-Proto"), "https");
    if (!usable || !TEXT_FORMAT(request->origin, "%s://%s", secure ? "https" : "http", host))
        TEXT_COPY(request->origin, options->origin);
}

int request_admit(struct request *request, struct err *e)
{
    note_origin(request);
    if (forward_admit(request, e) < 0 ||
        router_match(request->method, request->target, routes_of[request->server->options.audience],
                     &request->match, e) < 0)
        return err_code(e);
    enum access access = request->match.route->access;
    if (access == ACCESS_PUBLIC || request->server->options.audience == AUDIENCE_MONITOR)
        return 0;
    if (MAY(access) & TENANT_ROUTES)
        return admit_tenant(request, e);
    request->admitted = admit_manager(request, e) == 0;
    return request->admitted ? 0 : err_code(e);
}

int request_check_scope(const struct request *request, struct err *e)
{
    const struct project_row *project = &request->project;
    if (!request->tenant)
        return 0;
    const char *named[] = {request_query(request, "projectId"), request_query(request, "project"),
                           json_text(request->body, "projectId")};
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (named[i] && !text_equal(named[i], project->id) && !text_equal(named[i], project->name))
            return err_refuse(e, -EACCES, "forbidden", "the token is for project %s (%s) alone",
                              project->name, project->id);
    }
    const char *team = request_query(request, "teamId");
    if (team && !text_equal(team, project->team_id))
        return err_refuse(e, -EACCES, "forbidden", "the token's `teamId` is %s", project->team_id);
    return 0;
}
