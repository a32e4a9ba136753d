/*
 * drives.h: a project's drives: named disks that outlive the sandboxes that mount them.
 *
 * Another project's drive is refused exactly as one that does not exist. Each `out` is a row of
 * drive_view.
 *
 * Trust: the rows of the `disks` table say who holds a drive. No guest is asked.
 */
#pragma once

#include "base/units.h"
#include "service/service.h"

#define DRIVE_MIN_SIZE ((int64_t)(64 * MIB))
#define DRIVE_MAX_SIZE ((int64_t)(4 * TIB))
#define DRIVE_DEFAULT_SIZE ((int64_t)TIB) /* or the disk-size quota, if that is less */

struct drive_spec {
    const char *name;
    int64_t size;       /* 0 for the default, or for whatever an existing drive has */
    const char *region; /* only a label; it may be NULL */
};

/* Returns 1 if it made the drive, and 0 if that existed. Another size is refused with -EEXIST. */
int drive_get_or_create(struct service *service, const char *project, const struct drive_spec *spec,
                        struct drive_row *out, struct err *e);
/* Takes a name or an id. Refuses with -ENOENT. */
int drive_find(struct service *service, const char *project, const char *name,
               struct drive_row *out, struct err *e);
/* Makes a drive that starts from the last saved state of `source`, and shares its blocks. */
int drive_fork(struct service *service, const char *project, const char *source, const char *name,
               struct drive_row *out, struct err *e);
/* Refuses with REFUSED_DRIVE_ATTACHED while a session may write to it. Unsaved work goes too. */
int drive_delete(struct service *service, const char *project, const char *name,
                 struct drive_row *out, struct err *e);

/* Refuses a name that is not 1 to 64 letters, digits, '_' and '-', or that looks like an id. */
int drive_check_name(const char *name, struct err *e);
/* Adds the row within the project's quotas. Refuses a name that is taken with -EEXIST. */
int drive_insert(struct transaction *transaction, struct service *service,
                 const struct drive_row *drive, struct err *e);
int drives_count(struct db *db, const char *project, int64_t *count, struct err *e);

/* Finds the disk that holds the drive, which may be unsaved. Returns 1, or 0 if there is none. */
int drive_find_holder(struct db *db, const char *drive_id, struct disk_row *out, struct err *e);
/* The refusal for a drive that has a holder. */
int drive_refuse_attached(const struct drive_row *drive, struct err *e);
/* Refuses a drive that was never saved, or whose state the store has lost. */
int drive_check_state(const struct drive_row *drive, struct err *e);
