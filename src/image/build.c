#include "image/build.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "image/config.h"
#include "image/ext4.h"
#include "image/manifest.h"
#include "image/prepare.h"
#include "image/tar_writer.h"
#include "image/unpack.h"

struct import {
    const struct image_recipe *recipe;
    struct spool spool;
    struct rootfs files;
    json_t *config;
};

static void import_free(struct import *b)
{
    rootfs_free(&b->files);
    fd_drop(&b->spool.fd);
}

static int apply_layer(struct import *b, const struct bundle *bundle, struct blob_name name,
                       const char *diff_id, struct err *e)
{
    struct span blob;
    if (bundle_open(bundle, name, &blob, e) < 0)
        return err_code(e);
    int result = unpack_layer(&b->files, blob, diff_id, &b->recipe->reading, e);
    fd_drop(&blob.fd);
    return result;
}

static int read_container_image(struct import *b, const struct bundle *bundle, struct err *e)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO_JSON json_t *image = NULL;
    if (manifest_find(bundle, b->recipe->tag, &manifest, e) < 0 ||
        bundle_read_json(bundle, manifest.config, &image, e) < 0 ||
        manifest_check_platform(image, e) < 0 ||
        (b->recipe->is_private ? image_config_adopt_own : image_config_adopt)(
            b->config, json_object_get(image, "config"), e) < 0)
        return err_code(e);

    const json_t *diff_ids = json_object_get(json_object_get(image, "rootfs"), "diff_ids");
    if (json_array_size(diff_ids) != manifest.layer_count)
        return err_set(e, -EINVAL, "it has %zu layers but %zu DiffIDs", manifest.layer_count,
                       json_array_size(diff_ids));
    for (size_t i = 0; i < manifest.layer_count; i++) {
        const char *diff_id = json_string_value(json_array_get(diff_ids, i));
        if (apply_layer(b, bundle, manifest.layers[i], diff_id, e) < 0)
            return err_wrap(e, "layer %zu", i + 1);
    }
    return 0;
}

static int refuse_tag(const struct import *b, struct err *e)
{
    return b->recipe->tag ? err_set(e, -EINVAL, "it is a root filesystem, which has no tags") : 0;
}

static int read_directory(struct import *b, int fd, struct err *e)
{
    struct bundle bundle = {.directory_fd = fd};
    if (bundle_is_container_image(&bundle))
        return read_container_image(b, &bundle, e);
    if (refuse_tag(b, e) < 0)
        return err_code(e);
    return unpack_directory(&b->files, b->recipe->source, &b->recipe->reading, e);
}

/* An archive's kind shows only once all of it has been read, and a pipe can be read only once. */
static int read_archive(struct import *b, int fd, struct err *e)
{
    if (unpack_tar(&b->files, fd, &b->recipe->reading, e) < 0)
        return err_code(e);
    if (!bundle_is_container_image(&(struct bundle){.unpacked = &b->files}))
        return refuse_tag(b, e);
    AUTO(rootfs_free) struct rootfs unpacked = b->files;
    if (rootfs_init(&b->files, &b->spool, e) < 0)
        return err_code(e);
    return read_container_image(b, &(struct bundle){.unpacked = &unpacked}, e);
}

static int read_source(struct import *b, struct err *e)
{
    const char *source = b->recipe->source;
    AUTO_FD int fd = text_equal(source, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                             : open(source, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "opening it");
    if (isatty(fd))
        return err_set(e, -EINVAL, "it is a terminal; pipe an archive in, or give a path");
    if ((S_ISDIR(status.st_mode) ? read_directory(b, fd, e) : read_archive(b, fd, e)) < 0)
        return err_code(e);
    return TAILQ_EMPTY(&b->files.root->children) ? err_set(e, -ENOENT, "it holds no files") : 0;
}

int image_check_disk_size(uint64_t size, struct err *e)
{
    if (size < IMAGE_DISK_MIN || size > IMAGE_DISK_MAX || size % MIB != 0)
        return err_refuse(e, -EINVAL, REFUSED_BAD_REQUEST,
                          "a disk's size must be a whole number of MiB, from 16M to 4T");
    return 0;
}

int image_build(const struct image_recipe *recipe, struct built_image *out, struct err *e)
{
    if (image_check_disk_size(recipe->disk_size, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *config = json_object();
    /* Layers delete files, and an archive of layers is spooled too, so more may pass than fits. */
    struct spool spool = {.fd = temporary_file_open(e), .room = 4 * recipe->disk_size + GIB};
    AUTO(import_free) struct import b = {.recipe = recipe, .spool = spool, .config = config};
    if (b.spool.fd < 0 || rootfs_init(&b.files, &b.spool, e) < 0 || read_source(&b, e) < 0)
        return err_code(e);
    if (!config || (recipe->overrides && json_object_update_recursive(config, recipe->overrides)))
        return err_no_memory(e);
    struct folded_ids folded = {0};
    if ((recipe->is_private ? image_config_check_own : image_config_check)(config, e) < 0 ||
        (!recipe->keeps_ids && rootfs_fold_ids(&b.files, config, &folded, e) < 0) ||
        rootfs_prepare(&b.files, json_text(config, "user"), json_text(config, "workdir"), e) < 0)
        return err_code(e);

    AUTO_FD int disk_fd = temporary_file_open(e);
    if (disk_fd < 0 ||
        (recipe->is_private
             ? rootfs_write_tar(&b.files, disk_fd, &recipe->writing, e)
             : ext4_write(&b.files, disk_fd, recipe->disk_size, &recipe->writing, e)) < 0)
        return err_code(e);
    *out = (struct built_image){.disk_fd = fd_take(&disk_fd),
                                .disk_size = recipe->disk_size,
                                .config = TAKE(config),
                                .folded = folded};
    return 0;
}

void built_image_free(struct built_image *image)
{
    fd_drop(&image->disk_fd);
    json_decref(TAKE(image->config));
}
