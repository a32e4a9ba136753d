#include "catalog/disks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/text.h"

void disk_draft(struct disk_row *out, const struct session_row *session, size_t role)
{
    *out = (struct disk_row){0};
    if (role == DISK_ROOT)
        TEXT_COPY(out->id, session->id);
    else
        TEXT_FORMAT(out->id, "%s-%zu", session->id, role);
    TEXT_COPY(out->project_id, session->project_id);
    TEXT_COPY(out->node_id, session->node_id);
}

bool disk_is_inherited(const struct disk_row *disk)
{
    return !text_after(disk->id, disk->session_id);
}

bool disk_id_is_valid(const char *name)
{
    char session[ID_SIZE];
    return TEXT_FORMAT(session, "%.*s", (int)strcspn(name, "-"), name) &&
           id_is_valid(session, ID_SESSION);
}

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
    return rows_select(db, &disk_table, "WHERE node_id = $1 ORDER BY session_id",
                       DB_ARGS(DB_STR(node)), out, e);
}

struct pack_tag disk_renew_tag(struct disk_row *disk)
{
    struct pack_tag tag;
    random_fill(&tag, sizeof tag);
    hex_encode(disk->open_tag, &tag, sizeof tag);
    return tag;
}

int disks_of_session(struct db *db, const char *session_id, struct rows *out, struct err *e)
{
    return rows_select(db, &disk_table, "WHERE session_id = $1", DB_ARGS(DB_STR(session_id)), out,
                       e);
}

int disk_drop(struct transaction *transaction, const char *id, struct err *e)
{
    return db_exec(transaction->db, "DELETE FROM disks WHERE id = $1", DB_ARGS(DB_STR(id)), e);
}

int disks_drop(struct transaction *transaction, const char *session_id, struct err *e)
{
    return db_exec(transaction->db, "DELETE FROM disks WHERE session_id = $1",
                   DB_ARGS(DB_STR(session_id)), e);
}

int disks_release(struct transaction *transaction, struct service *service, const char *session_id,
                  disk_set kept, struct rows *released, struct err *e)
{
    int result = disks_of_session(transaction->db, session_id, released, e);
    for (size_t i = 0; result >= 0 && i < released->count; i++) {
        struct disk_row *disk = rows_at(released, i);
        disk->unsaved = kept & DISK_BIT(disk->role);
        *disk->memory_id = '\0';
        disk->overlay_bytes = disk->unsaved ? overlays_measure(service, disk->id) : 0;
        result = disk->unsaved ? row_update(transaction->db, &disk_table, disk, e)
                               : disk_drop(transaction, disk->id, e);
    }
    return result;
}

void disks_remove_overlays(struct service *service, const struct rows *released)
{
    for (size_t i = 0; i < released->count; i++) {
        const struct disk_row *disk = rows_at(released, i);
        if (!disk->unsaved)
            overlays_remove(service, disk->id);
    }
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
