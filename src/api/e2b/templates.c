#include "api/e2b/templates.h"

#include <string.h>

#include "api/e2b/replies.h"
#include "base/text.h"
#include "catalog/project_images.h"
#include "catalog/source.h"

#define BASE "base"
#define INTERPRETER "code-interpreter-v1"
#define DEFAULT_TAG ":default"

enum { DEFAULT_VCPUS = 2, DEFAULT_MEMORY_MB = 1024 };

/* These two return 1, or 0 if there is no such image. */
static int find_own(const struct request *request, struct e2b_template *out, struct err *e)
{
    AUTO(project_image_row_clear) struct project_image_row own = {0};
    int found =
        project_image_find(request_service(request), request_project(request), out->image, &own, e);
    TEXT_COPY(out->snapshot, own.snapshot_id);
    out->disk_size = (uint64_t)own.disk_size;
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

static int refuse_missing(const char *reference, struct err *e)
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
    size_t length =
        strlen(reference) - (text_ends_with(reference, DEFAULT_TAG) ? strlen(DEFAULT_TAG) : 0);
    *out = (struct e2b_template){.vcpus = DEFAULT_VCPUS, .memory_mb = DEFAULT_MEMORY_MB};
    if (!TEXT_FORMAT(out->image, "%.*s", (int)length, reference) ||
        image_check_name(out->image, e) < 0)
        return refuse_missing(reference, e);
    TEXT_COPY(out->id, out->image);
    TEXT_COPY(out->alias, out->image);
    int found = find_own(request, out, e);
    if (found == 0)
        found = find_shared(request, out, e);
    return found == 0 ? refuse_missing(reference, e) : found < 0 ? found : 0;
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
