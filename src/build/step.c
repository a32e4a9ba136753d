#include "build/step.h"

#include <string.h>

#include "base/hex.h"
#include "base/text.h"
#include "build/tasks.h"
#include "catalog/build_cache.h"
#include "sandbox/access.h"
#include "sandbox/admission.h"

/* Raise this when a step with the same description would give other files. */
enum { KEY_VERSION = 1 };

/* The runtime counts, since a container folds ids, and cannot mount what a VM has written. */
int step_key(const struct build *build, const struct step *step, const struct build_disk *parent,
             char out[static STEP_KEY_SIZE], struct err *e)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    AUTO_JSON json_t *all =
        json_pack("[i s s O]", KEY_VERSION, runtime_traits(build->service->runtime)->name,
                  parent->checksum, step->description);
    AUTO_FREE char *text = json_dumps(all, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text || !SHA256((const uint8_t *)text, strlen(text), digest))
        return err_no_memory(e);
    hex_encode(out, digest, sizeof digest);
    return 0;
}

static void move_to(struct build_disk *disk, const struct snapshot_row *snapshot)
{
    TEXT_COPY(disk->snapshot, snapshot->id);
    TEXT_COPY(disk->image, snapshot->image_id);
    TEXT_COPY(disk->checksum, snapshot->checksum);
}

int step_find_or_lock(struct build *build, const char *key, struct build_disk *disk,
                      struct step_lock *lock, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row cached = {0};
    int found = build_cache_find(build->service, build->project.id, key, &cached, e);
    if (found == 0 && step_lock_take(lock, build, key, e) < 0)
        return err_code(e);
    if (found == 0)
        found = build_cache_find(build->service, build->project.id, key, &cached, e);
    if (found > 0) {
        step_lock_release(lock);
        move_to(disk, &cached);
    }
    return found;
}

int step_open_sandbox(struct build *build, const struct step *step, const struct build_disk *disk,
                      struct exclusive_sandbox *out, struct err *e)
{
    AUTO_JSON json_t *no_settings = json_object();
    /* The settings are only borrowed from the request, so this spec is not cleared. */
    struct sandbox_spec spec = {.snapshot = *disk->snapshot ? disk->snapshot : NULL,
                                .base_image = *disk->snapshot ? NULL : disk->image,
                                .image_config = step->config ? step->config : no_settings,
                                .settings = build->request.sandbox};
    PATCH(&spec.settings, TIMEOUT, timeout) = events_time_left(build->events) + MINUTE_MS;
    PATCH(&spec.settings, MOUNTS, mounts) = step->drives;
    TEXT_COPY(PATCH(&spec.settings, DEFAULT_CWD, default_cwd), "/");
    if (!step->uses_network)
        PATCH(&spec.settings, NETWORK, network_policy) =
            (struct network_policy){.mode = NETWORK_DENY_ALL};
    if (!no_settings)
        return err_no_memory(e);
    return exclusive_open(build->service, build->project.id, &spec, out, e);
}

/*
 * Another sandbox may take a drive at any time, so the step chooses its drives again at each try.
 */
static int prepare_and_open(struct build *build, struct step *step, const struct build_disk *disk,
                            struct exclusive_sandbox *out, struct err *e)
{
    while (events_check(build->events, e) == 0) {
        if (step->prepare && step->prepare(build, step, e) < 0)
            return err_code(e);
        int result = step_open_sandbox(build, step, disk, out, e);
        if (result == 0 || e->reason != REFUSED_DRIVE_ATTACHED)
            return result;
        exclusive_close(out);
        clock_sleep_ms(BUILD_LOOK_EVERY_MS);
    }
    return err_code(e);
}

int step_execute(struct build *build, struct step *step, struct build_disk *disk, struct err *e)
{
    AUTO(exclusive_close) struct exclusive_sandbox sandbox = {0};
    AUTO(snapshot_row_clear) struct snapshot_row snapshot = {0};
    if (events_announce(build->events, e) < 0 ||
        admission_check_store(build->service, build->project.id, e) < 0 ||
        prepare_and_open(build, step, disk, &sandbox, e) < 0)
        return err_code(e);
    struct guest *guest = session_guest(sandbox.session);
    /* A stop gives a VM only a short time to write, and half a step must not be cached. */
    bool must_flush = !runtime_traits(build->service->runtime)->host_freezes_disks;
    if ((step->act && step->act(build, step, guest, e) < 0) ||
        (must_flush && task_run(build, guest, "flush", json_array(), e) < 0) ||
        exclusive_snapshot(&sandbox, METHOD_BUILD, BUILD_CACHE_LIFETIME, &snapshot, e) < 0)
        return err_code(e);
    move_to(disk, &snapshot);
    return 0;
}

int step_take(struct build *build, struct step *step, struct build_disk *disk, struct err *e)
{
    char key[STEP_KEY_SIZE];
    AUTO(step_lock_release) struct step_lock lock = {0};
    if (step_key(build, step, disk, key, e) < 0)
        return err_code(e);
    int found = build->request.ignores_cache ? 0 : step_find_or_lock(build, key, disk, &lock, e);
    if (found != 0)
        return found < 0 ? found
                         : events_add(build->events, json_pack("{ss}", "stream", "cached"), e);
    if (step_execute(build, step, disk, e) < 0)
        return err_code(e);
    return build_cache_add(build->service, build->project.id, disk->snapshot, key, e);
}
