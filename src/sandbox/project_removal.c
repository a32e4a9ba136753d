#include "sandbox/project_removal.h"

#include "base/clock.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/shared_caches.h"
#include "catalog/uploads.h"
#include "project/metering.h"
#include "project/projects.h"
#include "sandbox/live.h"
#include "sandbox/recovery.h"
#include "snapshot/layout.h"

static int erase_records(struct service *service, const char *name, struct project_row *project,
                         struct err *e)
{
    static const char *const statements[] = {
        "DELETE FROM tags WHERE sandbox_id IN (SELECT id FROM sandboxes WHERE project_id = $1)",
        ("DELETE FROM tags WHERE sandbox_id IN"
         " (SELECT sandbox_id FROM snapshots WHERE project_id = $1)"),
        "DELETE FROM routes WHERE sandbox_id IN (SELECT id FROM sandboxes WHERE project_id = $1)",
        "DELETE FROM sandboxes WHERE project_id = $1",
        "DELETE FROM disks WHERE project_id = $1",
        "DELETE FROM drives WHERE project_id = $1",
        "DELETE FROM sessions WHERE project_id = $1",
        "DELETE FROM snapshots WHERE project_id = $1",
        "DELETE FROM project_images WHERE project_id = $1",
        "DELETE FROM builds WHERE project_id = $1",
        "DELETE FROM prefetch_lists WHERE project_id = $1",
        "DELETE FROM events WHERE project_id = $1",
        "DELETE FROM secrets WHERE project_id = $1",
        "DELETE FROM project_keys WHERE project_id = $1",
        "DELETE FROM sign_ins WHERE project_id = $1",
        "DELETE FROM tokens WHERE project_id = $1",
    };
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin_alone(&transaction, service->db, e) < 0 ||
        project_find(service, name, project, e) < 0)
        return err_code(e);
    if (text_equal(project->name, DEFAULT_PROJECT))
        return err_bad_request(e, "the default project cannot be deleted");
    if (metering_end_project(&transaction, project->id, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        if (db_exec(service->db, statements[i], DB_ARGS(DB_STR(project->id)), e) < 0)
            return err_code(e);
    }
    if (db_exec(service->db,
                "UPDATE projects SET name = id, wrapped_keys = '', stored_bytes = 0,"
                " sandbox_count = 0, deleted_at = $2 WHERE id = $1",
                DB_ARGS(DB_STR(project->id), DB_INT(clock_wall_ms())), e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int delete_object(void *store, const char *key, uint64_t size, struct err *e)
{
    return store_delete(store, key, e);
}

int project_delete(struct service *service, const char *name, struct project_row *out,
                   struct err *e)
{
    char prefix[STORE_KEY_SIZE];
    if (erase_records(service, name, out, e) < 0)
        return err_code(e);
    /* Other hosts find their sessions' rows gone, and do the same. */
    live_drop_project(service, out->id);
    shared_caches_forget_project(service, out->id);
    runtime_forget_project(service->runtime, out->id);
    if (db_forget_deleted(service->db, e) < 0 || recovery_remove_unnamed_disks(service, e) < 0 ||
        file_remove_tree(service->logs_fd, out->id, e) < 0 ||
        uploads_remove_project(service, out->id, e) < 0 ||
        store_list(service->store, layout_owner_prefix(prefix, out->id), delete_object,
                   service->store, e) < 0)
        log_warning("project %s is deleted, and collection will clear what is left: %s", out->id,
                    e->text);
    return 0;
}
