#include "api/e2b/templates.h"

#include <string.h>
#include <sys/param.h>

#include "api/e2b/replies.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/builds.h"
#include "catalog/project_images.h"
#include "catalog/source.h"

#define BASE "base"
#define INTERPRETER "code-interpreter-v1"

json_t *e2b_build_id(const struct project_image_row *image)
{
    char id[BUILD_ID_SIZE];
    if (build_id_is_valid(json_text(image->config, "buildId")))
        return json_string(json_text(image->config, "buildId"));
    build_id_spell(image->snapshot_id + strlen(ID_SNAPSHOT "_"), id);
    return json_string(id);
}

/* A tenant can give an image any settings, so these two keep to a sandbox's limits. */
static int64_t vcpus_of(const struct project_image_row *image)
{
    int64_t vcpus = json_int(image->config, "vcpus");
    return vcpus ? MIN(vcpus, MAX_VCPUS) : E2B_DEFAULT_VCPUS;
}

static int64_t memory_of(const struct project_image_row *image)
{
    int64_t memory_mb = json_int(image->config, "memoryMB");
    return memory_mb ? MAX(MIN_MEMORY_MB, MIN(memory_mb, MAX_MEMORY_MB)) : E2B_DEFAULT_MEMORY_MB;
}

struct tag_listing {
    const char *name;
    json_t *tags;
    bool has_failed;
};

static void add_tag(void *context, const void *row)
{
    struct tag_listing *listing = context;
    const struct project_image_row *image = row;
    struct e2b_reference own;
    if (!e2b_reference_split(image->name, &own) || !text_equal(own.name, listing->name))
        return;
    json_t *tag =
        json_pack("{ss so so sI sI sI ss}", "tag", *own.tag ? own.tag : E2B_DEFAULT_TAG, "buildID",
                  e2b_build_id(image), "createdAt", e2b_time(image->created_at), "cpuCount",
                  (json_int_t)vcpus_of(image), "memoryMB", (json_int_t)memory_of(image),
                  "diskSizeMB", (json_int_t)(image->disk_size / MIB), "image", image->name);
    listing->has_failed |= json_array_append_new(listing->tags, tag) < 0;
}

int e2b_template_tags(const struct request *request, const char *name, json_t **out, struct err *e)
{
    AUTO_JSON json_t *tags = json_array();
    AUTO_BUF struct buf cursor = {0};
    struct tag_listing listing = {name, .tags = tags};
    do {
        struct buf next = {0};
        const struct page_request page = {
            .limit = 1000, .cursor = cursor.bytes, .visit = add_tag, .context = &listing};
        int result = project_images_search(request_service(request), request_project(request),
                                           &(struct image_filter){.name = name}, &page, &next, e);
        buf_free(&cursor);
        cursor = next;
        if (result < 0)
            return result;
    } while (cursor.length);
    if (!tags || listing.has_failed)
        return err_no_memory(e);
    *out = TAKE(tags);
    return 0;
}

static int name_image_of_build(const struct request *request, const struct e2b_reference *wanted,
                               struct e2b_template *out, struct err *e)
{
    AUTO_JSON json_t *tags = NULL;
    if (e2b_template_tags(request, wanted->name, &tags, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < json_array_size(tags); i++) {
        if (text_equal(json_text(json_array_get(tags, i), "buildID"), wanted->tag))
            TEXT_COPY(out->image, json_text(json_array_get(tags, i), "image"));
    }
    return 0;
}

/* These two return 1, or 0 if there is no such image. */
static int find_own(const struct request *request, struct e2b_template *out, struct err *e)
{
    AUTO(project_image_row_clear) struct project_image_row own = {0};
    int found =
        project_image_find(request_service(request), request_project(request), out->image, &own, e);
    TEXT_COPY(out->snapshot, own.snapshot_id);
    out->disk_size = (uint64_t)own.disk_size;
    out->vcpus = vcpus_of(&own);
    out->memory_mb = memory_of(&own);
    return found;
}

static int find_shared(const struct request *request, struct e2b_template *out, struct err *e)
{
    struct service *service = request_service(request);
    AUTO(image_row_clear) struct image_row image = {0};
    AUTO(source_close) struct source source = {0};
    int found = image_find(service, out->image, &image, e);
    out->is_stock = text_equal(out->image, BASE) || text_equal(out->image, INTERPRETER);
    if (found == 0 && text_equal(out->image, BASE)) {
        TEXT_COPY(out->image, DEFAULT_IMAGE);
        found = image_find(service, out->image, &image, e);
    }
    if (found <= 0)
        return found;
    if (source_open(service, request_project(request), "", image.id, SOURCE_PUBLISHED, &source, e) <
        0)
        return err_code(e);
    out->disk_size = source.record.root.disk_size;
    return 1;
}

int e2b_refuse_template(const char *reference, struct err *e)
{
    char shown[128];
    const char *advice =
        text_equal(reference, BASE) ? "; the operator adds it with `firsthand image bootstrap`"
        : text_equal(reference, INTERPRETER)
            ? "; the operator adds it with `firsthand image bootstrap --code-interpreter`"
            : "";
    return err_not_found(e, "template '%s' not found%s",
                         text_escape(shown, sizeof shown, reference, strlen(reference)), advice);
}

int e2b_template_find(const struct request *request, const char *reference,
                      struct e2b_template *out, struct err *e)
{
    struct e2b_reference wanted;
    *out = (struct e2b_template){0};
    if (!e2b_reference_split(reference, &wanted))
        return e2b_refuse_template(reference, e);
    TEXT_COPY(out->id, wanted.name);
    TEXT_COPY(out->alias, wanted.name);
    bool is_bare = text_equal(wanted.tag, E2B_DEFAULT_TAG) || text_equal(wanted.tag, "latest");
    TEXT_COPY(out->image, is_bare ? wanted.name : reference);
    if (build_id_is_valid(wanted.tag) && name_image_of_build(request, &wanted, out, e) < 0)
        return err_code(e);
    int found = find_own(request, out, e);
    if (found == 0)
        found = find_shared(request, out, e);
    return found == 0 ? e2b_refuse_template(reference, e) : found < 0 ? found : 0;
}

void e2b_template_apply(const struct e2b_template *template, struct sandbox_spec *spec)
{
    struct settings_patch *patch = &spec->settings;
    spec->image = template->image;
    PATCH(patch, VCPUS, vcpus) = template->vcpus;
    PATCH(patch, MEMORY, memory_mb) = template->memory_mb;
    if (!template->is_stock)
        return;
    patch->sets[SETTING_USER] = patch->sets[SETTING_WORKDIR] = true;
    TEXT_COPY(patch->values.user, "user");
    TEXT_COPY(patch->values.workdir, "/home/user");
}
