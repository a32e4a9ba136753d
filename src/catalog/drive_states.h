/*
 * drive_states.h: a drive's content, which is one signed snapshot at a time.
 *
 * A state's record names its drive where another snapshot's names its sandbox. So no edit of a row
 * can pass a state off as a sandbox's snapshot, or as another drive's.
 */
#pragma once

#include "service/service.h"

/*
 * Inserts the row, and makes it the state of the drive that it names. The caller removes the
 * records of `retired` after the commit.
 */
int drive_state_add(struct transaction *transaction, const struct snapshot_row *state,
                    struct rows *retired, struct err *e);
/* Marks the drive's state as deleted. Its blocks stay while a disk or another state needs them. */
int drive_states_retire(struct transaction *transaction, const char *drive_id, struct rows *retired,
                        struct err *e);
