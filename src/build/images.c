#include "build/images.h"

#include "base/fields.h"
#include "base/text.h"
#include "build/disks.h"
#include "build/pull.h"
#include "build/step.h"
#include "catalog/project_images.h"

int build_ensure_snapshot(struct build *build, struct build_disk *disk, struct err *e)
{
    AUTO(step_free) struct step nothing = {.description = json_object()};
    if (!*disk->snapshot && step_take(build, &nothing, disk, e) < 0)
        return err_code(e);
    return events_check(build->events, e);
}

int build_name_image(struct build *build, const char *name, struct build_disk *disk, json_t *config,
                     struct project_image_row *out, struct err *e)
{
    if (build_ensure_snapshot(build, disk, e) < 0)
        return err_code(e);
    return project_image_put(build->service, build->project.id, name, disk->snapshot, config, out,
                             e);
}

static bool was_pulled_by_its_name(const struct project_image_row *image)
{
    char plain[IMAGE_NAME_SIZE];
    struct err malformed;
    const char *reference = json_text(image->config, "pulledFrom");
    return reference && project_image_name(reference, plain, &malformed) == 0 &&
           text_equal(plain, image->name);
}

/* Each of these two returns 1, or 0 if it has no image that will do. */
static int find_own(struct build *build, const char *name, struct build_disk *disk, json_t **config,
                    bool *is_stale, struct err *e)
{
    AUTO(project_image_row_clear) struct project_image_row own = {0};
    int found = project_image_find(build->service, build->project.id, name, &own, e);
    *is_stale = found > 0 && build->request.pulls_again && was_pulled_by_its_name(&own);
    if (found <= 0 || *is_stale)
        return found < 0 ? found : 0;
    if (build->request.disk_size > (uint64_t)own.disk_size &&
        events_note(build->events, e, "The disk of %s has a size already, which stays", name) < 0)
        return err_code(e);
    *config = TAKE(own.config);
    return build_disk_open(build, own.snapshot_id, "", disk, e) < 0 ? err_code(e) : 1;
}

static int find_operators(struct build *build, const char *name, struct build_disk *disk,
                          json_t **config, struct err *e)
{
    AUTO(image_row_clear) struct image_row image = {0};
    char plain[IMAGE_NAME_SIZE];
    int found = image_find(build->service, name, &image, e);
    if (found == 0 && project_image_name(name, plain, e) == 0)
        found = image_find(build->service, plain, &image, e);
    if (found <= 0)
        return found;
    *config = TAKE(image.config);
    json_object_del(*config, "provides");
    return build_disk_open(build, "", image.id, disk, e) < 0 ? err_code(e) : 1;
}

static int pull_and_keep(struct build *build, const char *name, struct build_disk *disk,
                         json_t **config, struct err *e)
{
    AUTO(project_image_row_clear) struct project_image_row kept = {0};
    if (project_image_check_room(build->service, &build->project, name, e) < 0 ||
        pull_image(build, name, disk, config, e) < 0)
        return err_code(e);
    return build_name_image(build, name, disk, *config, &kept, e);
}

int build_find_image(struct build *build, const char *name, struct build_disk *disk,
                     json_t **config, struct err *e)
{
    const struct recipe *recipe = build->request.recipe;
    bool is_stale = false;
    int found = !text_equal(name, "scratch") ? find_own(build, name, disk, config, &is_stale, e)
                : build_disk_blank(build, disk, e) < 0 ? err_code(e)
                                                       : 1;
    if (found == 0 && !is_stale)
        found = find_operators(build, name, disk, config, e);
    if (found == 0 && !is_stale && recipe && recipe->base_is_template)
        return err_not_found(e, "the template %s has been deleted", name);
    if (found < 0 || (found == 0 && pull_and_keep(build, name, disk, config, e) < 0))
        return err_code(e);
    if (!*config && !(*config = json_object()))
        return err_no_memory(e);
    json_object_del(*config, "pulledFrom");
    json_object_del(*config, "buildId");
    return 0;
}
