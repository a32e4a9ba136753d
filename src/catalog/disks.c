#include "catalog/disks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/text.h"

int disk_find(struct db *db, const char *session_id, struct disk_row *out, struct err *e)
{
    struct disk_row found = {0};
    int result = row_find(db, &disk_table, "WHERE session_id = $1 AND role = 'root'",
                          DB_ARGS(DB_STR(session_id)), &found, e);
    *out = found;
    return result;
}

int disk_find_unsaved_here(struct service *service, const char *session_id, struct disk_row *out,
                           struct err *e)
{
    int found = disk_find(service->db, session_id, out, e);
    return found <= 0 ? found : out->unsaved && text_equal(out->node_id, service->node);
}

int disks_of_node(struct db *db, const char *node, struct rows *out, struct err *e)
{
    return rows_select(db, &disk_table, "WHERE node_id = $1", DB_ARGS(DB_STR(node)), out, e);
}

struct pack_tag disk_renew_tag(struct disk_row *disk)
{
    struct pack_tag tag;
    random_fill(&tag, sizeof tag);
    hex_encode(disk->open_tag, &tag, sizeof tag);
    return tag;
}

static int disks_of_session(struct db *db, const char *session_id, struct rows *out, struct err *e)
{
    return rows_select(db, &disk_table, "WHERE session_id = $1", DB_ARGS(DB_STR(session_id)), out,
                       e);
}

int disks_leave_unsaved(struct transaction *transaction, struct service *service,
                        const char *session_id, struct err *e)
{
    AUTO_ROWS struct rows disks = {0};
    int result = disks_of_session(transaction->db, session_id, &disks, e);
    for (size_t i = 0; result >= 0 && i < disks.count; i++) {
        struct disk_row *disk = rows_at(&disks, i);
        disk->unsaved = true;
        disk->overlay_bytes = overlays_measure(service, disk->id);
        result = row_update(transaction->db, &disk_table, disk, e);
    }
    return result;
}

int disks_drop(struct transaction *transaction, const char *session_id, struct rows *dropped,
               struct err *e)
{
    if (dropped && disks_of_session(transaction->db, session_id, dropped, e) < 0)
        return err_code(e);
    return db_exec(transaction->db, "DELETE FROM disks WHERE session_id = $1",
                   DB_ARGS(DB_STR(session_id)), e);
}

void disks_remove_overlays(struct service *service, const struct rows *dropped)
{
    for (size_t i = 0; i < dropped->count; i++)
        overlays_remove(service, ((const struct disk_row *)rows_at(dropped, i))->id);
}

static int add_file_size(void *total, int dir_fd, const char *name, struct err *e)
{
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        *(int64_t *)total += status.st_blocks * 512;
    return 0;
}

int64_t overlays_measure(struct service *service, const char *folder)
{
    struct err none;
    int64_t total = 0;
    AUTO_FD int fd = dir_open(service->disks_fd, folder, &none);
    if (fd >= 0)
        dir_each(fd, add_file_size, &total, &none);
    return total;
}

void overlays_remove(struct service *service, const char *folder)
{
    struct err e;
    if (*folder && file_remove_tree(service->disks_fd, folder, &e) < 0)
        log_error("disk %s: %s", folder, e.text);
}
