/*
 * intent_marker.h: takes back the signed record of a snapshot whose row was never committed.
 *
 * A record with no row looks just like one that outlived a lost database, so collection keeps it
 * and its blocks for ever. To tell the two apart, a snapshot leaves a locked marker in the data
 * directory from before its record is stored until its row is committed. The marker is not synced:
 * one that a power cut takes costs only space, and fsck names the record.
 */
#pragma once

#include "service/service.h"

struct intent_marker {
    struct service *service; /* NULL unless there is a marker */
    int fd;
    char name[2 * ID_SIZE];
};

int intent_marker_begin(struct intent_marker *marker, struct service *service, const char *project,
                        const char *snapshot, struct err *e);
/* Call it once the row is committed. */
void intent_marker_commit(struct intent_marker *marker);
/* Without a commit, removes the record if that has no row, now or in a later sweep. */
void intent_marker_end(struct intent_marker *marker);

/* Does the same for the markers that a crash or an outage has left. */
int intent_marker_sweep(struct service *service, struct err *e);
