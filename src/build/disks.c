#include "build/disks.h"

#include "base/text.h"
#include "catalog/blank_image.h"
#include "catalog/source.h"
#include "image/build.h"
#include "project/quota.h"

int build_disk_open(struct build *build, const char *snapshot, const char *image,
                    struct build_disk *out, struct err *e)
{
    AUTO(source_close) struct source source = {0};
    if (source_open(build->service, build->project.id, snapshot, image, SOURCE_PUBLISHED, &source,
                    e) < 0)
        return err_code(e);
    TEXT_COPY(out->snapshot, snapshot);
    TEXT_COPY(out->image, image);
    record_checksum(out->checksum, &source.record.root);
    return 0;
}

/* A size is rounded up to a power of two. The default shrinks to fit the project's quota. */
static uint64_t choose_size(const struct build *build)
{
    uint64_t wanted = build->request.disk_size, size = IMAGE_DISK_MIN;
    uint64_t most = (uint64_t)quota_limit(&build->project, QUOTA_DISK_SIZE);
    while (wanted ? size < wanted : size < IMAGE_DISK_DEFAULT && 2 * size <= most)
        size *= 2;
    return size;
}

int build_disk_blank(struct build *build, struct build_disk *out, struct err *e)
{
    AUTO(image_row_clear) struct image_row blank = {0};
    uint64_t size = choose_size(build);
    if (quota_check(&build->project, QUOTA_DISK_SIZE, (int64_t)size, e) < 0 ||
        blank_image_find(build->service, size, &blank, e) < 0)
        return err_code(e);
    return build_disk_open(build, "", blank.id, out, e);
}
