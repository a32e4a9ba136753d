/*
 * tree.h: walks a directory tree that someone else laid out, never following a symbolic link.
 *
 * Each step opens one name beneath a descriptor, so no link and no ".." can lead out of the tree.
 */
#pragma once

#include <dirent.h>
#include <limits.h>

#include "base/err.h"

#define TREE_MAX_DEPTH 256

/* Where a reader's disks are mounted. */
#define TREE_DISK_0 "/disk0"
#define TREE_DISK_1 "/disk1"

/*
 * Opens the directory that holds `path`, which is taken from `root_fd`, and copies the last part
 * into `name`: "." for the root itself. A link on the way is -ELOOP. Returns the descriptor.
 */
int tree_open_parent(int root_fd, const char *path, char name[static NAME_MAX + 1], struct err *e);
/* Calls tree_open_parent from the directory at `root`. */
int tree_find(const char *root, const char *path, char name[static NAME_MAX + 1], struct err *e);

/* Each returns a descriptor, or -1 and errno. */
int tree_open_directory(int parent_fd, const char *name);
int tree_open_file(int parent_fd, const char *name);
/* Returns 0, or -1 and errno. */
int tree_read_link(int parent_fd, const char *name, char out[static PATH_MAX]);

/* A directory's names, in byte order. Zero-initialised means empty. */
struct dir_listing {
    struct dirent **entries;
    int count;
};

/* Returns 0, or -1 and errno. */
int listing_read(int dir_fd, struct dir_listing *out);
void listing_free(struct dir_listing *listing);

/* The path of the entry that a walk has reached, for output and messages. */
struct trail {
    char path[PATH_MAX];
    unsigned depth;
};

int trail_descend(struct trail *trail, const char *name, struct err *e);
void trail_ascend(struct trail *trail);
