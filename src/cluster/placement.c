#include "cluster/placement.h"

#include "base/text.h"
#include "catalog/disks.h"
#include "catalog/drives.h"
#include "catalog/snapshots.h"

static void aim_at(const struct service *service, const struct node_row *node,
                   struct destination *out)
{
    *out = (struct destination){0};
    if (node->gone || text_equal(node->id, service->node))
        return;
    TEXT_COPY(out->node, node->id);
    TEXT_COPY(out->address, node->address);
}

int placement_of_node(struct service *service, const char *id, struct destination *out,
                      struct err *e)
{
    struct node_row node = {0};
    if (!text_equal(id, service->node) && row_get(service->db, &node_table, id, &node, e) < 0)
        return err_code(e);
    aim_at(service, &node, out);
    return 0;
}

int placement_of_session(struct service *service, const char *project, const char *session_id,
                         struct destination *out, struct err *e)
{
    AUTO(session_row_clear) struct session_row session = {0};
    *out = (struct destination){0};
    if (!db_is_shared(service->db))
        return 0;
    int found = row_find(service->db, &session_table, "WHERE id = $1 AND project_id = $2",
                         DB_ARGS(DB_STR(session_id), DB_STR(project)), &session, e);
    return found <= 0 ? found : placement_of_node(service, session.node_id, out, e);
}

int placement_of_fork(struct service *service, const char *project, const char *name,
                      enum sandbox_need need, const struct mount_list *mounts,
                      struct destination *out, struct err *e)
{
    AUTO(sandbox_row_clear) struct sandbox_row sandbox = {0};
    struct disk_row disk;
    *out = (struct destination){0};
    int found = row_find(service->db, &sandbox_table, "WHERE project_id = $1 AND name = $2",
                         DB_ARGS(DB_STR(project), DB_STR(name)), &sandbox, e);
    if (found <= 0)
        return found;
    int holds_disk = disk_find(service->db, sandbox.session_id, &disk, e);
    if (holds_disk < 0)
        return holds_disk;
    if (holds_disk && (need != NEED_ROOM_FOR_COPY || disk.unsaved))
        return placement_of_node(service, disk.node_id, out, e);
    if (need == NEED_ITS_HOST)
        return 0;
    const struct start_needs needs = {sandbox.snapshot_id, sandbox.settings.memory_mb,
                                      mounts ? mounts : &sandbox.settings.mounts};
    return placement_for_start(service, project, &needs, out, e);
}

int placement_of_sandbox(struct service *service, const char *project, const char *name,
                         enum sandbox_need need, struct destination *out, struct err *e)
{
    return placement_of_fork(service, project, name, need, NULL, out, e);
}

#define LOAD(what)                                                                                 \
    "(SELECT COALESCE(" what ", 0) FROM sessions WHERE node_id = nodes.id AND ended_at = 0)"
#define HAS_ROOM                                                                                   \
    "gone = 0 AND draining = 0 AND guest_writes_disks >= $1 AND " LOAD(                            \
        "COUNT(*)") " < max_sandboxes AND " LOAD("SUM(memory_mb)") " + $2 <= max_memory_mb"

/* What a session's drives ask of its host. */
struct drive_needs {
    bool guest_written;
    char node[ID_SIZE]; /* where an unsaved disk lies, which only that host can go on with */
};

static int weigh_drives(struct service *service, const char *project,
                        const struct mount_list *mounts, struct drive_needs *out, struct err *e)
{
    for (size_t i = 0; mounts && i < mounts->count; i++) {
        struct drive_row drive = {0};
        struct disk_row holder = {0};
        if (drive_find(service, project, mounts->at[i].drive, &drive, e) < 0 ||
            (!mounts->at[i].read_only && drive_find_holder(service->db, drive.id, &holder, e) < 0))
            return err_code(e);
        out->guest_written |= drive.guest_written;
        if (holder.unsaved)
            TEXT_COPY(out->node, holder.node_id);
    }
    return 0;
}

/* The host that made the snapshot has it in its cache. Next, this host saves a hop. */
static int find_room(struct service *service, const char *maker, bool guest_written,
                     int64_t memory_mb, struct destination *out, struct err *e)
{
    struct node_row node = {0};
    const char *preferred[] = {maker, service->node};
    int found = 0;
    for (size_t i = *maker ? 0 : 1; i < COUNT_OF(preferred) && found == 0; i++) {
        found = row_find(service->db, &node_table, "WHERE id = $3 AND " HAS_ROOM,
                         DB_ARGS(DB_INT(guest_written), DB_INT(memory_mb), DB_STR(preferred[i])),
                         &node, e);
    }
    if (found == 0)
        found = row_find(service->db, &node_table,
                         "WHERE " HAS_ROOM " ORDER BY " LOAD("SUM(memory_mb)") " LIMIT 1",
                         DB_ARGS(DB_INT(guest_written), DB_INT(memory_mb)), &node, e);
    aim_at(service, &node, out);
    return found < 0 ? found : 0;
}

int placement_for_start(struct service *service, const char *project,
                        const struct start_needs *needs, struct destination *out, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    AUTO(session_row_clear) struct session_row maker = {0};
    struct drive_needs drives = {0};
    *out = (struct destination){0};
    if ((*needs->snapshot_id &&
         (snapshot_find(service, project, needs->snapshot_id, &snapshot, e) < 0 ||
          row_get(service->db, &session_table, snapshot.session_id, &maker, e) < 0)) ||
        weigh_drives(service, project, needs->mounts, &drives, e) < 0)
        return e->reason ? 0 : err_code(e); /* The handler here will refuse it in the same words. */
    if (*drives.node)
        return placement_of_node(service, drives.node, out, e);
    return find_room(service, maker.node_id, snapshot.guest_written || drives.guest_written,
                     needs->memory_mb, out, e);
}
