#include "api/native/native.h"

#include "api/errors.h"
#include "api/vercel/vercel.h"

static const struct route *const tables[] = {
    native_host_routes,  native_project_routes, native_event_routes,
    native_run_routes,   native_usage_routes,   native_image_routes,
    native_build_routes, native_secret_routes,  NULL};

const struct api native_api = {tables,
                               TENANT_ROUTES,
                               vercel_authenticate,
                               vercel_check_scope,
                               vercel_describe_error,
                               .reply_error = reply_json_error};
