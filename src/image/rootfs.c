#include "image/rootfs.h"

#include <limits.h>
#include <search.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_SYMLINKS_FOLLOWED 40 /* as in Linux */

/* One resolution of a path. */
struct path_walk {
    struct rootfs *fs;
    bool makes_directories;
    unsigned symlinks_followed;
};

struct node *node_new(mode_t mode)
{
    struct node *node = calloc(1, sizeof(*node));
    if (node) {
        node->attributes.mode = mode;
        node->link_count = 1;
        TAILQ_INIT(&node->children);
    }
    return node;
}

static bool is_directory(const struct node *node)
{
    return S_ISDIR(node->attributes.mode);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct rootfs_entry *)a)->name, ((const struct rootfs_entry *)b)->name);
}

static struct rootfs_entry *child_find(struct node *directory, const char *name)
{
    struct rootfs_entry wanted = {.name = name};
    struct rootfs_entry **found = tfind(&wanted, &directory->children_by_name, compare_names);
    return found ? *found : NULL;
}

static void child_remove(struct node *directory, struct rootfs_entry *child)
{
    tdelete(child, &directory->children_by_name, compare_names);
    TAILQ_REMOVE(&directory->children, child, siblings);
    node_release(child->node);
    free(child);
}

void node_release(struct node *node)
{
    if (--node->link_count > 0)
        return;
    for (struct rootfs_entry *child = TAILQ_FIRST(&node->children), *next; child; child = next) {
        next = TAILQ_NEXT(child, siblings);
        child_remove(node, child);
    }
    for (struct xattr *xattr = node->attributes.xattrs, *next; xattr; xattr = next) {
        next = xattr->next;
        free(xattr);
    }
    free(node->target);
    free(node);
}

/* A whiteout must spare the directories that lead to something of its own layer. */
static void mark_as_written(struct rootfs *fs, struct node *directory)
{
    for (; directory->parent; directory = directory->parent)
        directory->name_in_parent->layer = fs->layer;
}

static int child_add(struct rootfs *fs, struct node *directory, const char *name, struct node *node,
                     struct err *e)
{
    if (directory->depth >= ROOTFS_MAX_DEPTH)
        return err_set(e, -ELOOP, "it lies more than %d levels deep", ROOTFS_MAX_DEPTH);
    if (++fs->names_made > ROOTFS_MAX_NAMES)
        return err_set(e, -E2BIG, "the source has more than %d files", ROOTFS_MAX_NAMES);
    size_t name_size = strlen(name) + 1;
    struct rootfs_entry *child = malloc(sizeof(*child) + name_size);
    if (!child)
        return err_no_memory(e);
    *child = (struct rootfs_entry){
        .node = node, .name = memcpy(child + 1, name, name_size), .layer = fs->layer};
    if (!tsearch(child, &directory->children_by_name, compare_names)) {
        free(child);
        return err_no_memory(e);
    }
    TAILQ_INSERT_TAIL(&directory->children, child, siblings);
    node->link_count++;
    if (is_directory(node)) {
        node->parent = directory;
        node->name_in_parent = child;
        node->depth = directory->depth + 1;
    }
    mark_as_written(fs, directory);
    return 0;
}

/* Takes the next name off `*path`, past any "." and slashes. It is "" at the end. */
static int next_name(const char **path, char name[static NAME_MAX + 1], struct err *e)
{
    name[0] = '\0';
    do {
        *path += strspn(*path, "/");
        size_t length = strcspn(*path, "/");
        if (length > NAME_MAX)
            return err_set(e, -ENAMETOOLONG, "a name in it is longer than %d bytes", NAME_MAX);
        memcpy(name, *path, length);
        name[length] = '\0';
        *path += length;
    } while (text_equal(name, "."));
    return 0;
}

static int walk_path(struct path_walk *walk, const char *path, struct node **at, struct err *e);

static int require_directory(const struct node *node, struct err *e)
{
    return is_directory(node) ? 0 : err_set(e, -ENOTDIR, "a part of the path is not a directory");
}

/* Moves `*at` to what `name` means there, following symbolic links. */
static int walk_name(struct path_walk *walk, const char *name, struct node **at, struct err *e)
{
    if (require_directory(*at, e) < 0)
        return err_code(e);
    if (text_equal(name, "..")) {
        *at = (*at)->parent ? (*at)->parent : *at;
        return 0;
    }
    struct rootfs_entry *child = child_find(*at, name);
    if (!child) {
        if (!walk->makes_directories)
            return err_set(e, -ENOENT, "there is no such file");
        AUTO_NODE struct node *made = node_new(S_IFDIR | 0755);
        if (!made)
            return err_no_memory(e);
        if (child_add(walk->fs, *at, name, made, e) < 0)
            return err_code(e);
        *at = made;
        return 0;
    }
    const char *target = child->node->target;
    if (!target) {
        *at = child->node;
        return 0;
    }
    if (++walk->symlinks_followed > MAX_SYMLINKS_FOLLOWED)
        return err_set(e, -ELOOP, "the path runs through too many symbolic links");
    if (target[0] == '/')
        *at = walk->fs->root;
    return walk_path(walk, target, at, e);
}

/* Moves `*at` to the directory of the path's last name, which it leaves in `last`. */
static int walk_to_parent(struct path_walk *walk, const char *path, struct node **at,
                          char last[static NAME_MAX + 1], struct err *e)
{
    char following[NAME_MAX + 1];
    if (next_name(&path, last, e) < 0)
        return err_code(e);
    for (;;) {
        if (next_name(&path, following, e) < 0)
            return err_code(e);
        if (!following[0])
            return require_directory(*at, e);
        if (walk_name(walk, last, at, e) < 0)
            return err_code(e);
        text_copy(last, NAME_MAX + 1, following);
    }
}

static int walk_path(struct path_walk *walk, const char *path, struct node **at, struct err *e)
{
    char last[NAME_MAX + 1];
    if (walk_to_parent(walk, path, at, last, e) < 0)
        return err_code(e);
    return last[0] ? walk_name(walk, last, at, e) : 0;
}

static void lend_attributes(struct rootfs *fs, struct node *from, struct node *directory)
{
    struct attributes replaced = directory->attributes;
    directory->attributes = from->attributes;
    from->attributes = replaced;
    mark_as_written(fs, directory);
}

int rootfs_put(struct rootfs *fs, const char *path, struct node *node, struct err *e)
{
    struct path_walk walk = {.fs = fs, .makes_directories = true};
    struct node *directory = fs->root;
    char name[NAME_MAX + 1];
    if (walk_to_parent(&walk, path, &directory, name, e) < 0)
        return err_code(e);
    if (text_equal(name, ".."))
        return err_set(e, -EINVAL, "a file cannot be named \"..\"");

    struct rootfs_entry *old = child_find(directory, name);
    struct node *existing = !name[0] ? fs->root : old ? old->node : NULL;
    if (existing && is_directory(existing) && is_directory(node)) {
        lend_attributes(fs, node, existing);
        return 0;
    }
    if (!name[0])
        return err_set(e, -ENOTDIR, "the root must be a directory");
    if (old)
        child_remove(directory, old);
    /* One reference is the caller's, and is no link. */
    if (node->link_count > ROOTFS_MAX_LINKS)
        return err_set(e, -EMLINK, "a file has more than %d hard links", ROOTFS_MAX_LINKS);
    return child_add(fs, directory, name, node, e);
}

struct node *rootfs_find(struct rootfs *fs, const char *path)
{
    struct node *directory = fs->root;
    char name[NAME_MAX + 1];
    struct err ignored;
    if (walk_to_parent(&(struct path_walk){.fs = fs}, path, &directory, name, &ignored) < 0)
        return NULL;
    struct rootfs_entry *child = child_find(directory, name);
    return child ? child->node : NULL;
}

struct node *rootfs_resolve(struct rootfs *fs, const char *path)
{
    struct node *at = fs->root;
    struct err ignored;
    return walk_path(&(struct path_walk){.fs = fs}, path, &at, &ignored) < 0 ? NULL : at;
}

int rootfs_make_directory(struct rootfs *fs, const char *path, struct node **out, struct err *e)
{
    *out = fs->root;
    if (walk_path(&(struct path_walk){.fs = fs, .makes_directories = true}, path, out, e) < 0)
        return err_code(e);
    return require_directory(*out, e);
}

static void white_out_child(struct rootfs *fs, struct node *directory, struct rootfs_entry *child)
{
    if (child->layer < fs->layer)
        child_remove(directory, child);
    else if (is_directory(child->node))
        rootfs_white_out(fs, child->node, NULL);
}

void rootfs_white_out(struct rootfs *fs, struct node *directory, const char *name)
{
    if (name) {
        struct rootfs_entry *child = child_find(directory, name);
        if (child)
            white_out_child(fs, directory, child);
        return;
    }
    mark_as_written(fs, directory);
    for (struct rootfs_entry *child = TAILQ_FIRST(&directory->children), *next; child;
         child = next) {
        next = TAILQ_NEXT(child, siblings);
        white_out_child(fs, directory, child);
    }
}

int rootfs_init(struct rootfs *fs, struct spool *spool, struct err *e)
{
    *fs = (struct rootfs){.root = node_new(S_IFDIR | 0755), .spool = spool};
    return fs->root ? 0 : err_no_memory(e);
}

void rootfs_free(struct rootfs *fs)
{
    if (fs->root)
        node_release(TAKE(fs->root));
}

int rootfs_read_small(struct rootfs *fs, const char *path, struct buf *out, struct err *e)
{
    const struct node *file = rootfs_resolve(fs, path);
    struct span content = file ? file->content : (struct span){0};
    if (content.length == 0)
        return 0;
    if (content.length > 16 * MIB)
        return err_set(e, -EFBIG, "the image's %s is larger than 16 MiB", path);
    if (!buf_extend(out, content.length))
        return err_no_memory(e);
    if (io_read_at(content.fd, out->bytes, content.length, content.offset) < 0)
        return err_sys(e, "reading the image's %s", path);
    return 0;
}
