/* A fork gets a signed record of its own, which points at the same tree as its source's. */
#include "catalog/drives.h"

#include "base/clock.h"
#include "base/text.h"
#include "catalog/drive_states.h"
#include "catalog/snapshots.h"
#include "catalog/source.h"
#include "snapshot/layout.h"

/* A try fails if the source is saved again while it runs. */
enum { FORK_TRIES = 5 };

static struct drive_row draft_fork(const struct drive_row *source, const char *name)
{
    struct drive_row fork = *source;
    id_mint(fork.id, ID_DRIVE);
    TEXT_COPY(fork.name, name);
    TEXT_COPY(fork.parent_id, source->id);
    TEXT_COPY(fork.root_id, *source->root_id ? source->root_id : source->id);
    fork.created_at = fork.updated_at = clock_wall_ms();
    return fork;
}

static int publish_copy(struct service *service, const struct drive_row *source,
                        const struct drive_row *fork, struct intent_marker *marker,
                        struct snapshot_row *out, struct err *e)
{
    AUTO(source_close) struct source state = {0};
    if (source_open_drive(service, source, SOURCE_OF_DISK, &state, e) < 0)
        return err_code(e);
    struct snapshot_record record = state.record;
    TEXT_COPY(record.parent, state.record.id);
    TEXT_COPY(record.sandbox_id, fork->id);
    TEXT_COPY(record.sandbox_name, fork->name);
    return snapshot_publish(service, &record, METHOD_DRIVE, marker, out, e);
}

/* Collection keeps the tree only while some snapshot of it lives, so the source's must still. */
static int check_source(struct transaction *transaction, const struct drive_row *source,
                        struct err *e)
{
    int lives =
        db_exec(transaction->db, "SELECT 1 FROM snapshots WHERE id = $1 AND status = 'created'",
                DB_ARGS(DB_STR(source->snapshot_id)), e);
    if (lives == 0)
        return err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE,
                          "drive %s changed while it was forked; try again", source->name);
    return lives;
}

static int try_fork(struct service *service, const struct drive_row *source,
                    const struct drive_row *fork, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row state = {0};
    AUTO_ROWS struct rows none = {0};
    AUTO(intent_marker_end) struct intent_marker marker = {0}; /* ends after the rollback */
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (publish_copy(service, source, fork, &marker, &state, e) < 0 ||
        transaction_begin(&transaction, service->db, fork->project_id, e) < 0 ||
        check_source(&transaction, source, e) < 0 ||
        drive_insert(&transaction, service, fork, e) < 0 ||
        snapshots_charge(&transaction, service, &state, RECORD_COST, e) < 0 ||
        drive_state_add(&transaction, &state, &none, e) < 0 ||
        transaction_commit(&transaction, e) < 0)
        return err_code(e);
    intent_marker_commit(&marker);
    return 0;
}

int drive_fork(struct service *service, const char *project, const char *source_name,
               const char *name, struct drive_row *out, struct err *e)
{
    struct drive_row source = {0};
    for (int tries = 1;; tries++) {
        if (drive_find(service, project, source_name, &source, e) < 0 ||
            drive_check_name(name, e) < 0 || drive_check_state(&source, e) < 0)
            return err_code(e);
        const struct drive_row fork = draft_fork(&source, name);
        if (try_fork(service, &source, &fork, e) == 0)
            return drive_find(service, project, fork.id, out, e);
        if (e->code != -EAGAIN || !e->reason || tries == FORK_TRIES)
            return err_code(e);
    }
}
