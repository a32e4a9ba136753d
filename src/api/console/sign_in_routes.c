/* Links that sign in to the console, and the sign-ins that they begin. */
#include "api/authentication.h"
#include "api/console/console.h"
#include "api/console_origin.h"
#include "api/shared_json.h"
#include "base/fields.h"
#include "base/log.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/projects.h"
#include "project/sign_ins.h"

#define PROJECT_LINKS "/operator/projects/{project}/console/links"
#define ADMIN_LINKS "/operator/console/links"
#define AUTO_PROJECT AUTO(project_row_clear)

/*
 * The admin has no activity log, so the daemon's own log stands in. The object is no id, so that
 * repeats share an entry, and a read-only token cannot push a project's history out of its log.
 */
static void note(struct request *request, const struct token_claims *claims, const char *verb)
{
    const char *rights = claims->read_only ? "read-only" : "read-write";
    if (*claims->project)
        activity_note(request_service(request), claims->project, claims->id, verb, rights);
    else
        log_info("the admin's console: %s, %s, by %s", verb, rights, claims->id);
}

/* `claims` are the rights that the caller has to give. */
static int reply_with_link(struct request *request, struct token_claims *claims, struct err *e)
{
    static const struct field fields[] = {{"readOnly", FIELD_FLAG, .required = false}, {0}};
    AUTO_BUF struct buf secret = {0};
    char origin[ADDRESS_SIZE];
    if (fields_check(request_body(request), fields, NULL, e) < 0 ||
        console_link_origin(request, !*claims->project, origin, e) < 0)
        return err_code(e);
    claims->read_only |= json_flag(request_body(request), "readOnly");
    TEXT_COPY(claims->id, request_actor(request));
    if (sign_in_offer(request_service(request), claims, &secret, e) < 0)
        return err_code(e);
    note(request, claims, "console.link");
    return reply_json(
        request,
        json_pack("{so sI}", "url",
                  json_sprintf("%s" CONSOLE_PATH "/#sign-in=%s", origin, secret.bytes), "expiresAt",
                  (json_int_t)claims->link_expires_at),
        e);
}

static int link_to_own_project(struct request *request, struct err *e)
{
    struct token_claims claims = *request_claims(request);
    TEXT_COPY(claims.project, request_project(request));
    return reply_with_link(request, &claims, e);
}

static int link_to_named_project(struct request *request, struct err *e)
{
    AUTO_PROJECT struct project_row project = {0};
    struct token_claims claims = {0};
    if (project_find(request_service(request), request_param(request, "project"), &project, e) < 0)
        return err_code(e);
    TEXT_COPY(claims.project, project.id);
    return reply_with_link(request, &claims, e);
}

static int link_to_admin(struct request *request, struct err *e)
{
    struct token_claims claims = {0};
    if (!request_admin_token(request))
        return err_bad_request(e, "the admin's console is on the admin listener, which is off; "
                                  "start the daemon with --admin-listen and --admin-token-file");
    if (sign_in_mark_admin(request_service(request), request_admin_token(request), &claims, e) < 0)
        return err_code(e);
    return reply_with_link(request, &claims, e);
}

/* This is the only way to end a sign-in that the operator has made, since it has no token. */
static int revoke_links(struct request *request, struct err *e)
{
    AUTO_PROJECT struct project_row project = {0};
    struct service *service = request_service(request);
    const char *name = request_param(request, "project");
    if (name && project_find(service, name, &project, e) < 0)
        return err_code(e);
    int ended = sign_ins_end_all(service, project.id, e);
    if (ended < 0)
        return ended;
    if (name)
        activity_note(service, project.id, request_actor(request), "console.revoke", project.name);
    return reply_json(request, json_pack("{si}", "ended", ended), e);
}

static json_t *describe(const struct token_claims *claims, const struct project_row *project)
{
    json_t *object =
        json_pack("{sb sb sI ss}", "admin", !*claims->project, "readOnly", claims->read_only,
                  "expiresAt", (json_int_t)claims->expires_at, "version", FIRSTHAND_VERSION);
    if (*claims->project)
        json_object_set_new(object, "project",
                            json_pack("{ss ss}", "id", project->id, "name", project->name));
    return object;
}

/* These routes take only the console's own secrets, which the handlers check. */
static int check_secret(struct request *request, enum token_shape shape,
                        struct token_claims *claims, struct project_row *project, struct err *e)
{
    const char *text = request_bearer_token(request);
    return sign_in_check(request_service(request), text ? text : "", shape,
                         request_is_on_admin_listener(request) ? request_admin_token(request)
                                                               : NULL,
                         claims, project, e);
}

static int sign_in(struct request *request, struct err *e)
{
    AUTO_PROJECT struct project_row project = {0};
    AUTO_BUF struct buf token = {0};
    struct token_claims claims;
    if (check_secret(request, TOKEN_CONSOLE_LINK, &claims, &project, e) < 0 ||
        sign_in_begin(request_service(request), &claims, &token, e) < 0)
        return err_code(e);
    note(request, &claims, "console.sign-in");
    json_t *object = describe(&claims, &project);
    json_set_text(object, "token", token.bytes);
    return reply_json(request, object, e);
}

static int get_sign_in(struct request *request, struct err *e)
{
    AUTO_PROJECT struct project_row project = {0};
    struct token_claims claims;
    if (check_secret(request, TOKEN_CONSOLE, &claims, &project, e) < 0 ||
        (*project.id && authenticate_tenant(request, request_bearer_token(request), e) < 0))
        return err_code(e);
    return reply_json(request, describe(&claims, &project), e);
}

/* No quota counts this, so that a busy project can always sign out. */
static int sign_out(struct request *request, struct err *e)
{
    AUTO_PROJECT struct project_row project = {0};
    struct token_claims claims;
    if (check_secret(request, TOKEN_CONSOLE, &claims, &project, e) < 0 ||
        sign_in_end(request_service(request), &claims, e) < 0)
        return err_code(e);
    note(request, &claims, "console.sign-out");
    return reply_json(request, json_object(), e);
}

const struct route console_sign_in_routes[] = {
    {"POST", "/v1/console/links", link_to_own_project, ACCESS_READ, any_host,
     .grants_access = true},
    {"POST", PROJECT_LINKS, link_to_named_project, ACCESS_OPERATOR, any_host,
     .grants_access = true},
    {"POST", ADMIN_LINKS, link_to_admin, ACCESS_ADMIN, this_host, .grants_access = true},
    {"DELETE", PROJECT_LINKS, revoke_links, ACCESS_OPERATOR, .runs_on = any_host},
    {"DELETE", ADMIN_LINKS, revoke_links, ACCESS_OPERATOR, .runs_on = any_host},
    {"POST", CONSOLE_PATH "/session", sign_in, ACCESS_CONSOLE, any_host, .ignores_body = true},
    {"GET", CONSOLE_PATH "/session", get_sign_in, ACCESS_CONSOLE, .runs_on = any_host},
    {"DELETE", CONSOLE_PATH "/session", sign_out, ACCESS_CONSOLE, .runs_on = any_host},
    {0},
};
