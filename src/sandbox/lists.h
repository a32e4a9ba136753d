/* lists.h: pages of a project's sandboxes, sessions, snapshots, drives and activity. */
#pragma once

#include "project/scope.h"
#include "records/page.h"
#include "service/service.h"

#define LIST_MAX_TAGS 5

enum list_kind {
    LIST_SANDBOXES,
    LIST_FLEET, /* sandboxes for the operator, as rows of fleet_view */
    LIST_SESSIONS,
    LIST_SNAPSHOTS,
    LIST_DRIVES,
    LIST_ACTIVITY,
};
enum list_order { BY_CREATION, BY_NAME, BY_STATUS_CHANGE, BY_SNAPSHOT, BY_UPDATE };

struct list_query {
    enum list_kind kind;
    const char *project;                   /* for LIST_FLEET, NULL means every project */
    const struct scope *scope;             /* for sandboxes, sessions and snapshots */
    const char *sandbox_name;              /* for sessions and snapshots, or NULL for all */
    int64_t created_since, created_before; /* 0 sets no bound */

    /* The rest is for sandboxes, and its order and prefix for drives too. */
    enum list_order order;
    const char *name_prefix;
    enum { ANY_STATUS, ONLY_RUNNING, ONLY_STOPPING, ONLY_STOPPED, NOT_STOPPED } status;
    struct {
        const char *name, *value;
    } tags[LIST_MAX_TAGS];
};

/* As page_visit. The rows are those of the kind's table. */
int list_visit(struct service *service, const struct list_query *query,
               const struct page_request *page, struct buf *next, struct err *e);
