#include "project/projects.h"

#include <string.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "project/activity.h"
#include "project/quota.h"

static int add_data_key(struct service *service, struct project_row *project, struct err *e)
{
    AUTO_BUF struct buf wrapped = {0};
    if (keyring_add_data_key(service->keyring, project->id, project->wrapped_keys, &wrapped, e) < 0)
        return err_wrap(e, "making a data key for project %s", project->name);
    free(project->wrapped_keys);
    project->wrapped_keys = TAKE(wrapped.bytes);
    return 0;
}

int project_create(struct service *service, const char *name, const json_t *limits,
                   struct project_row *out, struct err *e)
{
    if (!name_is_valid(name) || text_after(name, ID_PROJECT "_"))
        return err_bad_request(e, "a project's name is 1 to 128 letters, digits, '_' and '-', and "
                                  "does not start with \"" ID_PROJECT "_\"");
    project_row_clear(out);
    id_mint(out->id, ID_PROJECT);
    id_mint(out->team_id, ID_TEAM);
    TEXT_COPY(out->name, name);
    out->created_at = clock_wall_ms();
    out->limits = json_object();
    if ((limits && quota_set_limits(out, limits, e) < 0) || add_data_key(service, out, e) < 0)
        return err_code(e);
    int result = row_insert(service->db, &project_table, out, e);
    if (result == -EEXIST)
        return err_refuse(e, -EEXIST, REFUSED_CONFLICT, "a project named %s exists already", name);
    return result < 0 ? result : 0;
}

int project_find(struct service *service, const char *name, struct project_row *out, struct err *e)
{
    int found =
        row_find(service->db, &project_table, "WHERE (id = $1 OR name = $1) AND deleted_at = 0",
                 DB_ARGS(DB_STR(name)), out, e);
    if (found == 0)
        return err_not_found(e, "there is no project \"%.128s\"", name);
    return found < 0 ? found : 0;
}

int projects_list(struct service *service, const struct page_request *page, struct buf *next,
                  struct err *e)
{
    const struct page_query query = {&project_table, "created_at", "deleted_at = $1",
                                     DB_ARGS(DB_INT(0))};
    return page_visit(service->db, &query, page, next, e);
}

bool project_is_deleted(struct service *service, const char *id)
{
    struct err ignored;
    return db_exec(service->db, "SELECT 1 FROM projects WHERE id = $1 AND deleted_at > 0",
                   DB_ARGS(DB_STR(id)), &ignored) > 0;
}

int project_set_limits(struct service *service, const char *name, const json_t *limits,
                       struct project_row *out, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(project_row_clear) struct project_row named = {0};
    if (project_find(service, name, &named, e) < 0 ||
        transaction_begin(&transaction, service->db, named.id, e) < 0 ||
        project_find(service, named.id, out, e) < 0 || quota_set_limits(out, limits, e) < 0 ||
        row_update(service->db, &project_table, out, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int projects_rotate_keys(struct service *service, size_t *rotated, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO_ROWS struct rows projects = {0};
    if (keyring_rotate(service->keyring, e) < 0 ||
        transaction_begin_alone(&transaction, service->db, e) < 0 ||
        rows_select(service->db, &project_table, "WHERE deleted_at = 0", NULL, &projects, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < projects.count; i++) {
        struct project_row *project = rows_at(&projects, i);
        if (add_data_key(service, project, e) < 0 ||
            row_update(service->db, &project_table, project, e) < 0)
            return err_code(e);
    }
    if (transaction_commit(&transaction, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < projects.count; i++) {
        const struct project_row *project = rows_at(&projects, i);
        activity_note(service, project->id, ACTOR_OPERATOR, "key.rotate", project->name);
    }
    *rotated = projects.count;
    return 0;
}
