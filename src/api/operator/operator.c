#include "api/operator/operator.h"

#include "api/authentication.h"
#include "api/errors.h"

static int authenticate(struct request *request, enum access access, struct err *e)
{
    return authenticate_operator(request, request_bearer_token(request), e);
}

static const struct route *const tables[] = {operator_project_routes, operator_sandbox_routes,
                                             operator_image_routes,   operator_installation_routes,
                                             operator_gc_routes,      operator_usage_routes,
                                             operator_metrics_routes, NULL};

const struct api operator_api = {tables, OPERATOR_ROUTES, authenticate,
                                 NULL,   describe_error,  .reply_error = reply_json_error};
