/*
 * survey.h: one owner's objects, keys and needed snapshots, as collection and fsck both see them.
 *
 * The order of a survey is what makes collection safe beside snapshots in flight, with no lock and
 * no clock: first the listing, then the open tags, then the needed snapshots in one statement.
 *
 *   - A listed pack whose tag is still open is left alone.
 *   - A tag that is closed has either been committed, and then its snapshot is among the needed
 *     ones if anything still wants it, or can never be.
 *   - Whatever is committed later points only into new packs and into its parent's tree, and that
 *     parent is needed now or descends from one that is.
 */
#pragma once

#include "gc/inventory.h"
#include "service/service.h"
#include "snapshot/record.h"

struct survey {
    struct service *service;
    struct inventory inventory;
    struct content_source keys;
    struct pack_reader *packs;
    json_t *needed;       /* ids, as keys: live snapshots, and the parents and memory of disks */
    int64_t stored_bytes; /* the project's count before the listing */
    int64_t kept_records; /* for collection: the listed records that are needed */
};

/* The files of this folder share this state. */
struct gc_state {
    pthread_mutex_t lock; /* collection and fsck take turns */
    /* These describe the last collection that ran by itself, and are schedule.c's. */
    int64_t began_at; /* on the wall clock */
    int64_t ended, took;
};

int gc_open(struct service *service, struct err *e);

int survey_project(struct service *service, const struct project_row *project, struct survey *out,
                   struct err *e);
int survey_image(struct service *service, const struct image_row *image, struct survey *out,
                 struct err *e);
void survey_free(struct survey *survey);

const struct owner *survey_owner(const struct survey *survey);

/* Visits the owner's own nodes and blocks of a record's disk and memory, but no base image's. */
int survey_walk(struct survey *survey, const struct snapshot_record *record, tree_visitor *visit,
                void *context, struct err *e);

/* Opens the store's copy of one of the owner's records, and appends its text. */
int survey_open_stored(struct survey *survey, const char *id, struct buf *envelope,
                       struct snapshot_record *out, struct err *e);
