/*
 * disk_quota.h: turns what is left of a project's overlay and stored quotas into its disks' budget.
 *
 * Trust: overlays are measured by their files, and committed packs by the records. What a server
 *        says of its open packs can only hold back its own project, and a snapshot's commit checks
 *        the quota again. A server whose overlays go on growing past the quota is killed.
 */
#pragma once

#include "catalog/disk_servers.h"

/* Starts the periodic jobs that supervise disk servers and review their budgets each second. */
int disk_quota_start(struct service *service, struct err *e);

/* Reviews the budget of the server's project now: all of it, or only its part for the store. */
int disk_quota_review(struct disk_server *server, struct err *e);
int disk_quota_review_store(struct disk_server *server, struct err *e);

/* Starts a server that was registered, once its project's budget has had a review. */
int disk_quota_start_server(struct disk_server *server, struct disk_spec *spec, struct err *e);

/*
 * Registers and starts a server whose overlays have no row, in a new folder that the caller
 * removes. They count against the quota as a reader's do. After a failure too, `out` may be set.
 */
int disk_quota_start_scratch_server(struct service *service, struct disk_spec *spec,
                                    struct disk_server **out, struct err *e);

/* Adds up the overlays of the project's unsaved disks, and of its disk servers on this host. */
int disk_quota_measure_overlays(struct service *service, const char *project, int64_t *bytes,
                                struct err *e);
