#include "catalog/uploads.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fields.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "catalog/builds.h"
#include "catalog/file_trim.h"
#include "project/projects.h"
#include "project/quota.h"

#define FOLDER "uploads"
#define LIFETIME (7 * DAY_MS)

int upload_check_name(const char *name, struct err *e)
{
    return name && name_is_valid(name)
               ? 0
               : err_bad_request(e, "the hash of a copy's files must be 1 to 128 letters, digits, "
                                    "'_' and '-'");
}

/* Only the holder of a folder's lock removes or adds a file there. */
static int lock_and_trim(int dir_fd, int64_t bytes, struct trim_result *out, struct err *e)
{
    const struct trim_limits limits = {bytes, LIFETIME, BUILD_MAX_RUN};
    if (flock(dir_fd, LOCK_EX) < 0)
        return err_sys(e, "locking a project's uploads");
    return file_trim(dir_fd, &limits, out, e);
}

int upload_keep(struct service *service, const char *project_id, const char *name,
                const struct upload *upload, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    char path[ID_SIZE + sizeof FOLDER], unnamed[32];
    struct trim_result kept;
    if (upload_check_name(name, e) < 0 || project_find(service, project_id, &project, e) < 0)
        return err_code(e);
    /* The digest follows the archive, and both are durable before the file has a name. */
    if (io_write_at(upload->fd, upload->digest, sizeof upload->digest, upload->size) < 0 ||
        fdatasync(upload->fd) < 0)
        return err_sys(e, "keeping an upload");
    int64_t cost = file_trim_cost(upload->size + sizeof upload->digest);
    TEXT_FORMAT(path, FOLDER "/%s", project.id);
    AUTO_FD int dir_fd = dir_make(service->data_dir_fd, path, e);
    if (dir_fd < 0 ||
        lock_and_trim(dir_fd, quota_limit(&project, QUOTA_BUILD_BYTES) - cost, &kept, e) < 0)
        return err_code(e);
    struct stat old;
    bool replaces = fstatat(dir_fd, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    cost -= replaces ? file_trim_cost((uint64_t)old.st_size) : 0;
    if (quota_check(&project, QUOTA_BUILD_BYTES, kept.bytes + cost, e) < 0)
        return err_code(e);
    if (kept.files - replaces >= TRIM_MAX_FILES)
        return err_refuse(e, -EDQUOT, REFUSED_QUOTA_EXCEEDED,
                          "a project may use %d uploads in an hour", TRIM_MAX_FILES);
    TEXT_FORMAT(unnamed, "/proc/self/fd/%d", upload->fd);
    /* A rename replaces the old one at once, so that no build finds it missing. */
    unlinkat(dir_fd, ".new", 0);
    if (linkat(AT_FDCWD, unnamed, dir_fd, ".new", AT_SYMLINK_FOLLOW) < 0 ||
        renameat(dir_fd, ".new", dir_fd, name) < 0)
        return err_sys(e, "naming an upload");
    return 0;
}

int upload_open(struct service *service, const char *project, const char *name, struct upload *out,
                struct err *e)
{
    char path[sizeof FOLDER + ID_SIZE + NAME_SIZE];
    struct stat about;
    if (upload_check_name(name, e) < 0)
        return err_code(e);
    TEXT_FORMAT(path, FOLDER "/%s/%s", project, name);
    out->fd = openat(service->data_dir_fd, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (out->fd < 0 && errno == ENOENT)
        return 0;
    if (out->fd < 0 || fstat(out->fd, &about) < 0 || futimens(out->fd, NULL) < 0)
        return err_sys(e, "opening an upload");
    if (about.st_size < (off_t)sizeof out->digest)
        return 0;
    out->size = (uint64_t)about.st_size - sizeof out->digest;
    return io_read_at(out->fd, out->digest, sizeof out->digest, out->size) < 0
               ? err_sys(e, "reading an upload")
               : 1;
}

int uploads_remove_project(struct service *service, const char *project, struct err *e)
{
    AUTO_FD int all_fd = dir_open(service->data_dir_fd, FOLDER, e);
    return all_fd == -ENOENT ? 0 : all_fd < 0 ? all_fd : file_remove_tree(all_fd, project, e);
}

static int sweep_project(void *context, int all_fd, const char *id, struct err *e)
{
    struct service *service = context;
    AUTO(project_row_clear) struct project_row project = {0};
    int found = row_get(service->db, &project_table, id, &project, e);
    if (found <= 0 || project.deleted_at)
        return found < 0 ? found : file_remove_tree(all_fd, id, e);
    AUTO_FD int dir_fd = dir_open(all_fd, id, e);
    return dir_fd < 0 ? dir_fd
                      : lock_and_trim(dir_fd, quota_limit(&project, QUOTA_BUILD_BYTES),
                                      &(struct trim_result){0}, e);
}

int uploads_sweep(struct service *service, struct err *e)
{
    AUTO_FD int all_fd = dir_open(service->data_dir_fd, FOLDER, e);
    return all_fd == -ENOENT ? 0
           : all_fd < 0      ? all_fd
                             : dir_each(all_fd, sweep_project, service, e);
}
