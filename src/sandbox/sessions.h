/*
 * sessions.h: a session's row, and the moves that its status may make.
 *
 *   pending -> running -> stopping ------> stopped
 *      |          |  '--> snapshotting --> stopped
 *      '-> failed '----------------------> stopped   (found after a crash, or on a lost host)
 */
#pragma once

#include "service/service.h"

#define STOP_REQUESTED "requested"
#define STOP_SNAPSHOT "snapshot"
#define STOP_PAUSED "paused"
#define STOP_TIMEOUT "timeout"
#define STOP_ERROR "error"
#define STOP_SHUTDOWN "shutdown"
#define STOP_HOST_LOST "host_lost"
#define STOP_START_FAILED "start_failed"
#define STOP_OPERATOR "operator"

/* Another project's session is refused exactly as one that does not exist. */
int session_find(struct service *service, const char *project, const char *id,
                 struct session_row *out, struct err *e);
#define err_unknown_session(e, id) err_not_found(e, "this project has no session %.64s", id)

/* The refusal for a call that needs the session running, by the status that it has instead. */
static inline int session_refuse(enum status status, struct err *e)
{
    switch (status) {
    case STATUS_STOPPED:
        return err_refuse(e, -ESTALE, REFUSED_SESSION_STOPPED,
                          "the session has stopped; resume it");
    case STATUS_FAILED:
        return err_refuse(e, -ESTALE, REFUSED_SESSION_FAILED, "the session failed to start");
    case STATUS_SNAPSHOTTING:
        return err_refuse(e, -EBUSY, REFUSED_SESSION_SNAPSHOTTING,
                          "the session is being snapshotted");
    default:
        return err_refuse(e, -EBUSY, REFUSED_SESSION_BUSY, "the session is starting or stopping");
    }
}

/* Logs a failure that no request waits for. A refusal, such as a full quota, is only a warning. */
void session_log_failure(const char *id, const struct err *e);

/* Returns the `delete_at` that follows from the end, or the stop in progress, of this session. */
#define DELETE_AT_ONCE 1
int64_t sandbox_deletion_time(const struct sandbox_row *sandbox, const struct session_row *session);

/* Returns how long a session that has ended ran, which is 0 if it never did. */
int64_t session_duration(const struct session_row *session);

/*
 * Checks the move, and writes the row and its sandbox's copy of it. The caller sets the time of the
 * move, except for an end that nobody saw.
 */
int session_move(struct transaction *transaction, struct session_row *session, enum status next,
                 struct err *e);
/* Writes the row and its sandbox's copy, for a change that leaves the status alone. */
int session_save(struct transaction *transaction, struct session_row *session, struct err *e);
