#include "catalog/source.h"

#include "base/log.h"
#include "base/text.h"
#include "project/projects.h"
#include "snapshot/layout.h"

int source_explain_failure(const char *name, struct err *e)
{
    if (e->reason || (e->code != -EBADMSG && e->code != -ENOENT && e->code != -EFBIG))
        return err_code(e);
    /* The cause may quote another project's record, so only the operator sees it. */
    log_error("%s is damaged: %s", name, e->text);
    return err_refuse(e, -EINVAL, REFUSED_SNAPSHOT_DAMAGED,
                      "%s is damaged: what is stored does not match what was signed. The operator "
                      "can find the cause with `firsthand fsck`",
                      name);
}

static int check_stored_copy(struct service *service, const struct snapshot_row *row,
                             const char *project, struct err *e)
{
    char key[STORE_KEY_SIZE];
    AUTO_BUF struct buf stored = {0};
    if (store_get(service->store, layout_record_key(key, project, row->id), ENVELOPE_LIMIT, &stored,
                  e) < 0)
        return err_code(e);
    if (!text_equal(buf_text(&stored), row->envelope))
        return err_set(e, -EBADMSG, "its record in the store differs from the database's");
    return 0;
}

static int open_snapshot(struct service *service, const char *project, const char *id,
                         enum source_need need, struct snapshot_record *out, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    int found = row_get(service->db, &snapshot_table, id, &row, e);
    if (found <= 0)
        return found < 0 ? found : err_set(e, -ENOENT, "it has no row");
    if (record_open(service->keyring, row.envelope, project, id, out, e) < 0)
        return err_code(e);
    return need == SOURCE_PUBLISHED ? check_stored_copy(service, &row, project, e) : 0;
}

static int open_image(struct service *service, const char *id, struct snapshot_record *record,
                      struct source *out, struct err *e)
{
    AUTO(image_row_clear) struct image_row row = {0};
    int found = row_get(service->db, &image_table, id, &row, e);
    if (found <= 0)
        return found < 0 ? found : err_set(e, -ENOENT, "its image %s has no row", id);
    if (record_open(service->keyring, row.envelope, id, id, record, e) < 0 ||
        keyring_unwrap(service->keyring, id, row.wrapped_keys, &out->content.image.keys, e) < 0)
        return err_wrap(e, "image %s", id);
    TEXT_COPY(out->content.image.id, id);
    out->image_config = TAKE(row.config);
    return 0;
}

static int open_parts(struct service *service, const char *project_id, const char *snapshot_id,
                      const char *image_id, enum source_need need, struct source *out,
                      struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(service, project_id, &project, e) < 0 ||
        keyring_unwrap(service->keyring, project_id, project.wrapped_keys,
                       &out->content.project.keys, e) < 0)
        return err_code(e);
    TEXT_COPY(out->content.project.id, project_id);
    if (!*snapshot_id)
        return open_image(service, image_id, &out->record, out, e);

    struct snapshot_record image;
    if (open_snapshot(service, project_id, snapshot_id, need, &out->record, e) < 0 ||
        open_image(service, out->record.image, &image, out, e) < 0)
        return err_code(e);
    if (!text_equal(image.image_checksum, out->record.image_checksum))
        return err_set(e, -EBADMSG, "image %s is not the one that it was made on", image.id);
    return 0;
}

/* `drive_id` is NULL for anything but a drive. */
static int check_binding(const struct snapshot_record *record, const char *drive_id, struct err *e)
{
    if (drive_id ? text_equal(record->sandbox_id, drive_id) : !record_is_of_drive(record))
        return 0;
    return err_set(e, -EBADMSG, "%s was signed for %s", record->id, record->sandbox_id);
}

int source_open(struct service *service, const char *project, const char *snapshot_id,
                const char *image_id, enum source_need need, struct source *out, struct err *e)
{
    TEXT_COPY(out->content.name, *snapshot_id ? snapshot_id : image_id);
    if (open_parts(service, project, snapshot_id, image_id, need, out, e) < 0 ||
        check_binding(&out->record, NULL, e) < 0)
        return source_explain_failure(out->content.name, e);
    out->content.root = out->record.root;
    TEXT_COPY(out->shown_as, out->content.name);
    return 0;
}

int source_open_drive(struct service *service, const struct drive_row *drive, enum source_need need,
                      struct source *out, struct err *e)
{
    const char *state = drive->snapshot_id;
    TEXT_COPY(out->content.name, *state ? state : drive->image_id);
    TEXT_FORMAT(out->shown_as, "drive %s", drive->name);
    if (open_parts(service, drive->project_id, state, drive->image_id, need, out, e) < 0 ||
        (*state && check_binding(&out->record, drive->id, e) < 0))
        return source_explain_failure(out->shown_as, e);
    out->content.root = out->record.root;
    return 0;
}

void source_close(struct source *source)
{
    content_source_wipe(&source->content);
    json_decref(TAKE(source->image_config));
}
