#include "catalog/blank_image.h"

#include <inttypes.h>

#include "base/text.h"
#include "catalog/images.h"
#include "image/ext4.h"
#include "image/ext4_format.h"
#include "image/prepare.h"

typedef int formatter(int disk_fd, uint64_t size, struct err *e);

static int format_root(int disk_fd, uint64_t size, struct err *e)
{
    AUTO(rootfs_free) struct rootfs files = {0};
    struct spool no_contents = {.fd = -1};
    if (rootfs_init(&files, &no_contents, e) < 0 || rootfs_prepare(&files, NULL, NULL, e) < 0)
        return err_code(e);
    return ext4_write(&files, disk_fd, size, &(struct watcher){0}, e);
}

static int format_and_store(struct service *service, const char *name, formatter *format,
                            uint64_t size, struct err *e)
{
    AUTO_FD int disk_fd = image_open_scratch(service, e);
    if (disk_fd < 0 || format(disk_fd, size, e) < 0 ||
        image_register_hidden(service, name, disk_fd, e) < 0)
        return err_wrap(e, "making a blank disk");
    return 0;
}

static int find_or_make(struct service *service, const char *use, formatter *format, uint64_t size,
                        struct image_row *out, struct err *e)
{
    /* A second blank would have another checksum, and so share no cached step with the first. */
    static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;
    char name[IMAGE_NAME_SIZE];
    TEXT_FORMAT(name, IMAGE_HIDDEN_PREFIX "%s-%" PRIu64, use, size);
    int found = image_find_hidden(service, name, out, e);
    if (found != 0)
        return found < 0 ? found : 0;
    LOCKED(&making);
    found = image_find_hidden(service, name, out, e);
    if (found == 0 && format_and_store(service, name, format, size, e) < 0)
        return err_code(e);
    if (found == 0 && (found = image_find_hidden(service, name, out, e)) == 0)
        return err_set(e, -ENOENT, "the blank disk has lost its name");
    return found < 0 ? found : 0;
}

int blank_image_find(struct service *service, uint64_t size, struct image_row *out, struct err *e)
{
    return find_or_make(service, "blank", format_root, size, out, e);
}

/* No quota covers a blank, so sizes are rounded until tenants can cause only a few hundred. */
int blank_drive_find(struct service *service, uint64_t size, struct image_row *out, struct err *e)
{
    enum { SIGNIFICANT_BITS = 5 };
    uint64_t step = 1;
    while (size / step >> SIGNIFICANT_BITS)
        step *= 2;
    return find_or_make(service, "drive", ext4_format, size - size % step, out, e);
}
