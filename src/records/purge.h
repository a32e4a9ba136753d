/*
 * purge.h: deletes the rows that are only history, once they are too old or too many.
 *
 * Those are ended sessions and builds, deleted and failed snapshots, dead tokens and sign-ins,
 * activity, events and lost hosts. A row that anything still relies on stays. Each call deletes one
 * batch of each kind, so that other writers get their turns, and returns how many rows that was;
 * call it again until that is 0.
 */
#pragma once

#include "records/db.h"

int purge_old_rows(struct db *db, int64_t now, struct err *e);

/* For each kind, the time of a project's newest row that is past the limit, or 0. */
struct purge_cutoffs {
    int64_t sessions, snapshots, activity;
    int64_t events; /* an id, which goes by their age too */
};

int purge_find_cutoffs(struct db *db, const char *project, int64_t now, struct purge_cutoffs *out,
                       struct err *e);
/* A session whose logs a live host still has stays, until that host has cleared them. */
int purge_excess_rows(struct db *db, const char *project, const struct purge_cutoffs *cutoffs,
                      struct err *e);
