/* envd: which requests are its own, who may make them, and how their errors are worded. */
#include <string.h>

#include "api/authentication.h"
#include "api/e2b/address.h"
#include "api/e2b/e2b.h"
#include "api/e2b/identity.h"
#include "api/e2b/replies.h"
#include "api/e2b/rpc.h"
#include "api/e2b/signed_url.h"
#include "base/text.h"

static bool is_for_files(const struct request *request)
{
    const char *rest = text_after(request_target(request), "/files");
    return rest && (!*rest || *rest == '?');
}

static bool is_rpc(const struct request *request)
{
    const char *target = request_target(request);
    return text_after(target, "/process.") || text_after(target, "/filesystem.");
}

/* A client that has one address for all sandboxes names none in a signed URL. */
static bool takes(const struct request *request)
{
    struct e2b_address address;
    return e2b_address_of(request, &address) ? address.port == ENVD_PORT : is_for_files(request);
}

static int check_token(const struct request *request, const struct sandbox_row *sandbox,
                       struct err *e)
{
    char subject[E2B_SUBJECT_SIZE];
    int matches = e2b_token_matches(request_service(request), TOKEN_FOR_ENVD,
                                    e2b_subject(sandbox->id, sandbox->created_at, subject),
                                    request_header(request, "X-Access-Token"), e);
    if (matches == 0)
        return err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED,
                          "send the sandbox's token as X-Access-Token");
    return matches < 0 ? matches : 0;
}

static int authenticate(struct request *request, enum access access, struct err *e)
{
    struct e2b_address address;
    struct e2b_target *target;
    bool is_signed = is_for_files(request) && !request_header(request, "X-Access-Token");
    if ((!e2b_address_of(request, &address) &&
         signed_url_search(request, address.sandbox_id, e) < 0) ||
        e2b_target_find(request, &address, &target, e) < 0)
        return err_code(e);
    if ((is_signed ? signed_url_check : check_token)(request, &target->sandbox, e) < 0)
        return err_code(e);
    return authenticate_holder(request, target->sandbox.project_id, e);
}

static void describe_error(const struct err *failure, struct api_error *out)
{
    rpc_describe_error(failure, out);
    if (failure->reason == REFUSED_DISK_FULL)
        out->status = 507;
    else if (failure->reason == REFUSED_PAYLOAD_TOO_LARGE)
        out->status = 413;
}

static void reply_error(struct request *request, const struct api_error *error)
{
    struct err ignored;
    if (error->status == 502)
        e2b_reply_bad_gateway(request, "The sandbox was not found");
    else if (is_rpc(request))
        rpc_reply_error(request, error);
    else
        reply_json_status(request, error->status,
                          json_pack("{si so}", "code", (int)error->status, "message",
                                    json_string_lossy(error->message, strlen(error->message))),
                          &ignored);
}

/* The records answer this, and it wakes nothing. */
static int get_health(struct request *request, struct err *e)
{
    struct e2b_address address;
    struct e2b_target *target;
    e2b_address_of(request, &address);
    if (e2b_target_find(request, &address, &target, e) < 0)
        return err_code(e);
    return target->sandbox.status == STATUS_RUNNING ? e2b_reply_empty(request, 204, e)
                                                    : err_not_running(e);
}

static int refuse_route(struct request *request, struct err *e)
{
    const char *target = request_target(request);
    char path[160];
    text_escape(path, sizeof path, target, strcspn(target, "?"));
    return err_refuse(e, -EINVAL, is_rpc(request) ? REFUSED_UNSUPPORTED : REFUSED_BAD_REQUEST,
                      "Firsthand does not support %.16s %s of envd", request_method(request), path);
}

static const struct route health_routes[] = {
    {"GET", "/health", get_health, ACCESS_PUBLIC, .runs_on = any_host}, {0}};
static const struct route other_routes = {"*", "/{unsupported}", refuse_route, ACCESS_HOLDER,
                                          .runs_on = any_host};

static const struct route *const tables[] = {health_routes,    e2b_process_routes,
                                             e2b_file_routes,  e2b_filesystem_routes,
                                             e2b_watch_routes, NULL};

const struct api e2b_envd_api = {.tables = tables,
                                 .accesses = MAY(ACCESS_PUBLIC) | MAY(ACCESS_HOLDER),
                                 .authenticate = authenticate,
                                 .describe_error = describe_error,
                                 .reply_error = reply_error,
                                 .takes = takes,
                                 .fallback = &other_routes};
