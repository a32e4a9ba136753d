#include "api/call.h"
#include "base/text.h"

struct service *request_service(const struct request *request)
{
    return listener_of(request)->service;
}

const char *request_project(const struct request *request)
{
    return call_of(request)->project.id;
}

const struct project_row *request_project_row(const struct request *request)
{
    return &call_of(request)->project;
}

const struct scope *request_scope(const struct request *request)
{
    return &call_of(request)->claims.scope;
}

const char *request_actor(const struct request *request)
{
    return call_of(request)->actor;
}

const struct token_claims *request_claims(const struct request *request)
{
    return &call_of(request)->claims;
}

bool request_is_on_admin_listener(const struct request *request)
{
    return listener_of(request)->audience == AUDIENCE_ADMIN;
}

const char *request_admin_token(const struct request *request)
{
    return listener_of(request)->admin_token;
}

const char *request_origin(const struct request *request)
{
    return call_of(request)->origin;
}

const struct api *const *request_apis(const struct request *request)
{
    return listener_of(request)->apis;
}

const char *request_param(const struct request *request, const char *name)
{
    const struct route_match *match = &call_of(request)->match;
    return url_path_param(&match->path, match->route->pattern, name);
}

void request_set_object(struct request *request, const char *object)
{
    TEXT_COPY(call_of(request)->object, object);
}

void request_keep(struct request *request, void *found, void (*release)(void *found))
{
    call_of(request)->kept = found;
    call_of(request)->release_kept = release;
}

void *request_kept(const struct request *request)
{
    return call_of(request)->kept;
}
