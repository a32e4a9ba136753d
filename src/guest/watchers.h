/*
 * watchers.h: watches on a guest's directories that outlast a request, under ids that the host
 * mints.
 *
 * Nobody reads one between requests. Its changes then wait in the channel's window, and after that
 * in the guest, so the host holds no more than a window for each.
 *
 * Threads: safe to share. One request at a time borrows a watcher.
 */
#pragma once

#include "base/err.h"
#include "base/id.h"
#include "base/scope.h"

enum { WATCHERS_PER_SESSION = 32 };

struct file_task;

/* It starts as zeros. */
struct watchers {
    pthread_mutex_t lock;
    struct watcher {
        char id[ID_SIZE];       /* empty once it is removed */
        struct file_task *task; /* NULL if the slot is vacant */
        bool is_lent;
    } slots[WATCHERS_PER_SESSION];
};

/* Takes the task, even on failure. */
int watchers_add(struct watchers *all, struct file_task *task, char id[static ID_SIZE],
                 struct err *e);
/* Returns 1, or 0 if another request has it. These two refuse an unknown id with -ENOENT. */
int watchers_borrow(struct watchers *all, const char *id, struct file_task **out, struct err *e);
int watchers_remove(struct watchers *all, const char *id, struct err *e);
void watchers_give_back(struct watchers *all, struct file_task *task);
void watchers_free(struct watchers *all);
