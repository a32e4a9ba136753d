/*
 * intent.h: takes back the signed record of a snapshot whose row was never committed.
 *
 * A record with no row looks just like one that outlived a lost database, so collection keeps it
 * and its blocks for ever. To tell the two apart, a snapshot leaves a locked note in the data
 * directory from before its record is stored until its row is committed. The note is not synced:
 * one that a power cut takes costs only space, and fsck names the record.
 */
#pragma once

#include "service/service.h"

struct unfinished {
    struct service *service; /* NULL unless there is a note */
    int fd;
    char name[2 * ID_SIZE];
};

int unfinished_begin(struct unfinished *note, struct service *service, const char *project,
                     const char *snapshot, struct err *e);
/* The row is committed. */
void unfinished_commit(struct unfinished *note);
/* Unless it was committed: removes the record if it has no row, now or in a later sweep. */
void unfinished_end(struct unfinished *note);

/* Does the same for the notes that a crash or an outage has left. */
int unfinished_sweep(struct service *service, struct err *e);
