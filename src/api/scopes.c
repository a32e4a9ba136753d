#include "api/scopes.h"

#include "api/call.h"
#include "sandbox/scoped.h"

int sandbox_in_scope(const struct request *request, struct err *e)
{
    AUTO(sandbox_row_clear) struct sandbox_row row = {0};
    return scope_find_sandbox(request_service(request), request_project(request),
                              request_scope(request), request_param(request, "name"), &row, e);
}

int session_in_scope(const struct request *request, struct err *e)
{
    return scope_check_session(request_service(request), request_project(request),
                               request_scope(request), request_param(request, "session"), e);
}

int request_check_snapshot(const struct request *request, const char *id, struct err *e)
{
    return scope_check_snapshot(request_service(request), request_project(request),
                                request_scope(request), id, e);
}

int snapshot_in_scope(const struct request *request, struct err *e)
{
    return request_check_snapshot(request, request_param(request, "snapshot"), e);
}

int handler_keeps_scope(const struct request *request, struct err *e)
{
    return 0;
}

int authorise_scope(const struct request *request, struct err *e)
{
    const struct route *route = call_of(request)->match.route;
    const struct scope *scope = request_scope(request);
    if (!scope_is_limited(scope))
        return 0;
    if (!route->scoped)
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                          "this token is limited to %s, and %s %s needs one for the whole project",
                          *scope->sandbox_id ? "one sandbox" : "a tag", route->method,
                          route->pattern);
    return route->scoped(request, e);
}
