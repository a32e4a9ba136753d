#include "build/pull.h"

#include "base/log.h"
#include "base/text.h"
#include "build/disks.h"
#include "build/fetching.h"
#include "build/tasks.h"
#include "catalog/build_cache.h"
#include "catalog/snapshots.h"
#include "fetch/registry.h"
#include "image/config.h"

struct layer {
    struct scratch_file blob;
    char key[STEP_KEY_SIZE];
    char snapshot[ID_SIZE]; /* set if this pull has made it */
};

struct pull {
    struct build *build;
    struct fetching fetching;
    struct registry registry;
    struct manifest manifest;
    struct layer *layers;
    size_t first_missing;
    struct step_lock lock; /* on that layer, and so on those above it */
    bool has_succeeded;
};

static void pull_end(struct pull *pull)
{
    struct build *build = pull->build;
    for (size_t i = 0; pull->layers && !pull->has_succeeded && i < pull->manifest.layer_count;
         i++) {
        AUTO(snapshot_row_clear) struct snapshot_row deleted = {0};
        struct err e;
        const char *id = pull->layers[i].snapshot;
        if (*id && snapshot_delete(build->service, build->project.id, id, &deleted, &e) < 0)
            log_warning("removing %s of a failed pull: %s", id, e.text);
    }
    step_lock_release(&pull->lock);
    fetching_close(&pull->fetching);
    registry_close(&pull->registry);
    manifest_free(&pull->manifest);
    free(pull->layers);
}

static int read_settings(struct pull *pull, const char *reference, json_t **config, struct err *e)
{
    AUTO_JSON json_t *document = NULL;
    struct err why;
    if (registry_find_image(&pull->registry, &pull->manifest, &document, e) < 0)
        return err_code(e);
    *config = json_pack("{ss}", "pulledFrom", reference);
    pull->layers = calloc(pull->manifest.layer_count + 1, sizeof *pull->layers);
    if (!*config || !pull->layers)
        return err_no_memory(e);
    if (image_config_adopt_own(*config, json_object_get(document, "config"), &why) < 0 ||
        image_check_settings(*config, &why) < 0)
        return err_build(e, "its configuration: %s", why.text);
    return 0;
}

static int find_key(struct pull *pull, size_t index, const struct build_disk *parent, struct err *e)
{
    AUTO(step_free)
    struct step step = {.description =
                            json_pack("{ss}", "layer", pull->manifest.layers[index].digest)};
    return step_key(pull->build, &step, parent, pull->layers[index].key, e);
}

static int skip_cached(struct pull *pull, struct build_disk *disk, struct err *e)
{
    for (size_t *i = &pull->first_missing; *i < pull->manifest.layer_count; (*i)++) {
        if (find_key(pull, *i, disk, e) < 0)
            return err_code(e);
        int found = step_find_or_lock(pull->build, pull->layers[*i].key, disk, &pull->lock, e);
        if (found <= 0)
            return found;
    }
    return 0;
}

static int fetch_layer(struct pull *pull, size_t index, struct err *e)
{
    char size[UNITS_TEXT_SIZE];
    struct build *build = pull->build;
    const struct blob_name *name = &pull->manifest.layers[index];
    if (events_note(build->events, e, "Fetching layer %zu of %zu, %s", index + 1,
                    pull->manifest.layer_count,
                    size_format(size, name->size < 0 ? 0 : (uint64_t)name->size)) < 0 ||
        registry_get_blob(&pull->registry, name,
                          (struct fetch_sink){&build->scratch, scratch_write}, e) < 0)
        return err_code(e);
    return scratch_end_file(&build->scratch, &pull->layers[index].blob, e);
}

static int extract_layer(struct build *build, struct step *step, struct guest *guest, struct err *e)
{
    AUTO_TASK struct guest_task *task = NULL;
    if (task_open(build, guest, "extract", json_pack("[ssss]", "layer", "/", "", ""), &task, e) <
            0 ||
        scratch_read(&build->scratch, step->state, task_write, task, e) < 0)
        return err_code(e);
    return task_finish(task, e);
}

static int unpack_layer(struct pull *pull, size_t index, struct build_disk *disk, struct err *e)
{
    struct layer *layer = &pull->layers[index];
    struct step step = {.state = &layer->blob, .act = extract_layer};
    /* The first one's key is in use by the lock, which other threads read. */
    if ((index > pull->first_missing && find_key(pull, index, disk, e) < 0) ||
        events_note(pull->build->events, e, "Unpacking layer %zu of %zu", index + 1,
                    pull->manifest.layer_count) < 0 ||
        step_execute(pull->build, &step, disk, e) < 0)
        return err_code(e);
    TEXT_COPY(layer->snapshot, disk->snapshot);
    return 0;
}

static int add_missing(struct pull *pull, struct build_disk *disk, struct err *e)
{
    size_t count = pull->manifest.layer_count;
    for (size_t i = pull->first_missing; i < count; i++) {
        if (fetch_layer(pull, i, e) < 0)
            return err_wrap(e, "layer %zu", i + 1);
    }
    /* The fetching sandbox goes first, so that a pull needs only one of the project's places. */
    fetching_close(&pull->fetching);
    for (size_t i = pull->first_missing; i < count; i++) {
        if (unpack_layer(pull, i, disk, e) < 0)
            return err_wrap(e, "layer %zu", i + 1);
    }
    for (const struct layer *at = pull->layers + pull->first_missing; at < pull->layers + count;
         at++) {
        if (build_cache_add(pull->build->service, pull->build->project.id, at->snapshot, at->key,
                            e) < 0)
            return err_code(e);
    }
    return 0;
}

int pull_image(struct build *build, const char *reference, struct build_disk *disk, json_t **config,
               struct err *e)
{
    AUTO(pull_end) struct pull pull = {.build = build};
    struct registry *registry = &pull.registry;
    if (reference_parse(reference, &registry->reference, e) < 0)
        return err_code(e);
    registry->fetcher = &pull.fetching.fetcher;
    registry->access = json_object_get(build->request.registries, registry->reference.registry);
    if (fetching_open(build, &pull.fetching, e) < 0 ||
        read_settings(&pull, reference, config, e) < 0 || build_disk_blank(build, disk, e) < 0 ||
        skip_cached(&pull, disk, e) < 0 || add_missing(&pull, disk, e) < 0)
        return err_wrap(e, "pulling %s", reference);
    pull.has_succeeded = true;
    return 0;
}
