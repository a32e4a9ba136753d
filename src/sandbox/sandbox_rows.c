#include "sandbox/sandbox_rows.h"

#include "base/fields.h"
#include "project/quota.h"
#include "sandbox/routes.h"

static int refuse_unless_found(int found, const char *name, struct err *e)
{
    if (found <= 0)
        return found < 0 ? found : err_not_found(e, "this project has no sandbox %.128s", name);
    return 0;
}

int sandbox_find(struct service *service, const char *project, const char *name,
                 struct sandbox_row *out, struct err *e)
{
    int found = row_find(service->db, &sandbox_table, "WHERE project_id = $1 AND name = $2",
                         DB_ARGS(DB_STR(project), DB_STR(name)), out, e);
    return refuse_unless_found(found, name, e);
}

int sandbox_reload(struct service *service, struct sandbox_row *sandbox, struct err *e)
{
    int found = row_find(service->db, &sandbox_table, "WHERE id = $1 AND project_id = $2",
                         DB_ARGS(DB_STR(sandbox->id), DB_STR(sandbox->project_id)), sandbox, e);
    return refuse_unless_found(found, sandbox->name, e);
}

static int run_for(struct service *service, const struct sandbox_row *sandbox, const char *sql,
                   struct err *e)
{
    return db_run(service->db, sql, DB_ARGS(DB_STR(sandbox->id)), NULL, NULL, e);
}

static int write_tags_and_routes(struct service *service, const struct sandbox_row *sandbox,
                                 struct err *e)
{
    const char *name;
    json_t *value, *tags = json_object_get(sandbox->settings, "tags");
    json_object_foreach (tags, name, value) {
        if (db_run(service->db, "INSERT INTO tags VALUES ($1, $2, $3)",
                   DB_ARGS(DB_STR(sandbox->id), DB_STR(name), DB_STR(json_string_value(value))),
                   NULL, NULL, e) < 0)
            return err_code(e);
    }
    return routes_update(service, sandbox, e);
}

static int count_in_project(struct service *service, const char *project, int change, struct err *e)
{
    return db_run(service->db,
                  "UPDATE projects SET sandbox_count = sandbox_count + $2 WHERE id = $1",
                  DB_ARGS(DB_STR(project), DB_INT(change)), NULL, NULL, e);
}

int sandbox_insert(struct service *service, const struct project_row *project,
                   const struct sandbox_row *sandbox, struct err *e)
{
    int result = row_insert(service->db, &sandbox_table, sandbox, e);
    if (result == -EEXIST)
        return err_bad_request(e, "a sandbox named %s already exists", sandbox->name);
    if (result < 0 || quota_check(project, QUOTA_NAMES, project->sandbox_count + 1, e) < 0 ||
        count_in_project(service, project->id, 1, e) < 0)
        return err_code(e);
    return write_tags_and_routes(service, sandbox, e);
}

int sandbox_save(struct service *service, const struct sandbox_row *sandbox, struct err *e)
{
    if (row_update(service->db, &sandbox_table, sandbox, e) < 0 ||
        run_for(service, sandbox, "DELETE FROM tags WHERE sandbox_id = $1", e) < 0)
        return err_code(e);
    return write_tags_and_routes(service, sandbox, e);
}

int sandbox_erase(struct service *service, const struct sandbox_row *sandbox, struct err *e)
{
    if (run_for(service, sandbox, "DELETE FROM tags WHERE sandbox_id = $1", e) < 0 ||
        run_for(service, sandbox, "DELETE FROM routes WHERE sandbox_id = $1", e) < 0)
        return err_code(e);
    int erased = run_for(service, sandbox, "DELETE FROM sandboxes WHERE id = $1", e);
    return erased < 0 ? erased : count_in_project(service, sandbox->project_id, -erased, e);
}
