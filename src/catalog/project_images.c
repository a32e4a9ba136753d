#include "catalog/project_images.h"

#include <string.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "catalog/builds.h"
#include "catalog/images.h"
#include "catalog/snapshots.h"
#include "project/projects.h"
#include "project/quota.h"

/* A snapshot that takes its settings from its own image keeps it only while a sandbox is on it. */
#define FORGOTTEN                                                                                  \
    "WHERE name = ''"                                                                              \
    " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE project_image_id = project_images.id"          \
    "  AND project_image_id <> '')"                                                                \
    " AND NOT EXISTS (SELECT 1 FROM snapshots WHERE project_image_id = project_images.id"          \
    "  AND project_image_id <> '' AND status = 'created'"                                          \
    "  AND (snapshots.id <> project_images.snapshot_id"                                            \
    "   OR EXISTS (SELECT 1 FROM sandboxes WHERE snapshot_id = snapshots.id)))"

int project_image_name(const char *name, char out[static IMAGE_NAME_SIZE], struct err *e)
{
    static const char latest[] = ":latest";
    if (image_check_name(name, e) < 0)
        return err_code(e);
    size_t length = strlen(name);
    if (length > strlen(latest) && text_ends_with(name, latest))
        length -= strlen(latest);
    text_format(out, IMAGE_NAME_SIZE, "%.*s", (int)length, name);
    return 0;
}

int project_image_find(struct service *service, const char *project, const char *name,
                       struct project_image_row *out, struct err *e)
{
    char stored[IMAGE_NAME_SIZE];
    struct err malformed;
    if (project_image_name(name, stored, &malformed) < 0)
        return 0;
    return row_find(service->db, &project_image_table,
                    "WHERE project_id = $1 AND name = $2 AND name <> ''",
                    DB_ARGS(DB_STR(project), DB_STR(stored)), out, e);
}

int project_image_config_of(struct service *service, const struct snapshot_row *snapshot,
                            json_t **out, struct err *e)
{
    AUTO(project_image_row_clear) struct project_image_row own = {0};
    AUTO(image_row_clear) struct image_row base = {0};
    if (row_get(service->db, &project_image_table, snapshot->project_image_id, &own, e) < 0 ||
        row_get(service->db, &image_table, snapshot->image_id, &base, e) < 0)
        return err_code(e);
    *out = own.config ? TAKE(own.config) : base.config ? TAKE(base.config) : json_object();
    json_object_del(*out, "provides");
    return *out ? 0 : err_no_memory(e);
}

/* The lifetime starts again when the last image lets go, so that nothing expires at that moment. */
static int update_pin(struct transaction *transaction, const char *snapshot_id, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    int users = db_exec(transaction->db, "SELECT 1 FROM project_images WHERE snapshot_id = $1",
                        DB_ARGS(DB_STR(snapshot_id)), e);
    int found =
        users < 0 ? users : row_get(transaction->db, &snapshot_table, snapshot_id, &snapshot, e);
    if (found <= 0)
        return found;
    snapshot.pinned = users > 0;
    snapshot.last_used_at = clock_wall_ms();
    snapshot_set_lifetime(&snapshot, snapshot.lifetime);
    return row_update(transaction->db, &snapshot_table, &snapshot, e);
}

static int forget_unused(struct transaction *transaction, const char *project, struct err *e)
{
    AUTO_ROWS struct rows unused = {0};
    if (rows_select(transaction->db, &project_image_table,
                    FORGOTTEN " AND project_id = $1 LIMIT 256", DB_ARGS(DB_STR(project)), &unused,
                    e) < 0)
        return err_code(e);
    for (size_t i = 0; i < unused.count; i++) {
        const struct project_image_row *image = rows_at(&unused, i);
        if (db_exec(transaction->db, "DELETE FROM project_images WHERE id = $1",
                    DB_ARGS(DB_STR(image->id)), e) < 0 ||
            update_pin(transaction, image->snapshot_id, e) < 0)
            return err_code(e);
    }
    return 0;
}

int project_images_sweep(struct service *service, struct err *e)
{
    AUTO_JSON json_t *projects = json_object();
    const char *project;
    json_t *unused;
    if (db_run(service->db, "SELECT project_id FROM project_images " FORGOTTEN " LIMIT 256", NULL,
               db_collect_keys, projects, e) < 0)
        return err_code(e);
    json_object_foreach (projects, project, unused) {
        AUTO_ROLLBACK struct transaction transaction = {0};
        if (transaction_begin(&transaction, service->db, project, e) < 0 ||
            forget_unused(&transaction, project, e) < 0 || transaction_commit(&transaction, e) < 0)
            return err_code(e);
    }
    return 0;
}

/* Returns 1, or 0 if there was no such name. */
static int release_name(struct transaction *transaction, const char *project, const char *name,
                        struct err *e)
{
    int released = db_exec(
        transaction->db,
        "UPDATE project_images SET name = '' WHERE project_id = $1 AND name = $2 AND name <> ''",
        DB_ARGS(DB_STR(project), DB_STR(name)), e);
    return released > 0 && forget_unused(transaction, project, e) < 0 ? err_code(e) : released;
}

static int check_room(struct db *db, const struct project_row *project, struct err *e)
{
    int64_t count = 0;
    if (db_numbers(db, "SELECT COUNT(*) FROM project_images WHERE project_id = $1",
                   DB_ARGS(DB_STR(project->id)), &count, e) < 0)
        return err_code(e);
    return quota_check(project, QUOTA_IMAGES, count + 1, e);
}

int project_image_check_room(struct service *service, const struct project_row *project,
                             const char *name, struct err *e)
{
    AUTO(project_image_row_clear) struct project_image_row existing = {0};
    int found = project_image_find(service, project->id, name, &existing, e);
    return found == 0 ? check_room(service->db, project, e) : found < 0 ? found : 0;
}

static int insert(struct transaction *transaction, struct service *service,
                  const struct project_image_row *image, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(service, image->project_id, &project, e) < 0 ||
        release_name(transaction, project.id, image->name, e) < 0 ||
        check_room(transaction->db, &project, e) < 0 ||
        row_insert(transaction->db, &project_image_table, image, e) < 0)
        return err_code(e);
    return update_pin(transaction, image->snapshot_id, e);
}

static int put(struct transaction *transaction, struct service *service, const char *project,
               const char *name, const char *snapshot_id, json_t *config,
               struct project_image_row *out, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    if (image_check_settings(config, e) < 0 ||
        snapshot_find_usable(service, project, snapshot_id, &snapshot, e) < 0 ||
        project_image_find(service, project, name, out, e) < 0)
        return err_code(e);
    if (text_equal(out->snapshot_id, snapshot.id) && json_equal(out->config, config))
        return 0;
    project_image_row_clear(out);
    *out = (struct project_image_row){.config = json_incref(config), .created_at = clock_wall_ms()};
    id_mint(out->id, ID_IMAGE);
    TEXT_COPY(out->project_id, project);
    TEXT_COPY(out->snapshot_id, snapshot.id);
    TEXT_COPY(out->checksum, snapshot.checksum);
    out->disk_size = snapshot.disk_size;
    return project_image_name(name, out->name, e) < 0 ? err_code(e)
                                                      : insert(transaction, service, out, e);
}

int project_image_put(struct service *service, const char *project, const char *name,
                      const char *snapshot_id, json_t *config, struct project_image_row *out,
                      struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, project, e) < 0 ||
        put(&transaction, service, project, name, snapshot_id, config, out, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int project_image_adopt(struct service *service, const char *project, const char *name,
                        const char *snapshot_id, json_t *config, struct project_image_row *out,
                        struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, project, e) < 0 ||
        put(&transaction, service, project, name, snapshot_id, config, out, e) < 0 ||
        db_exec(transaction.db, "UPDATE snapshots SET project_image_id = $1 WHERE id = $2",
                DB_ARGS(DB_STR(out->id), DB_STR(out->snapshot_id)), e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

int project_images_put(struct service *service, const char *project, const json_t *names,
                       const char *snapshot_id, json_t *config, const char *build_id, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, project, e) < 0 ||
        (build_id && builds_check_running(&transaction, build_id, e) < 0))
        return err_code(e);
    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO(project_image_row_clear) struct project_image_row image = {0};
        if (put(&transaction, service, project, list_text(names, i), snapshot_id, config, &image,
                e) < 0)
            return err_code(e);
    }
    return transaction_commit(&transaction, e);
}

int project_image_remove(struct service *service, const char *project, const char *name,
                         struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    char stored[IMAGE_NAME_SIZE];
    if (project_image_name(name, stored, e) < 0 ||
        transaction_begin(&transaction, service->db, project, e) < 0)
        return err_code(e);
    int released = release_name(&transaction, project, stored, e);
    if (released == 0)
        return err_not_found(e, "this project has no image named %s", name);
    return released < 0 ? released : transaction_commit(&transaction, e);
}

int project_images_list(struct service *service, const char *project,
                        const struct page_request *page, struct buf *next, struct err *e)
{
    const struct page_query query = {&project_image_table, "name", "project_id = $1 AND name <> ''",
                                     DB_ARGS(DB_STR(project))};
    return page_visit(service->db, &query, page, next, e);
}

#define TAKEN_SNAPSHOT                                                                             \
    "SELECT 1 FROM snapshots WHERE snapshots.id = project_images.snapshot_id AND method = "        \
    "'manual'"

int project_images_search(struct service *service, const char *project,
                          const struct image_filter *filter, const struct page_request *page,
                          struct buf *next, struct err *e)
{
    const struct page_query query = {
        &project_image_table, "created_at",
        "project_id = $1 AND name <> ''"
        " AND ($2 = '' OR name = $2 OR SUBSTR(name, 1, LENGTH($2) + 1) = $2 || ':')"
        " AND ($3 = 0 OR EXISTS (" TAKEN_SNAPSHOT " AND ($4 = '' OR sandbox_name = $4)))",
        DB_ARGS(DB_STR(project), DB_STR(filter->name ? filter->name : ""),
                DB_INT(filter->only_taken), DB_STR(filter->sandbox ? filter->sandbox : ""))};
    return page_visit(service->db, &query, page, next, e);
}

int project_images_collect_built(struct service *service, const char *project, json_t *names,
                                 struct err *e)
{
    return db_run(service->db,
                  "SELECT name FROM project_images WHERE project_id = $1 AND name <> ''"
                  " AND NOT EXISTS (" TAKEN_SNAPSHOT ")",
                  DB_ARGS(DB_STR(project)), db_collect_keys, names, e);
}
