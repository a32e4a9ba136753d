#include "sandbox/sandbox_rows.h"

#include "base/fields.h"
#include "project/events.h"
#include "project/quota.h"
#include "sandbox/ports.h"

static int refuse_unless_found(int found, const char *name, struct err *e)
{
    if (found <= 0)
        return found < 0 ? found : err_unknown_sandbox(e, name);
    return 0;
}

int sandbox_find(struct service *service, const char *project, const char *name,
                 struct sandbox_row *out, struct err *e)
{
    int found = row_find(service->db, &sandbox_table, "WHERE project_id = $1 AND name = $2",
                         DB_ARGS(DB_STR(project), DB_STR(name)), out, e);
    return refuse_unless_found(found, name, e);
}

int sandbox_find_by_id(struct service *service, const char *id, struct sandbox_row *out,
                       struct err *e)
{
    return row_get(service->db, &sandbox_table, id, out, e);
}

int sandboxes_each_running(struct service *service, db_visitor *visit, void *context, struct err *e)
{
    return db_run(service->db,
                  "SELECT id, created_at FROM sandboxes WHERE id IN (SELECT sandbox_id FROM "
                  "sessions WHERE ended_at = 0)",
                  NULL, visit, context, e);
}

int sandbox_reload(struct service *service, struct sandbox_row *sandbox, struct err *e)
{
    int found = row_find(service->db, &sandbox_table, "WHERE id = $1 AND project_id = $2",
                         DB_ARGS(DB_STR(sandbox->id), DB_STR(sandbox->project_id)), sandbox, e);
    return refuse_unless_found(found, sandbox->name, e);
}

static int write_tags_and_ports(struct transaction *transaction, const struct sandbox_row *sandbox,
                                struct err *e)
{
    const char *name;
    json_t *value;
    json_object_foreach (sandbox->settings.tags, name, value) {
        if (db_exec(transaction->db, "INSERT INTO tags VALUES ($1, $2, $3)",
                    DB_ARGS(DB_STR(sandbox->id), DB_STR(name), DB_STR(json_string_value(value))),
                    e) < 0)
            return err_code(e);
    }
    return ports_update(transaction, sandbox, e);
}

static int count_in_project(struct transaction *transaction, const char *project, int change,
                            struct err *e)
{
    return db_exec(transaction->db,
                   "UPDATE projects SET sandbox_count = sandbox_count + $2 WHERE id = $1",
                   DB_ARGS(DB_STR(project), DB_INT(change)), e);
}

int sandbox_insert(struct transaction *transaction, const struct project_row *project,
                   const struct sandbox_row *sandbox, struct err *e)
{
    int result = row_insert(transaction->db, &sandbox_table, sandbox, e);
    if (result == -EEXIST)
        return err_bad_request(e, "a sandbox named %s already exists", sandbox->name);
    if (result < 0 || quota_check(project, QUOTA_NAMES, project->sandbox_count + 1, e) < 0 ||
        count_in_project(transaction, project->id, 1, e) < 0 ||
        event_add_for_sandbox(transaction, SANDBOX_CREATED_EVENT, sandbox, e) < 0)
        return err_code(e);
    return write_tags_and_ports(transaction, sandbox, e);
}

int sandbox_save(struct transaction *transaction, const struct sandbox_row *sandbox, struct err *e)
{
    const struct db_value *id = DB_ARGS(DB_STR(sandbox->id));
    if (row_update(transaction->db, &sandbox_table, sandbox, e) < 0 ||
        db_exec(transaction->db, "DELETE FROM tags WHERE sandbox_id = $1", id, e) < 0 ||
        event_add_for_sandbox(transaction, SANDBOX_UPDATED_EVENT, sandbox, e) < 0)
        return err_code(e);
    return write_tags_and_ports(transaction, sandbox, e);
}

int sandbox_erase(struct transaction *transaction, const struct sandbox_row *sandbox, struct err *e)
{
    const struct db_value *id = DB_ARGS(DB_STR(sandbox->id));
    if (db_exec(transaction->db, "DELETE FROM routes WHERE sandbox_id = $1", id, e) < 0)
        return err_code(e);
    int erased = db_exec(transaction->db, "DELETE FROM sandboxes WHERE id = $1", id, e);
    if (erased < 0 ||
        db_exec(transaction->db, "DELETE FROM tags WHERE sandbox_id = $1 AND " TAG_CAN_GO, id, e) <
            0 ||
        (erased && event_add_for_sandbox(transaction, SANDBOX_DELETED_EVENT, sandbox, e) < 0))
        return err_code(e);
    return count_in_project(transaction, sandbox->project_id, -erased, e);
}
