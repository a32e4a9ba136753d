#include "guest/watchers.h"

#include "base/fields.h"
#include "base/text.h"
#include "guest/file_task.h"

/* A task is closed after the lock is released, since closing takes the channel's. */

int watchers_add(struct watchers *all, struct file_task *task, char id[static ID_SIZE],
                 struct err *e)
{
    AUTO_FILE_TASK struct file_task *owned = task;
    LOCKED(&all->lock);
    for (struct watcher *slot = all->slots; slot < all->slots + COUNT_OF(all->slots); slot++) {
        if (slot->task)
            continue;
        id_mint(id, ID_WATCHER);
        TEXT_COPY(slot->id, id);
        slot->task = TAKE(owned);
        return 0;
    }
    return err_refuse(e, -EMFILE, REFUSED_TOO_MANY_STREAMS,
                      "a sandbox can have %d watchers; remove some", WATCHERS_PER_SESSION);
}

/* The caller holds the lock. */
static int find(struct watchers *all, const char *id, struct watcher **out, struct err *e)
{
    for (*out = all->slots; *out < all->slots + COUNT_OF(all->slots); ++*out) {
        if (*id && text_equal((*out)->id, id))
            return 0;
    }
    return err_not_found(e, "the sandbox has no such watcher");
}

int watchers_borrow(struct watchers *all, const char *id, struct file_task **out, struct err *e)
{
    struct watcher *slot;
    LOCKED(&all->lock);
    if (find(all, id, &slot, e) < 0)
        return err_code(e);
    if (slot->is_lent)
        return 0;
    slot->is_lent = true;
    *out = slot->task;
    return 1;
}

int watchers_remove(struct watchers *all, const char *id, struct err *e)
{
    AUTO_FILE_TASK struct file_task *ended = NULL;
    struct watcher *slot;
    LOCKED(&all->lock);
    if (find(all, id, &slot, e) < 0)
        return err_code(e);
    *slot->id = '\0';
    if (!slot->is_lent)
        ended = TAKE(slot->task);
    return 0;
}

void watchers_give_back(struct watchers *all, struct file_task *task)
{
    AUTO_FILE_TASK struct file_task *ended = NULL;
    LOCKED(&all->lock);
    struct watcher *slot = all->slots;
    while (slot->task != task)
        slot++;
    slot->is_lent = false;
    if (!*slot->id)
        ended = TAKE(slot->task);
}

void watchers_free(struct watchers *all)
{
    for (size_t i = 0; i < COUNT_OF(all->slots); i++)
        file_task_close_drop(&all->slots[i].task);
}
