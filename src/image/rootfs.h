/*
 * rootfs.h: a root filesystem in memory, on which layers are merged before a disk is written.
 *
 * Trust: paths and link targets come from archives. They are resolved only here, as if under
 *        chroot, and never reach the host's kernel.
 */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "image/spool.h"

#define ROOTFS_MAX_DEPTH 1024
#define ROOTFS_MAX_LINKS 65000 /* ext4's limit for one file */
#define ROOTFS_MAX_NAMES 10000000

struct xattr {
    struct xattr *next;
    const char *name;
    size_t length;
    uint8_t value[];
};

struct attributes {
    mode_t mode; /* with the type */
    uint32_t uid, gid;
    struct timespec modified;
    struct xattr *xattrs;
};

/* A name in a directory. */
struct rootfs_entry {
    TAILQ_ENTRY(rootfs_entry) siblings;
    struct node *node;
    const char *name;
    unsigned layer; /* the last that wrote it, or anything beneath it */
};

struct node {
    struct attributes attributes;
    uint32_t link_count;
    uint32_t inode_number; /* 0 until it is on the disk */

    struct span content; /* of a regular file */
    char *target;        /* of a symbolic link */
    dev_t device;

    /* Only directories use these fields. The root has neither a parent nor a name. */
    struct node *parent;
    struct rootfs_entry *name_in_parent;
    unsigned depth;
    TAILQ_HEAD(, rootfs_entry) children;
    void *children_by_name;
};

struct rootfs {
    struct node *root;
    struct spool *spool;
    unsigned layer; /* the one being applied */
    size_t names_made;
};

int rootfs_init(struct rootfs *fs, struct spool *spool, struct err *e);
void rootfs_free(struct rootfs *fs);

/* Returns a node that root owns, with one reference for the caller, or NULL without memory. */
struct node *node_new(mode_t mode);
void node_release(struct node *node);
DEFINE_DROP(struct node *, node_release)
#define AUTO_NODE AUTO(node_release_drop)

/*
 * Gives `node` the name `path`, making missing parents and replacing what was there. A directory
 * put over another only lends it its attributes. A node that has a name already gains a hard link.
 */
int rootfs_put(struct rootfs *fs, const char *path, struct node *node, struct err *e);

/* These return NULL if there is no such file. rootfs_find does not follow a final link. */
struct node *rootfs_find(struct rootfs *fs, const char *path);
struct node *rootfs_resolve(struct rootfs *fs, const char *path);
/* Appends the content of a file of up to 16 MiB, such as /etc/passwd. A missing one is empty. */
int rootfs_read_small(struct rootfs *fs, const char *path, struct buf *out, struct err *e);
/* Resolves `path` to a directory, and makes what is missing of it. */
int rootfs_make_directory(struct rootfs *fs, const char *path, struct node **out, struct err *e);

/* Removes what earlier layers left under `name`, or with NULL under every name, in `directory`. */
void rootfs_white_out(struct rootfs *fs, struct node *directory, const char *name);
