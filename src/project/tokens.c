#include "project/tokens.h"

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "project/sign_ins.h"

int token_issue(struct service *service, const struct project_row *project,
                const struct token_request *request, struct token_row *row, struct buf *text,
                struct err *e)
{
    int64_t now = clock_wall_ms(), usable = 0;
    if (db_numbers(service->db,
                   "SELECT COUNT(*) FROM tokens WHERE project_id = $1 AND revoked_at = 0"
                   " AND (expires_at = 0 OR expires_at > $2)",
                   DB_ARGS(DB_STR(project->id), DB_INT(now)), &usable, e) < 0)
        return err_code(e);
    if (usable >= PROJECT_MAX_TOKENS)
        return err_bad_request(e, "a project may have %d tokens; revoke some", PROJECT_MAX_TOKENS);

    struct token_claims claims = {.read_only = request->read_only,
                                  .scope = request->scope,
                                  .expires_at = request->lifetime ? now + request->lifetime : 0};
    id_mint(claims.id, ID_TOKEN);
    TEXT_COPY(claims.project, project->id);
    TEXT_COPY(claims.team, project->team_id);
    *row = (struct token_row){
        .read_only = claims.read_only, .created_at = now, .expires_at = claims.expires_at};
    TEXT_COPY(row->id, claims.id);
    TEXT_COPY(row->project_id, project->id);
    TEXT_COPY(row->label, request->label ? request->label : "");
    TEXT_COPY(row->scope_sandbox, request->sandbox_name ? request->sandbox_name : "");
    if (*claims.scope.tag_name)
        TEXT_FORMAT(row->scope_tag, "%s:%s", claims.scope.tag_name, claims.scope.tag_value);
    if (token_encode(service->keyring, &claims, request->shape, text, e) < 0)
        return err_code(e);
    return row_insert(service->db, &token_table, row, e);
}

int token_authenticate(struct service *service, const char *text, struct token_claims *claims,
                       struct project_row *project, struct err *e)
{
    /* A link is refused there, so that it can never serve as a token. */
    if (token_has_shape(text, TOKEN_CONSOLE) || token_has_shape(text, TOKEN_CONSOLE_LINK))
        return sign_in_check(service, text, TOKEN_CONSOLE, NULL, claims, project, e);
    if (token_decode(service->keyring, text, claims, e) < 0)
        return err_code(e);
    if (claims->expires_at && claims->expires_at <= clock_wall_ms())
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN, "the token has expired");
    int found =
        row_find(service->db, &project_table,
                 "WHERE id = $1 AND deleted_at = 0"
                 " AND EXISTS (SELECT 1 FROM tokens WHERE tokens.id = $2 AND revoked_at = 0)",
                 DB_ARGS(DB_STR(claims->project), DB_STR(claims->id)), project, e);
    if (found == 0)
        return err_refuse(e, -EACCES, REFUSED_FORBIDDEN, "the token has been revoked");
    return found < 0 ? found : 0;
}

int token_revoke(struct service *service, const char *id, struct token_row *out, struct err *e)
{
    if (db_exec(service->db, "UPDATE tokens SET revoked_at = $1 WHERE id = $2 AND revoked_at = 0",
                DB_ARGS(DB_INT(clock_wall_ms()), DB_STR(id)), e) < 0)
        return err_code(e);
    int found = row_get(service->db, &token_table, id, out, e);
    if (found == 0)
        return err_not_found(e, "there is no token with that id");
    return found < 0 ? found : 0;
}

int tokens_list(struct service *service, const char *project, const struct page_request *page,
                struct buf *next, struct err *e)
{
    const struct page_query query = {&token_table, "created_at", "project_id = $1",
                                     DB_ARGS(DB_STR(project))};
    return page_visit(service->db, &query, page, next, e);
}
