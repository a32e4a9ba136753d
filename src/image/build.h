/*
 * build.h: turns a directory, a root filesystem tar or a container image into a raw ext4 disk.
 *
 * Trust: the source is anyone's. Nothing is unpacked on the host or mounted, so no path in it can
 *        reach a host file, and no privilege is needed to keep owners, devices or capabilities.
 *        Nothing is cached: each digest is computed from the bytes, on every import.
 */
#pragma once

#include "base/json.h"
#include "base/units.h"
#include "image/fold_ids.h"
#include "image/watcher.h"

#define IMAGE_DISK_DEFAULT (32 * GIB)
#define IMAGE_DISK_MIN (16 * MIB)
#define IMAGE_DISK_MAX (4 * TIB)

struct image_recipe {
    const char *source; /* a path, or "-" for standard input */
    const char *tag;    /* chooses among a source's images; may be NULL */
    uint64_t disk_size;
    json_t *overrides; /* a config whose settings win over the source's own; may be NULL */
    bool keeps_ids;    /* those above 65,535 are not folded, so it suits only VMs */
    bool is_private;   /* it is for a project, so the result is an archive in place of a disk */
    struct watcher reading, writing;
};

struct built_image {
    int disk_fd; /* an unnamed temporary file; initialise it to -1 */
    uint64_t disk_size;
    json_t *config;
    struct folded_ids folded;
};

int image_check_disk_size(uint64_t size, struct err *e);
int image_build(const struct image_recipe *recipe, struct built_image *out, struct err *e);
void built_image_free(struct built_image *image);
