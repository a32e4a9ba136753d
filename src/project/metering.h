/*
 * metering.h: what each project has used, by the minute and by its sandboxes' tags.
 *
 * A row of `metering` has the amounts of one minute and one set of tags. Storage is kept as its
 * changes, so that data which only lies there adds no rows. `stored_lag` is each change times the
 * seconds by which it came after its row's start, which keeps the sum over time exact.
 *
 * Trust:      the host has measured every amount. The tags are the tenant's own, and decide only
 *             how its project's total is divided.
 * Durability: an amount is added in the transaction that marks it as metered in its own row, so it
 *             counts exactly once, whichever host or daemon does it.
 */
#pragma once

#include "base/clock.h"
#include "records/rows.h"

/* The start of the minute that holds a time. */
static inline int64_t metering_minute(int64_t at)
{
    return at - at % MINUTE_MS;
}

/*
 * Adds what the session's row shows beyond what has been metered, spread evenly over the time up to
 * `until`. The caller then writes the row.
 */
int metering_add_session(struct transaction *transaction, struct session_row *session,
                         int64_t until, struct err *e);

/* Adds a new snapshot's cost under its sandbox's tags, and notes both in the row to be inserted. */
int metering_add_snapshot(struct transaction *transaction, struct snapshot_row *snapshot,
                          int64_t cost, struct err *e);
/* Takes a snapshot's cost off its tags. The project has it until collection frees it. */
int metering_release_snapshot(struct transaction *transaction, struct snapshot_row *snapshot,
                              struct err *e);
/* Notes any other change to a project's stored bytes. */
int metering_add_stored(struct transaction *transaction, const char *project, int64_t change,
                        struct err *e);

/* For a project that is being deleted: meters its running sessions, and ends its storage. */
int metering_end_project(struct transaction *transaction, const char *project, struct err *e);

/* These are for the statements of metering*.c. The first takes a row's key and its amounts. */
#define METERING_INSERT                                                                            \
    "INSERT INTO metering (project_id, at, tag_set, cpu_ms, vcpu_ms, memory_mib_ms, ingress,"      \
    " egress, sessions, stored_change, stored_lag) "
#define METERING_SUM(column) column " = metering." column " + excluded." column
/* clang-format off */
#define METERING_OR_ADD                                                                            \
    " ON CONFLICT (project_id, at, tag_set) DO UPDATE SET "                                        \
    METERING_SUM("cpu_ms") "," METERING_SUM("vcpu_ms") "," METERING_SUM("memory_mib_ms") ","       \
    METERING_SUM("ingress") "," METERING_SUM("egress") "," METERING_SUM("sessions") ","            \
    METERING_SUM("stored_change") "," METERING_SUM("stored_lag")
/* clang-format on */
#define METERING_USE_SUMS                                                                          \
    "SUM(cpu_ms), SUM(vcpu_ms), SUM(memory_mib_ms), SUM(ingress), SUM(egress), SUM(sessions)"
