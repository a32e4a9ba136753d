#include "build/cache_mounts.h"

#include "base/text.h"
#include "catalog/drives.h"
#include "runtime/boot_config.h"
#include "sandbox/mounts.h"

#define CACHE_DRIVE_PREFIX "build-cache-"

/* Each owner has a cache of its own, since one could not replace another's files. */
static int find_drive(const struct run_mount *mount, struct build *build, struct drive_row *out,
                      struct err *e)
{
    char name[DRIVE_NAME_SIZE], digits[HEX_SIZE(8)];
    uint8_t digest[SHA256_DIGEST_LENGTH];
    AUTO_BUF struct buf identity = {0};
    buf_format(&identity, "%s:%s", mount_option(mount, "uid", "0"),
               mount_option(mount, "id", mount->target));
    if (identity.failed || !SHA256((const uint8_t *)identity.bytes, identity.length, digest))
        return err_no_memory(e);
    TEXT_FORMAT(name, CACHE_DRIVE_PREFIX "%s", hex_encode(digits, digest, 8));
    return drive_get_or_create(build->service, build->project.id,
                               &(struct drive_spec){.name = name}, out, e);
}

/* Returns 1 if the step should mount the drive, or wait until it can. */
static int is_worth_mounting(const struct run_mount *mount, struct build *build,
                             const struct drive_row *drive, struct err *e)
{
    struct disk_row holder = {0};
    if (drive->guest_written && !runtime_traits(build->service->runtime)->guest_writes_disks)
        return 0;
    if (text_equal(json_text(mount->options, "sharing"), "locked"))
        return 1;
    int is_held = drive_find_holder(build->service->db, drive->id, &holder, e);
    return is_held < 0 ? is_held : !is_held;
}

static bool lies_within_another(const struct run_mounts *mounts, const struct run_mount *inner)
{
    for (const struct run_mount *outer = mounts->all; outer < mounts->all + mounts->count;
         outer++) {
        const char *rest = *outer->target ? text_after(inner->target, outer->target) : NULL;
        if (rest && *rest == '/')
            return true;
    }
    return false;
}

/* A drive is mounted at boot, so one that another mount would hide goes behind a link. */
static void add_drive(const struct run_mounts *mounts, struct run_mount *mount, const char *name,
                      struct mount_list *list)
{
    struct err unfit;
    size_t at = 0;
    while (at < list->count && !text_equal(list->at[at].drive, name))
        at++;
    if (at == COUNT_OF(list->at))
        return;
    if (at == list->count && (lies_within_another(mounts, mount) ||
                              mounts_add(list, mount->target, name, false, &unfit) < 0)) {
        struct drive_mount *added = &list->at[list->count++];
        *added = (struct drive_mount){0};
        TEXT_FORMAT(added->path, BOOT_OWN_DIR "/cache-%zu", at);
        TEXT_COPY(added->drive, name);
    }
    for (size_t i = 0; i < list->count; i++) {
        if (text_equal(list->at[i].drive, name))
            TEXT_COPY(mount->mounted_at, list->at[i].path);
    }
}

int cache_mounts_choose(struct run_mounts *mounts, struct build *build, struct mount_list *out,
                        struct err *e)
{
    out->count = 0;
    for (struct run_mount *mount = mounts->all; mount < mounts->all + mounts->count; mount++) {
        struct drive_row drive = {0};
        *mount->mounted_at = '\0';
        if (mount->type != MOUNT_CACHE)
            continue;
        int is_wanted = find_drive(mount, build, &drive, e) < 0
                            ? err_code(e)
                            : is_worth_mounting(mount, build, &drive, e);
        if (is_wanted < 0)
            return is_wanted;
        if (is_wanted)
            add_drive(mounts, mount, drive.name, out);
    }
    return 0;
}
