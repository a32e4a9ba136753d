/* Projects, their quotas and their tokens: for the operator, and for the admin listener. */
#include <string.h>

#include "api/operator/operator.h"
#include "api/paging.h"
#include "api/shared_json.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/projects.h"
#include "project/tokens.h"
#include "sandbox/project_removal.h"
#include "sandbox/sandbox_rows.h"

#define PROJECTS_PATH "/operator/projects"
#define PROJECT_PATH PROJECTS_PATH "/{project}"
#define AUTO_PROJECT AUTO(project_row_clear)

static json_t *token_json(const void *row)
{
    const struct token_row *token = row;
    json_t *object = json_pack("{ss ss sb sI}", "id", token->id, "projectId", token->project_id,
                               "readOnly", token->read_only, "createdAt", token->created_at);
    json_set_text(object, "label", token->label);
    json_set_text(object, "sandbox", token->scope_sandbox);
    json_set_text(object, "tag", token->scope_tag);
    json_set_number(object, "expiresAt", token->expires_at);
    json_set_number(object, "revokedAt", token->revoked_at);
    return object;
}

static void note(struct request *request, const char *project, const char *verb, const char *object)
{
    activity_note(request_service(request), project, request_actor(request), verb, object);
}

static int find_project(struct request *request, struct project_row *out, struct err *e)
{
    return project_find(request_service(request), request_param(request, "project"), out, e);
}

/* A token in E2B's spelling is opaque too. */
static enum token_shape shape_of(const json_t *body)
{
    return json_flag(body, "e2b")      ? TOKEN_E2B
           : json_flag(body, "opaque") ? TOKEN_OPAQUE
                                       : TOKEN_JWT;
}

static int create_project(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"name", FIELD_TEXT, .min = 1, .max = NAME_SIZE - 1, .required = true},
        {"opaque", FIELD_FLAG, .required = false},
        {"limits", FIELD_OBJECT, .required = false},
        {0},
    };
    AUTO_PROJECT struct project_row project = {0};
    AUTO_BUF struct buf text = {0};
    struct service *service = request_service(request);
    const json_t *body = request_body(request);
    const struct token_request wanted = {.shape = shape_of(body)};
    struct token_row token;
    if (fields_check(body, fields, NULL, e) < 0 ||
        project_create(service, json_text(body, "name"), json_object_get(body, "limits"), &project,
                       e) < 0 ||
        token_issue(service, &project, &wanted, &token, &text, e) < 0)
        return err_code(e);
    note(request, project.id, "project.create", project.name);
    note(request, project.id, "token.create", token.id);
    return reply_json(request,
                      json_pack("{ss ss ss ss ss}", "id", project.id, "name", project.name,
                                "teamId", project.team_id, "token", text.bytes, "tokenId",
                                token.id),
                      e);
}

static int list_projects(struct request *request, struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    if (list_reply_begin(&list, request, "projects", project_json, e) < 0 ||
        projects_list(request_service(request), &list.page, &list.next, e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

static int get_project(struct request *request, struct err *e)
{
    AUTO_PROJECT struct project_row project = {0};
    return find_project(request, &project, e) < 0 ? err_code(e)
                                                  : reply_with_quotas(request, &project, e);
}

static int set_limits(struct request *request, struct err *e)
{
    static const struct field fields[] = {{"limits", FIELD_OBJECT, .required = true}, {0}};
    AUTO_PROJECT struct project_row project = {0};
    if (fields_check(request_body(request), fields, NULL, e) < 0 ||
        project_set_limits(request_service(request), request_param(request, "project"),
                           json_object_get(request_body(request), "limits"), &project, e) < 0)
        return err_code(e);
    note(request, project.id, "project.limit", project.name);
    return reply_with_quotas(request, &project, e);
}

static int delete_project(struct request *request, struct err *e)
{
    AUTO_PROJECT struct project_row project = {0};
    if (project_delete(request_service(request), request_param(request, "project"), &project, e) <
        0)
        return err_code(e);
    note(request, project.id, "project.delete", project.name);
    return reply_json(request, project_json(&project), e);
}

/* A tag is written as in the filter of a list. */
static int read_tag(const char *tag, struct scope *out, struct err *e)
{
    const char *colon = strchr(tag, ':');
    if (!colon || colon == tag || !TEXT_FORMAT(out->tag_name, "%.*s", (int)(colon - tag), tag) ||
        !TEXT_COPY(out->tag_value, colon + 1))
        return err_bad_request(e, "`tag` is name:value, with at most %d bytes in each",
                               SCOPE_TEXT_SIZE - 1);
    return 0;
}

static int read_scope(struct request *request, const char *project, struct token_request *out,
                      struct err *e)
{
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    const char *tag = json_text(request_body(request), "tag");
    const char *name = out->sandbox_name = json_text(request_body(request), "sandbox");
    if (name && tag)
        return err_bad_request(e, "a token is limited to a sandbox or to a tag, not to both");
    if (name && sandbox_find(request_service(request), project, name, &sandbox, e) < 0)
        return err_code(e);
    TEXT_COPY(out->scope.sandbox_id, sandbox.id);
    return tag ? read_tag(tag, &out->scope, e) : 0;
}

static int create_token(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"label", FIELD_TEXT, .max = NAME_SIZE - 1},
        {"opaque", FIELD_FLAG, .required = false},
        {"e2b", FIELD_FLAG, .required = false},
        {"readOnly", FIELD_FLAG, .required = false},
        {"sandbox", FIELD_TEXT, .min = 1, .max = NAME_SIZE - 1},
        {"tag", FIELD_TEXT, .min = 1, .max = 2 * SCOPE_TEXT_SIZE},
        {"expiresIn", FIELD_INTEGER, .min = 1, .max = 36500 * DAY_MS},
        {0},
    };
    AUTO_PROJECT struct project_row project = {0};
    AUTO_BUF struct buf text = {0};
    const json_t *body = request_body(request);
    struct token_request wanted = {.label = json_text(body, "label"),
                                   .shape = shape_of(body),
                                   .read_only = json_flag(body, "readOnly"),
                                   .lifetime = json_int(body, "expiresIn")};
    struct token_row token;
    if (fields_check(body, fields, NULL, e) < 0 || find_project(request, &project, e) < 0 ||
        read_scope(request, project.id, &wanted, e) < 0 ||
        token_issue(request_service(request), &project, &wanted, &token, &text, e) < 0)
        return err_code(e);
    note(request, project.id, "token.create", token.id);
    json_t *object = token_json(&token);
    json_set_text(object, "token", text.bytes);
    json_set_text(object, "teamId", project.team_id);
    return reply_json(request, object, e);
}

static int list_tokens(struct request *request, struct err *e)
{
    AUTO_PROJECT struct project_row project = {0};
    AUTO_LIST_REPLY struct list_reply list = {0};
    if (find_project(request, &project, e) < 0 ||
        list_reply_begin(&list, request, "tokens", token_json, e) < 0 ||
        tokens_list(request_service(request), project.id, &list.page, &list.next, e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

static int revoke_token(struct request *request, struct err *e)
{
    struct token_row token = {0};
    if (token_revoke(request_service(request), request_param(request, "token"), &token, e) < 0)
        return err_code(e);
    note(request, token.project_id, "token.revoke", token.id);
    return reply_json(request, token_json(&token), e);
}

const struct route operator_project_routes[] = {
    {"POST", PROJECTS_PATH, create_project, ACCESS_ADMIN, any_host, .grants_access = true},
    {"GET", PROJECTS_PATH, list_projects, ACCESS_ADMIN, .runs_on = any_host, .answers_head = true},
    {"GET", PROJECT_PATH, get_project, ACCESS_ADMIN, .runs_on = any_host, .answers_head = true},
    {"PATCH", PROJECT_PATH, set_limits, ACCESS_ADMIN, .runs_on = any_host},
    {"DELETE", PROJECT_PATH, delete_project, ACCESS_ADMIN, .runs_on = any_host},
    {"POST", PROJECT_PATH "/tokens", create_token, ACCESS_ADMIN, any_host, .grants_access = true},
    {"GET", PROJECT_PATH "/tokens", list_tokens, ACCESS_ADMIN, .runs_on = any_host,
     .answers_head = true},
    {"DELETE", "/operator/tokens/{token}", revoke_token, ACCESS_ADMIN, .runs_on = any_host},
    {0},
};
