#include "gc/collect.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/pause_point.h"
#include "base/units.h"
#include "catalog/intent_marker.h"
#include "gc/expiry.h"
#include "gc/survey.h"
#include "project/metering.h"
#include "project/projects.h"
#include "snapshot/layout.h"

struct collector {
    struct service *service;
    struct collection *result;
    struct rows projects;
    struct survey *surveys; /* one for each project */
    json_t *images_in_use;
};

static void collector_free(struct collector *gc)
{
    for (size_t i = 0; gc->surveys && i < gc->projects.count; i++)
        survey_free(&gc->surveys[i]);
    free(gc->surveys);
    rows_free(&gc->projects);
    json_decref(gc->images_in_use);
}

static int mark_entry(void *inventory, enum entry_type type, const struct ref *ref,
                      uint64_t first_block, struct err *e)
{
    if (inventory_is_marked(inventory, &ref->locator))
        return TREE_PRUNE;
    inventory_mark(inventory, &ref->locator);
    return TREE_DESCEND;
}

static int mark_record(struct collector *gc, struct survey *survey,
                       const struct snapshot_record *record, struct err *e)
{
    if (service_is_closing(gc->service))
        return err_set(e, -ECANCELED, "the daemon is stopping");
    if (json_object_set_new(gc->images_in_use, record->image, json_true()) < 0)
        return err_no_memory(e);
    return survey_walk(survey, record, mark_entry, &survey->inventory, e);
}

static int mark_needed(struct collector *gc, struct survey *survey, const char *id, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    struct snapshot_record record;
    int found = row_get(gc->service->db, &snapshot_table, id, &row, e);
    if (found <= 0)
        return found < 0 ? found : err_set(e, -ENOENT, "it has no row");
    if (record_open(gc->service->keyring, row.envelope, survey->inventory.owner, id, &record, e) <
        0)
        return err_code(e);
    return mark_record(gc, survey, &record, e);
}

/*
 * A record in the store that no needed snapshot accounts for. Its row may say that it is deleted,
 * which sets `dead`. If it has no row it may be all that is left after a lost database, so its
 * blocks stay; but one that is not whole holds nothing up.
 */
static int mark_unaccounted(struct collector *gc, struct survey *survey, const char *id, bool *dead,
                            struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    AUTO_BUF struct buf envelope = {0};
    struct snapshot_record record;
    int found = row_get(gc->service->db, &snapshot_table, id, &row, e);
    *dead = found > 0 && row.status != SNAPSHOT_CREATED;
    if (found < 0 || *dead)
        return found;
    int result = survey_open_stored(survey, id, &envelope, &record, e);
    if (result == 0)
        result = mark_record(gc, survey, &record, e);
    gc->result->unlisted_records += result >= 0 && !found;
    return result == -EBADMSG || result == -ENOENT ? 0 : result;
}

/* Leaves in the inventory's `records` only those that are to be removed. */
static int mark_project(struct collector *gc, const struct project_row *project,
                        struct survey *survey, struct err *e)
{
    const char *id;
    json_t *unused;
    void *next;
    if (project->deleted_at)
        return inventory_take(gc->service->store, project->id, &survey->inventory, e);
    if (survey_project(gc->service, project, survey, e) < 0)
        return err_code(e);
    json_object_foreach (survey->needed, id, unused) {
        if (mark_needed(gc, survey, id, e) < 0)
            return err_wrap(e, "%s", id);
        survey->kept_records += json_object_del(survey->inventory.records, id) == 0;
    }
    /* These come last, because a failed walk leaves marked nodes with unmarked children. */
    json_object_foreach_safe (survey->inventory.records, next, id, unused) {
        bool dead;
        if (mark_unaccounted(gc, survey, id, &dead, e) < 0)
            return err_wrap(e, "%s", id);
        if (!dead)
            json_object_del(survey->inventory.records, id);
    }
    pack_reader_rest(survey->packs);
    json_decref(TAKE(survey->needed));
    return 0;
}

static int remove_dead(struct collector *gc, struct inventory *inventory, struct err *e)
{
    struct store *store = gc->service->store;
    char key[STORE_KEY_SIZE];
    const char *id;
    json_t *unused;
    json_object_foreach (inventory->records, id, unused) {
        if (store_delete(store, layout_record_key(key, inventory->owner, id), e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; i < inventory->pack_count; i++) {
        struct listed_pack *pack = &inventory->packs[i];
        if (pack->open || pack->needed)
            continue;
        if (store_delete(store, layout_pack_key(key, inventory->owner, &pack->id), e) < 0)
            return err_code(e);
        gc->result->packs_removed++;
        gc->result->freed_bytes += (int64_t)pack->size;
    }
    return store_clear_drafts(store, layout_owner_prefix(key, inventory->owner), e);
}

static int rewrite_if_mostly_dead(struct collector *gc, const struct survey *survey,
                                  struct listed_pack *listed, struct err *e)
{
    AUTO(pack_close_drop) struct pack *pack = NULL;
    bool live[PACK_MAX_ENTRIES] = {0};
    uint64_t live_bytes = 0, dead_bytes = 0, new_size;
    if (pack_open(gc->service->store, survey_owner(survey), &listed->id, &pack, e) < 0)
        return err_code(e);
    const struct pack_index *index = pack_index(pack);
    for (uint32_t i = 0; i < index->count; i++) {
        live[i] = pack_entry_is_marked(listed, index->slots[i].entry);
        *(live[i] ? &live_bytes : &dead_bytes) += index->slots[i].length;
    }
    if (dead_bytes <= live_bytes)
        return 0;
    if (pack_rewrite(pack, live, &new_size, e) < 0)
        return err_code(e);
    gc->result->packs_rewritten++;
    gc->result->freed_bytes += (int64_t)listed->size - (int64_t)new_size;
    listed->size = new_size;
    return 0;
}

/* Sets the project's count to what was measured, plus what it has committed since. */
static int record_stored_bytes(struct collector *gc, const struct survey *survey, int64_t measured,
                               struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    gc->result->stored_bytes += measured;
    int64_t change = measured - survey->stored_bytes;
    if (change == 0)
        return 0;
    if (transaction_begin(&transaction, gc->service->db, survey->inventory.owner, e) < 0)
        return err_code(e);
    int changed = db_exec(gc->service->db,
                          "UPDATE projects SET stored_bytes = stored_bytes + $2"
                          " WHERE id = $1 AND stored_bytes + $2 >= 0 AND deleted_at = 0",
                          DB_ARGS(DB_STR(survey->inventory.owner), DB_INT(change)), e);
    if (changed < 0 ||
        (changed && metering_add_stored(&transaction, survey->inventory.owner, change, e) < 0))
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int compact(struct collector *gc, struct survey *survey, struct err *e)
{
    int64_t measured = survey->kept_records * RECORD_COST;
    for (size_t i = 0; i < survey->inventory.pack_count; i++) {
        struct listed_pack *pack = &survey->inventory.packs[i];
        if (pack->open || !pack->needed)
            continue;
        int result =
            service_is_closing(gc->service) ? 0 : rewrite_if_mostly_dead(gc, survey, pack, e);
        /* With no room for the copy, or a damaged index, the pack simply stays as it is. */
        if (result == -ENOSPC || result == -EBADMSG || result == -ESTALE)
            log_warning("a pack of %s was not rewritten: %s", survey->inventory.owner, e->text);
        else if (result < 0)
            return result;
        measured += layout_object_cost(pack->size);
    }
    return record_stored_bytes(gc, survey, measured, e);
}

/* CROSS JOIN makes SQLite start from the few disks, and not from every session. */
#define IMAGE_IS_UNUSED                                                                            \
    "name = '' AND node_id = ''"                                                                   \
    " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE image_id = images.id)"                         \
    " AND NOT EXISTS (SELECT 1 FROM drives WHERE image_id = images.id)"                            \
    " AND NOT EXISTS (SELECT 1 FROM disks CROSS JOIN sessions"                                     \
    "  WHERE sessions.id = session_id AND image_id = images.id)"                                   \
    " AND NOT EXISTS (SELECT 1 FROM snapshots WHERE image_id = images.id AND status = 'created')"

/* Its record is withdrawn first and its row goes last, so a crash between leaves it to be found. */
static int remove_image(struct collector *gc, const char *id, struct err *e)
{
    struct db *db = gc->service->db;
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(inventory_free) struct inventory inventory = {0};
    if (transaction_begin_alone(&transaction, db, e) < 0)
        return err_code(e);
    int unused = db_exec(db, "UPDATE images SET envelope = '' WHERE id = $1 AND " IMAGE_IS_UNUSED,
                         DB_ARGS(DB_STR(id)), e);
    if (unused <= 0)
        return unused;
    if (transaction_commit(&transaction, e) < 0 ||
        inventory_take(gc->service->store, id, &inventory, e) < 0 ||
        remove_dead(gc, &inventory, e) < 0)
        return err_code(e);
    gc->result->images_removed++;
    return db_exec(db, "DELETE FROM images WHERE id = $1", DB_ARGS(DB_STR(id)), e);
}

static int remove_unused_images(struct collector *gc, struct err *e)
{
    AUTO_JSON json_t *unused = json_object();
    const char *id;
    json_t *value;
    if (db_run(gc->service->db, "SELECT id FROM images WHERE " IMAGE_IS_UNUSED, NULL,
               db_collect_keys, unused, e) < 0)
        return err_code(e);
    json_object_foreach (unused, id, value) {
        if (!json_object_get(gc->images_in_use, id) && remove_image(gc, id, e) < 0)
            return err_wrap(e, "removing image %s", id);
    }
    return 0;
}

static int mark_all(struct collector *gc, struct err *e)
{
    if (rows_select(gc->service->db, &project_table, "", NULL, &gc->projects, e) < 0)
        return err_code(e);
    gc->surveys = calloc(gc->projects.count + 1, sizeof *gc->surveys);
    if (!gc->surveys)
        return err_no_memory(e);
    for (size_t i = 0; i < gc->projects.count; i++) {
        const struct project_row *project = rows_at(&gc->projects, i);
        if (mark_project(gc, project, &gc->surveys[i], e) == 0)
            continue;
        /* A project that was deleted meanwhile needs nothing. The next collection clears it. */
        if (!project_is_deleted(gc->service, project->id))
            return err_wrap(e, "project %s", project->name);
        survey_free(&gc->surveys[i]);
        gc->surveys[i] = (struct survey){0};
    }
    return 0;
}

int collect(struct service *service, struct collection *out, struct err *e)
{
    LOCKED(&service->gc->lock);
    AUTO(collector_free)
    struct collector gc = {.service = service, .result = out, .images_in_use = json_object()};
    *out = (struct collection){0};
    if (expiry_delete_snapshots(service, e) < 0)
        log_warning("expired snapshots wait for the next collection: %s", e->text);
    if (intent_marker_sweep(service, e) < 0)
        log_warning("%s", e->text);
    if (mark_all(&gc, e) < 0)
        return err_wrap(e, "nothing was removed, because marking failed (see `firsthand fsck`)");
    pause_point("collect-before-sweep");

    for (size_t i = 0; i < gc.projects.count; i++) {
        struct inventory *inventory = &gc.surveys[i].inventory;
        if (*inventory->owner && remove_dead(&gc, inventory, e) < 0)
            return err_code(e);
    }
    if (remove_unused_images(&gc, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < gc.projects.count; i++) {
        if (compact(&gc, &gc.surveys[i], e) < 0 &&
            !project_is_deleted(service, gc.surveys[i].inventory.owner))
            return err_code(e);
    }
    service->meters.collections++;
    service->meters.collected_bytes += (uint64_t)out->freed_bytes;
    char freed[UNITS_TEXT_SIZE];
    log_info("collection freed %s: %" PRId64 " packs removed, %" PRId64 " rewritten",
             size_format(freed, (uint64_t)out->freed_bytes), out->packs_removed,
             out->packs_rewritten);
    return 0;
}
