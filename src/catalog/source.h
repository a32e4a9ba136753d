/*
 * source.h: from a snapshot's id to content that may be read.
 *
 * This is the check before every restore, fork, export and verify. The rows only say where to
 * look: the disk, its image and its writer are all taken from the signed record, whose project and
 * id must be the ones asked for.
 */
#pragma once

#include "service/service.h"
#include "snapshot/content.h"
#include "snapshot/record.h"

struct source {
    struct content_source content;
    struct snapshot_record record; /* the snapshot's, or the image's if there is no snapshot */
    json_t *image_config;
    char shown_as[NAME_SIZE]; /* in messages for the tenant */
};

enum source_need {
    SOURCE_PUBLISHED, /* the store must hold the same record as the database */
    SOURCE_OF_DISK,   /* it lies beneath overlays, so it may have been deleted */
};

/* `snapshot_id` is "" to start from `image_id`. Damage is a refusal that names the snapshot. */
int source_open(struct service *service, const char *project, const char *snapshot_id,
                const char *image_id, enum source_need need, struct source *out, struct err *e);
/* The same for the drive's `snapshot_id` or `image_id`. A state must have been signed for it. */
int source_open_drive(struct service *service, const struct drive_row *drive, enum source_need need,
                      struct source *out, struct err *e);
void source_close(struct source *source);

/* Turns a failure to read a snapshot or an image into what its tenant is told. */
int source_explain_failure(const char *name, struct err *e);
