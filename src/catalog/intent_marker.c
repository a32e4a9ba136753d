#include "catalog/intent_marker.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "snapshot/layout.h"

int intent_marker_begin(struct intent_marker *marker, struct service *service, const char *project,
                        const char *snapshot, struct err *e)
{
    TEXT_FORMAT(marker->name, "%s.%s", project, snapshot);
    /* A sweep may take the marker in the moment before it is locked; then we make it again. */
    for (;;) {
        struct stat status;
        AUTO_FD int fd =
            openat(service->intents_fd, marker->name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 || fstat(fd, &status) < 0)
            return err_sys(e, "noting that snapshot %s is under way", snapshot);
        if (status.st_nlink > 0) {
            marker->service = service;
            marker->fd = fd_take(&fd);
            return 0;
        }
    }
}

void intent_marker_commit(struct intent_marker *marker)
{
    unlinkat(TAKE(marker->service)->intents_fd, marker->name, 0);
    fd_drop(&marker->fd);
}

/*
 * Returns whether the snapshot has a row. A commit whose sync failed may reappear after a crash
 * unless a later commit succeeds, so this commits a small change too.
 */
static int has_row(struct service *service, const char *snapshot, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin_alone(&transaction, service->db, e) < 0 ||
        db_exec(service->db, "UPDATE nodes SET seen_at = seen_at + 1 WHERE id = $1",
                DB_ARGS(DB_STR(service->node)), e) < 0)
        return err_code(e);
    int found =
        db_exec(service->db, "SELECT 1 FROM snapshots WHERE id = $1", DB_ARGS(DB_STR(snapshot)), e);
    return found < 0 || transaction_commit(&transaction, e) < 0 ? err_code(e) : found;
}

static int resolve(struct service *service, const char *name, struct err *e)
{
    char project[ID_SIZE], key[STORE_KEY_SIZE];
    const char *dot = strchr(name, '.');
    if (!dot || !TEXT_FORMAT(project, "%.*s", (int)(dot - name), name) ||
        !id_is_valid(project, ID_PROJECT) || !id_is_valid(dot + 1, ID_SNAPSHOT))
        return 0;
    int listed = has_row(service, dot + 1, e);
    if (listed < 0 ||
        (!listed && store_delete(service->store, layout_record_key(key, project, dot + 1), e) < 0))
        return err_wrap(e, "taking back the record of unfinished snapshot %s", dot + 1);
    if (unlinkat(service->intents_fd, name, 0) < 0 && errno != ENOENT)
        return err_sys(e, "removing the marker %s", name);
    return 0;
}

void intent_marker_end(struct intent_marker *marker)
{
    struct err e;
    if (!marker->service)
        return;
    if (resolve(TAKE(marker->service), marker->name, &e) < 0)
        log_warning("%s", e.text);
    fd_drop(&marker->fd);
}

static int resolve_if_abandoned(void *service, int dir_fd, const char *name, struct err *e)
{
    AUTO_FD int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == ENOENT || errno == EWOULDBLOCK ? 0 : err_sys(e, "the marker %s", name);
    return resolve(service, name, e);
}

int intent_marker_sweep(struct service *service, struct err *e)
{
    return dir_each(service->intents_fd, resolve_if_abandoned, service, e);
}
