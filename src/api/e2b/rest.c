/* E2B's REST API: which requests are its own, and who may make them. */
#include <string.h>

#include "api/authentication.h"
#include "api/e2b/e2b.h"
#include "api/e2b/replies.h"
#include "base/text.h"

static bool path_begins_with(const char *target, const char *prefix)
{
    const char *rest = text_after(target, prefix);
    return rest && (!*rest || *rest == '/' || *rest == '?');
}

/*
 * Vercel's API has /v2/sandboxes too. A gateway in front of it may add an X-API-Key of its own, so
 * beside a bearer token only a key in E2B's spelling decides.
 */
static bool takes(const struct request *request)
{
    static const char *const own[] = {"/sandboxes",         "/snapshots",    "/templates",
                                      "/v2/templates",      "/v3/templates", "/volumes",
                                      "/volumecontent",     "/secrets",      "/teams",
                                      "/default-templates", "/unstable"};
    const char *target = request_target(request), *key = request_header(request, "X-API-Key");
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (path_begins_with(target, own[i]))
            return true;
    }
    return key && path_begins_with(target, "/v2/sandboxes") &&
           (!request_header(request, "Authorization") || text_after(key, "e2b_"));
}

static int authenticate(struct request *request, enum access access, struct err *e)
{
    const char *key = request_header(request, "X-API-Key");
    if (authenticate_tenant(request, key ? key : request_bearer_token(request), e) >= 0)
        return access == ACCESS_WRITE ? authorise_write(request, e) : 0;
    if (e->reason == REFUSED_UNAUTHORIZED && !key && !request_bearer_token(request))
        return err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED, "send a project's token as X-API-Key");
    /* E2B's clients take only a 401 for a bad key. One whose claims were read is a good key. */
    if (e->reason == REFUSED_FORBIDDEN && !*request_claims(request)->id)
        e->code = -EPERM;
    return err_code(e);
}

/* To E2B's clients a 404 means that an object is missing, so a missing route must not give one. */
static int refuse_route(struct request *request, struct err *e)
{
    const char *target = request_target(request);
    char path[160];
    return err_unsupported(e, "Firsthand does not support %.16s %s of E2B's API",
                           request_method(request),
                           text_escape(path, sizeof path, target, strcspn(target, "?")));
}

static const struct route other_routes = {"*", "/{unsupported}", refuse_route, ACCESS_READ,
                                          .runs_on = any_host};

static const struct route *const tables[] = {
    e2b_create_routes, e2b_sandbox_routes, e2b_list_routes,     e2b_metrics_routes,
    e2b_secret_routes, e2b_volume_routes,  e2b_template_routes, e2b_tag_routes,
    e2b_build_routes,  e2b_upload_routes,  e2b_snapshot_routes, NULL};

const struct api e2b_api = {.tables = tables,
                            .accesses = TENANT_ROUTES,
                            .authenticate = authenticate,
                            .describe_error = e2b_describe_error,
                            .reply_error = e2b_reply_error,
                            .takes = takes,
                            .fallback = &other_routes};
