/*
 * tar.h: reads the plain GNU archives that pack.h writes, in one pass.
 *
 * Trust: a clean run's agent reads a stranger's bytes with this, as root. So it knows nothing of
 *        compression or of other formats, which a tenant's own uploads get from libarchive.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"
#include "base/scope.h"

enum { TAR_BLOCK = 512 };

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8];
    char type, link[100], magic[6], version[2], user[32], group[32], major[8], minor[8];
    char prefix[155], padding[12];
};

uint64_t tar_checksum(const struct tar_header *header);

enum tar_type { TAR_FILE, TAR_DIRECTORY, TAR_SYMLINK, TAR_HARD_LINK };

struct tar_entry {
    enum tar_type type;
    mode_t mode;
    uint64_t size;
    char path[PATH_MAX], link[PATH_MAX];
};

struct tar;

/* Takes `fd`. NULL if memory ran out. */
struct tar *tar_open(int fd);
void tar_close(struct tar *tar);
DEFINE_DROP(struct tar *, tar_close)

/* Returns 1 with the next entry, or 0 once the archive has ended whole. */
int tar_next(struct tar *tar, struct tar_entry *out, struct err *e);
/* Reads more of the entry's contents. Returns the count: 0 at their end. */
ssize_t tar_read(struct tar *tar, void *out, size_t size, struct err *e);
