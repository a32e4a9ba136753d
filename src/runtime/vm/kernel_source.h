/* kernel_source.h: getting a guest kernel out of a distribution. */
#pragma once

#include "base/buf.h"

struct kernel_files {
    char release[128];
    struct buf image;
    struct buf modules;          /* a cpio archive of the drivers that a microVM needs */
    struct buf optional_modules; /* another, of those that its programs may ask for */
};

void kernel_files_free(struct kernel_files *files);

/* Takes the newest readable kernel that has those drivers from `root`/boot, a cloud one first. */
int kernel_from_tree(const char *root, struct kernel_files *out, struct err *e);
/* Downloads and unpacks the distribution's kernel for virtual machines in an empty directory. */
int kernel_from_packages(const char *scratch, struct kernel_files *out, struct err *e);
