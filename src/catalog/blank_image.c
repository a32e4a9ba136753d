#include "catalog/blank_image.h"

#include <inttypes.h>

#include "base/text.h"
#include "catalog/images.h"
#include "image/ext4.h"
#include "image/prepare.h"

static int format_and_store(struct service *service, const char *name, uint64_t size, struct err *e)
{
    AUTO(rootfs_free) struct rootfs files = {0};
    struct spool no_contents = {.fd = -1};
    AUTO_FD int disk_fd = image_open_scratch(service, e);
    if (disk_fd < 0 || rootfs_init(&files, &no_contents, e) < 0 ||
        rootfs_prepare(&files, NULL, NULL, e) < 0 ||
        ext4_write(&files, disk_fd, size, &(struct watcher){0}, e) < 0 ||
        image_register_hidden(service, name, disk_fd, e) < 0)
        return err_wrap(e, "making a blank disk");
    return 0;
}

int blank_image_find(struct service *service, uint64_t size, struct image_row *out, struct err *e)
{
    /* A second blank would have another checksum, and so share no cached step with the first. */
    static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;
    char name[IMAGE_NAME_SIZE];
    TEXT_FORMAT(name, IMAGE_HIDDEN_PREFIX "blank-%" PRIu64, size);
    int found = image_find_hidden(service, name, out, e);
    if (found != 0)
        return found < 0 ? found : 0;
    LOCKED(&making);
    found = image_find_hidden(service, name, out, e);
    if (found == 0 && format_and_store(service, name, size, e) < 0)
        return err_code(e);
    if (found == 0 && (found = image_find_hidden(service, name, out, e)) == 0)
        return err_set(e, -ENOENT, "the blank disk has lost its name");
    return found < 0 ? found : 0;
}
