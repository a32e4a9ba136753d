#include "sandbox/mounts.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "catalog/drives.h"

/* The agent mounts these for itself. */
static const char *const reserved[] = {"/proc", "/sys", "/dev", BOOT_OWN_DIR};

/* Leaves out empty and "." parts. The result is never longer than the path. */
static int tidy_path(const char *path, char out[static MOUNT_PATH_SIZE], struct err *e)
{
    size_t used = 0;
    if (*path != '/' || strlen(path) >= MOUNT_PATH_SIZE)
        return err_bad_request(e, "a mount's path is absolute, and has at most %d bytes",
                               MOUNT_PATH_SIZE - 1);
    for (const char *part = path, *end; *part; part = end) {
        end = strchrnul(part + 1, '/');
        size_t length = (size_t)(end - part);
        if (length == strlen("/..") && text_after(part, "/.."))
            return err_bad_request(e, "the mount's path %s may not hold \"..\"", path);
        if (length == strlen("/") || (length == strlen("/.") && part[1] == '.'))
            continue;
        memcpy(out + used, part, length);
        used += length;
    }
    out[used] = '\0';
    return used > 0 ? 0 : err_bad_request(e, "a drive cannot be mounted at /");
}

static bool lies_within(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && (*rest == '\0' || *rest == '/');
}

static bool overlap(const char *a, const char *b)
{
    return lies_within(a, b) || lies_within(b, a);
}

static int check_place(const struct mount_list *list, const struct drive_mount *mount,
                       struct err *e)
{
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (overlap(mount->path, reserved[i]))
            return err_bad_request(e, "a drive cannot be mounted at %s, since the sandbox needs %s",
                                   mount->path, reserved[i]);
    }
    for (const struct drive_mount *other = list->at; other < list->at + list->count; other++) {
        if (overlap(mount->path, other->path))
            return err_bad_request(e, "the mounts at %.200s and %.200s overlap", other->path,
                                   mount->path);
        if (text_equal(mount->drive, other->drive))
            return err_bad_request(e, "drive %s cannot be mounted twice", mount->drive);
    }
    return 0;
}

int mounts_add(struct mount_list *list, const char *path, const char *drive, bool read_only,
               struct err *e)
{
    struct drive_mount mount = {.read_only = read_only};
    if (list->count == SANDBOX_MAX_MOUNTS)
        return err_bad_request(e, "a sandbox mounts at most %d drives", SANDBOX_MAX_MOUNTS);
    TEXT_COPY(mount.drive, drive);
    if (drive_check_name(drive, e) < 0 || tidy_path(path, mount.path, e) < 0 ||
        check_place(list, &mount, e) < 0)
        return err_code(e);
    list->at[list->count++] = mount;
    return 0;
}
