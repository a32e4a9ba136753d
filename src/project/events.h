/*
 * events.h: a project's lifecycle events, which say what has become of its sandboxes.
 *
 * Durability: an event is written in the transaction of the change that it reports, so a crash
 *             leaves both or neither.
 * Order:      ids count up from 1 in each project. The counter is in the project's row, which stays
 *             locked from the count to the commit, so an id is never visible before a lower one.
 * Trust:      every member is the host's own, or the name that the tenant gave.
 */
#pragma once

#include "records/rows.h"
#include "records/signals.h"

/* Each costs a query for every event, and with PostgreSQL one a second. It is for one host. */
#define PROJECT_MAX_FOLLOWERS 100

/* An exclusive sandbox is one request's own business, so it and its sessions make no events. */
int event_add_for_sandbox(struct transaction *transaction, enum event_type type,
                          const struct sandbox_row *sandbox, struct err *e);
/* Reports the status that the session has just moved to. */
int event_add_for_session(struct transaction *transaction, const struct sandbox_row *sandbox,
                          const struct session_row *session, struct err *e);
/* Does nothing for a snapshot that no list shows. */
int event_add_for_snapshot(struct transaction *transaction, enum event_type type,
                           const struct snapshot_row *snapshot, struct err *e);

#define AFTER_UNSET (-1)

struct event_query {
    const char *project;
    const char *sandbox_name; /* NULL for all */
    int64_t after;            /* 0 gives all that are kept, and so does none, unless it follows */
    bool follows;
};

struct event_reader {
    struct db *db;
    char project[ID_SIZE], sandbox_name[NAME_SIZE];
    int64_t position; /* every event up to this id has been given or passed over */
    int64_t newest;   /* as of the last look */
    struct subscription subscription;
};

/*
 * Refuses an `after` whose successor has been purged, or that the project has not reached. `out`
 * starts zeroed. Close it even after a failure.
 */
int event_reader_open(struct db *db, const struct event_query *query, struct event_reader *out,
                      struct err *e);
/*
 * Gives the next batch up to `newest`, as rows of event_table, and returns their count. Refuses if
 * the purge has overtaken the reader.
 */
int event_reader_next(struct event_reader *reader, struct rows *out, struct err *e);
/* For a follower that has read everything: waits for up to a second, and renews `newest`. */
int event_reader_wait(struct event_reader *reader, struct err *e);
void event_reader_close(struct event_reader *reader);
