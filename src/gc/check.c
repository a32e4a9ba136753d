#include "gc/check.h"

#include <string.h>

#include "base/text.h"
#include "catalog/snapshots.h"
#include "gc/rebuild.h"
#include "gc/survey.h"
#include "gc/verify.h"
#include "project/activity.h"
#include "project/projects.h"
#include "snapshot/layout.h"

enum { MAX_LISTED = 10000 };

struct check {
    struct service *service;
    struct check_options options;
    json_t *findings, *notes, *recovered;
    json_int_t finding_count, snapshots, packs;
    int64_t blocks;
    const char *owner, *owner_name; /* the one in hand */
};

static void add_to(const struct check *check, json_t *list, const char *object, const char *problem)
{
    if (json_array_size(list) < MAX_LISTED)
        json_array_append_new(list, json_pack("{ss ss ss so}", "owner", check->owner, "ownerName",
                                              check->owner_name, "object", object, "problem",
                                              json_string_lossy(problem, strlen(problem))));
}

/* Damage becomes a finding. Any other failure says nothing about the data, and ends the check. */
static int judge(struct check *check, int result, const char *object, struct err *e)
{
    if (result >= 0 || project_is_deleted(check->service, check->owner))
        return 0;
    if (result != -EBADMSG && result != -ENOENT && result != -EIO)
        return err_wrap(e, "checking %s", object);
    check->finding_count++;
    add_to(check, check->findings, object, e->text);
    return 0;
}

/* Only the operator knows whether it was deleted after a backup of the database, or is lost. */
static int handle_missing(struct check *check, const char *id, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    if (!check->options.drop_missing)
        return err_set(e, -ENOENT,
                       "the store does not hold its record; put that back, or use --drop-missing");
    if (snapshot_delete_lost(check->service, check->owner, id, &row, e) < 0)
        return err_code(e);
    activity_note(check->service, check->owner, ACTOR_OPERATOR, "snapshot.delete", id);
    add_to(check, check->notes, id, "the store did not hold its record, so it is now deleted");
    return 0;
}

static int verify_published(struct check *check, struct survey *survey, struct snapshot_row *row,
                            struct err *e)
{
    AUTO_BUF struct buf stored = {0};
    struct snapshot_record record;
    int opened = survey_open_stored(survey, row->id, &stored, &record, e);
    if (opened == -ENOENT)
        return handle_missing(check, row->id, e);
    if (opened < 0)
        return err_wrap(e, "its record in the store");
    if (!rebuild_row_matches(row, &record, stored.bytes)) {
        if (!check->options.rebuild)
            return err_set(e, -EBADMSG,
                           "its row differs from its signed record; --rebuild mends that");
        if (rebuild_mend_row(check->service, &record, stored.bytes, e) < 0)
            return err_code(e);
        add_to(check, check->notes, row->id, "its row was put right from its signed record");
    }
    if (db_exec(check->service->db, "SELECT 1 FROM images WHERE id = $1 AND envelope <> ''",
                DB_ARGS(DB_STR(record.image)), e) == 0)
        return err_set(e, -ENOENT, "its base image %s is gone", record.image);
    return verify_tree(survey, &record, &check->blocks, e);
}

static int verify_needed(struct check *check, struct survey *survey, const char *id, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    struct snapshot_record record;
    int found = row_get(check->service->db, &snapshot_table, id, &row, e);
    if (found <= 0)
        return found < 0 ? found : err_set(e, -ENOENT, "a disk is built on it, but it has no row");
    if (row.status == SNAPSHOT_CREATED) {
        struct err ignored;
        int result = verify_published(check, survey, &row, e);
        /* The tenant may have deleted the snapshot meanwhile. */
        if (result < 0 && row_get(check->service->db, &snapshot_table, id, &row, &ignored) >= 0 &&
            row.status != SNAPSHOT_CREATED)
            return 0;
        return result;
    }
    if (record_open(check->service->keyring, row.envelope, check->owner, id, &record, e) < 0)
        return err_code(e);
    return verify_tree(survey, &record, &check->blocks, e);
}

/* A record in the store that no needed snapshot accounts for. */
static int check_unaccounted(struct check *check, struct survey *survey, const char *id,
                             struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    AUTO_BUF struct buf envelope = {0};
    struct snapshot_record record;
    int found = row_get(check->service->db, &snapshot_table, id, &row, e);
    if (found < 0 ||
        (found && (row.status != SNAPSHOT_CREATED || text_equal(row.project_id, check->owner))))
        return found;
    int result = survey_open_stored(survey, id, &envelope, &record, e);
    if (result < 0)
        return result == -ENOENT ? 0
                                 : err_wrap(e, "a record in the store that is not this project's");
    if (found)
        return verify_published(check, survey, &row, e);

    result = verify_tree(survey, &record, &check->blocks, e);
    if (result == -EBADMSG) {
        add_to(check, check->notes, id, "the record of a snapshot that was never finished");
        return 0;
    }
    if (result == 0 && check->options.rebuild)
        result = rebuild_add_row(check->service, &record, envelope.bytes, e);
    if (result > 0)
        json_array_append_new(check->recovered, json_string(id));
    else if (result == 0)
        add_to(check, check->notes, id,
               record_is_of_drive(&record)
                   ? "a drive's whole, signed state with no row; --rebuild brings it back"
                   : "a whole, signed snapshot with no row; --rebuild lists it");
    return result;
}

static int check_packs(struct check *check, struct survey *survey, struct err *e)
{
    const struct inventory *inventory = &survey->inventory;
    for (size_t i = 0; i < inventory->pack_count; i++) {
        AUTO(pack_close_drop) struct pack *pack = NULL;
        char key[STORE_KEY_SIZE];
        const struct pack_id *id = &inventory->packs[i].id;
        if (inventory->packs[i].open)
            continue;
        check->packs++;
        if (judge(check, pack_open(check->service->store, survey_owner(survey), id, &pack, e),
                  layout_pack_key(key, inventory->owner, id), e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; i < json_array_size(inventory->strays); i++)
        add_to(check, check->notes, json_string_value(json_array_get(inventory->strays, i)),
               "Firsthand did not write this, and leaves it alone");
    return 0;
}

static int check_project(struct check *check, const struct project_row *project, struct err *e)
{
    AUTO(survey_free) struct survey survey = {0};
    const char *id;
    json_t *unused;
    check->owner = project->id;
    check->owner_name = project->name;
    int surveyed = survey_project(check->service, project, &survey, e);
    if (surveyed < 0)
        return judge(check, surveyed, project->id, e);
    json_object_foreach (survey.needed, id, unused) {
        check->snapshots++;
        if (judge(check, verify_needed(check, &survey, id, e), id, e) < 0)
            return err_code(e);
    }
    json_object_foreach (survey.inventory.records, id, unused) {
        if (!json_object_get(survey.needed, id) &&
            judge(check, check_unaccounted(check, &survey, id, e), id, e) < 0)
            return err_code(e);
    }
    return check_packs(check, &survey, e);
}

static int check_image(struct check *check, const struct image_row *image, struct err *e)
{
    AUTO(survey_free) struct survey survey = {0};
    AUTO_BUF struct buf stored = {0};
    struct snapshot_record record;
    check->owner = image->id;
    check->owner_name = *image->name ? image->name : "(a removed image)";
    int result = survey_image(check->service, image, &survey, e);
    if (result < 0)
        return judge(check, result, image->id, e);
    result = survey_open_stored(&survey, image->id, &stored, &record, e);
    if (result == 0 && !text_equal(stored.bytes, image->envelope))
        result = err_set(e, -EBADMSG, "its row differs from its signed record");
    if (result == 0)
        result = verify_tree(&survey, &record, &check->blocks, e);
    return judge(check, result, image->id, e) < 0 ? err_code(e) : check_packs(check, &survey, e);
}

static int note_owner(void *owners, const char *key, uint64_t size, struct err *e)
{
    const char *owner = strchr(key, '/') + 1;
    return json_object_setn_new(owners, owner, strcspn(owner, "/"), json_true()) < 0
               ? err_no_memory(e)
               : 0;
}

/* A project's key is in its row, so without that row nothing of it can be read or rebuilt. */
static int check_unknown_projects(struct check *check, struct err *e)
{
    AUTO_JSON json_t *owners = json_object();
    json_t *unused;
    if (store_list(check->service->store, "projects/", note_owner, owners, e) < 0)
        return err_code(e);
    check->owner_name = "(unknown)";
    json_object_foreach (owners, check->owner, unused) {
        int known = db_exec(check->service->db, "SELECT 1 FROM projects WHERE id = $1",
                            DB_ARGS(DB_STR(check->owner)), e);
        if (known == 0)
            known = err_set(e, -ENOENT,
                            "the store holds a project that the database does not; "
                            "restore a later backup of the database");
        if (judge(check, known, check->owner, e) < 0)
            return err_code(e);
    }
    return 0;
}

int check_everything(struct service *service, struct check_options options, json_t **out,
                     struct err *e)
{
    LOCKED(&service->gc->lock);
    AUTO_ROWS struct rows projects = {0}, images = {0};
    AUTO_JSON json_t *findings = json_array(), *notes = json_array(), *recovered = json_array();
    struct check check = {service, options, findings, notes, .recovered = recovered};
    if (rows_select(service->db, &image_table, "WHERE envelope <> ''", NULL, &images, e) < 0 ||
        rows_select(service->db, &project_table, "WHERE deleted_at = 0", NULL, &projects, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < images.count; i++) {
        if (check_image(&check, rows_at(&images, i), e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; i < projects.count; i++) {
        if (check_project(&check, rows_at(&projects, i), e) < 0)
            return err_code(e);
    }
    if (check_unknown_projects(&check, e) < 0)
        return err_code(e);
    *out = json_pack("{sb s{sI sI sI sI sI} sI sO sO sO}", "clean", check.finding_count == 0,
                     "checked", "projects", (json_int_t)projects.count, "images",
                     (json_int_t)images.count, "snapshots", check.snapshots, "packs", check.packs,
                     "blocks", check.blocks, "findingCount", check.finding_count, "findings",
                     findings, "notes", notes, "recovered", recovered);
    return *out ? 0 : err_no_memory(e);
}
