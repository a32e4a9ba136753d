#include "gc/survey.h"

#include "base/clock.h"
#include "base/text.h"
#include "catalog/disk_servers.h"
#include "project/projects.h"
#include "snapshot/layout.h"

/* Far longer than a host that still has its lease can take between a commit and its settle. */
#define SETTLE_MARGIN (30 * MINUTE_MS)

int gc_open(struct service *service, struct err *e)
{
    return service_add_state(service, gc, e);
}

static int note_tag(void *inventory, const char *const *columns, size_t count, struct err *e)
{
    inventory_note_open_tag(inventory, columns[0]);
    return 0;
}

static int read_tags(struct survey *survey, const char *project, struct err *e)
{
    return db_run(survey->service->db, "SELECT open_tag FROM disks WHERE project_id = $1",
                  DB_ARGS(DB_STR(project)), note_tag, &survey->inventory, e);
}

/*
 * A disk server reads its old parent until it is told of the commit. On this host the list of
 * servers names that parent; for a disk on another, it counts as needed for a while. A drive's old
 * state is always deleted, so there every host waits, or one would free what another looks for.
 */
static int read_needed(struct survey *survey, const char *project, struct err *e)
{
    struct service *service = survey->service;
    survey->needed = json_object();
    int result = db_run(service->db,
                        "SELECT id FROM snapshots WHERE project_id = $1 AND status = 'created'"
                        " UNION ALL SELECT parent_id FROM disks WHERE project_id = $1"
                        " UNION ALL SELECT memory_id FROM disks WHERE project_id = $1"
                        " UNION ALL SELECT snapshots.parent_id FROM disks, snapshots"
                        "  WHERE disks.project_id = $1 AND snapshots.id = disks.parent_id"
                        "  AND (disks.node_id <> $2 OR (disks.drive_id <> '' AND $4 = 1))"
                        "  AND snapshots.session_id = disks.session_id AND created_at > $3",
                        DB_ARGS(DB_STR(project), DB_STR(service->node),
                                DB_INT(clock_earliest_ms() - SETTLE_MARGIN),
                                DB_INT(db_is_shared(service->db))),
                        db_collect_keys, survey->needed, e);
    json_object_del(survey->needed, "");
    return result < 0 ? result : disk_servers_old_parents(service, project, survey->needed, e);
}

static int open_keys(const char *id, const char *wrapped_keys, struct owner *owner,
                     struct survey *out, struct err *e)
{
    struct service *service = out->service;
    TEXT_COPY(owner->id, id);
    TEXT_COPY(out->keys.name, id);
    if (keyring_unwrap(service->keyring, id, wrapped_keys, &owner->keys, e) < 0)
        return err_code(e);
    return pack_reader_open(service->store, service->store, &out->keys, &out->packs, e);
}

int survey_project(struct service *service, const struct project_row *project, struct survey *out,
                   struct err *e)
{
    AUTO(project_row_clear) struct project_row latest = {0};
    out->service = service;
    /* The count comes first, so that a snapshot which commits meanwhile cannot go uncounted. */
    if (db_numbers(service->db, "SELECT stored_bytes FROM projects WHERE id = $1",
                   DB_ARGS(DB_STR(project->id)), &out->stored_bytes, e) < 0)
        return err_code(e);
    /* The keys come last: a rotation meanwhile may have added one that a listed pack needs. */
    if (inventory_take(service->store, project->id, &out->inventory, e) < 0 ||
        read_tags(out, project->id, e) < 0 || read_needed(out, project->id, e) < 0 ||
        project_find(service, project->id, &latest, e) < 0)
        return err_code(e);
    return open_keys(project->id, latest.wrapped_keys, &out->keys.project, out, e);
}

int survey_image(struct service *service, const struct image_row *image, struct survey *out,
                 struct err *e)
{
    out->service = service;
    if (inventory_take(service->store, image->id, &out->inventory, e) < 0)
        return err_code(e);
    return open_keys(image->id, image->wrapped_keys, &out->keys.image, out, e);
}

void survey_free(struct survey *survey)
{
    if (survey->packs)
        pack_reader_close(TAKE(survey->packs));
    inventory_free(&survey->inventory);
    content_source_wipe(&survey->keys);
    json_decref(TAKE(survey->needed));
}

const struct owner *survey_owner(const struct survey *survey)
{
    return *survey->keys.project.id ? &survey->keys.project : &survey->keys.image;
}

struct own_walk {
    enum origin own;
    tree_visitor *visit;
    void *context;
};

static int visit_own(void *context, enum entry_type type, const struct ref *ref,
                     uint64_t first_block, struct err *e)
{
    const struct own_walk *walk = context;
    if (ref->locator.origin != walk->own)
        return TREE_PRUNE;
    return walk->visit(walk->context, type, ref, first_block, e);
}

static int walk_volume(struct survey *survey, const struct tree_root *root, struct own_walk *walk,
                       struct err *e)
{
    AUTO(tree_close_drop) struct tree *tree = NULL;
    if (tree_open(survey->packs, root, &tree, e) < 0)
        return err_code(e);
    return tree_walk(tree, visit_own, walk, e);
}

int survey_walk(struct survey *survey, const struct snapshot_record *record, tree_visitor *visit,
                void *context, struct err *e)
{
    struct own_walk walk = {*survey->keys.project.id ? ORIGIN_OWN : ORIGIN_BASE, visit, context};
    if (walk_volume(survey, &record->root, &walk, e) < 0)
        return err_code(e);
    return record_has_memory(record) ? walk_volume(survey, &record->memory.root, &walk, e) : 0;
}

int survey_open_stored(struct survey *survey, const char *id, struct buf *envelope,
                       struct snapshot_record *out, struct err *e)
{
    char key[STORE_KEY_SIZE];
    const char *owner = survey->inventory.owner;
    int result = store_get(survey->service->store, layout_record_key(key, owner, id),
                           ENVELOPE_LIMIT, envelope, e);
    if (result == -EFBIG)
        return err_set(e, -EBADMSG, "%s is too large to be a record", key);
    if (result < 0)
        return result;
    return record_open(survey->service->keyring, buf_text(envelope), owner, id, out, e);
}
