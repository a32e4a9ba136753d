/* machine_disks.h: puts a machine together with its disks, for a session or for a reader. */
#pragma once

#include "catalog/working_disk.h"

/* Refuses a disk that this host's runtime may not mount, or that is past the project's quota. */
int machine_check_source(struct service *service, const struct project_row *project,
                         const struct source *source, struct err *e);
/* The refusal for `what`, a disk that the host's own kernel must not parse. */
int refuse_guest_written(const char *what, struct err *e);

/*
 * Reserves a machine, and starts a server for each of `count` disks. Their sizes go into `spec`.
 * Call machine_take_apart after a failure too.
 */
int machine_assemble(struct service *service, struct machine_spec *spec,
                     const struct working_disk_spec *wanted, size_t count, struct machine **machine,
                     struct working_disk *disks, struct err *e);
/* As machine_start, but a disk from `source` that does not mount is a refusal. */
int machine_boot(struct machine *machine, const struct source *source, int *channel_fd,
                 struct err *e);
void machine_take_apart(struct machine **machine, struct working_disk *disks, size_t count);
