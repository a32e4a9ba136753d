#include "agent/compare.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "agent/name_files.h"
#include "agent/tree.h"
#include "base/file.h"
#include "base/io.h"
#include "base/scope.h"
#include "base/text.h"

enum { OLD, NEW, SIDES };
enum { CHUNK = 128 << 10 };

struct disk_comparison {
    struct trail trail;
    bool quick;
};

/* One name, in one of the two trees. */
struct side {
    int parent_fd; /* negative if this tree has no such directory */
    bool exists;
    struct stat about;
    int fd; /* once it is open, as a file or a directory */
    struct dir_listing children;
    int next_child;
};

struct pair {
    struct side sides[SIDES];
};

static void pair_close(struct pair *pair)
{
    for (int i = 0; i < SIDES; i++) {
        fd_drop(&pair->sides[i].fd);
        listing_free(&pair->sides[i].children);
    }
}

/* The functions from here to `differ` return a negative number and set errno on failure. */
static int look_at(struct side *side, const char *name)
{
    if (side->parent_fd < 0)
        return 0;
    side->exists = fstatat(side->parent_fd, name, &side->about, AT_SYMLINK_NOFOLLOW) == 0;
    if (!side->exists)
        return errno == ENOENT ? 0 : -1;
    if (!S_ISDIR(side->about.st_mode))
        return 0;
    side->fd = tree_open_directory(side->parent_fd, name);
    return side->fd < 0 ? -1 : listing_read(side->fd, &side->children);
}

static int contents_differ(const struct side *old, const struct side *new, const char *name)
{
    static char chunks[SIDES][CHUNK];
    AUTO_FD int old_fd = tree_open_file(old->parent_fd, name);
    AUTO_FD int new_fd = tree_open_file(new->parent_fd, name);
    if (old_fd < 0 || new_fd < 0)
        return -1;
    for (uint64_t left = (uint64_t)old->about.st_size, length; left > 0; left -= length) {
        length = MIN(left, CHUNK);
        if (io_read(old_fd, chunks[OLD], length) < 0 || io_read(new_fd, chunks[NEW], length) < 0)
            return -1;
        if (memcmp(chunks[OLD], chunks[NEW], length) != 0)
            return 1;
    }
    return 0;
}

static int links_differ(const struct side *old, const struct side *new, const char *name)
{
    static char links[SIDES][PATH_MAX];
    if (tree_read_link(old->parent_fd, name, links[OLD]) < 0 ||
        tree_read_link(new->parent_fd, name, links[NEW]) < 0)
        return -1;
    return !text_equal(links[OLD], links[NEW]);
}

/* Each start writes lines into these files, and those are no change of the tenant's. */
static int own_lines_differ(const struct side *old, const struct side *new, const char *name)
{
    AUTO_BUF struct buf old_lines = {0}, new_lines = {0};
    for (int i = 0; i < SIDES; i++) {
        struct err unreadable;
        AUTO_BUF struct buf file = {0};
        AUTO_FD int fd = tree_open_file((i == OLD ? old : new)->parent_fd, name);
        if (fd < 0 || file_read_fd(fd, NAME_FILE_MAX_SIZE, &file, &unreadable) < 0)
            return -1;
        name_file_own_lines(&file, i == OLD ? &old_lines : &new_lines);
    }
    return old_lines.failed || new_lines.failed || old_lines.length != new_lines.length ||
           memcmp(buf_text(&old_lines), buf_text(&new_lines), new_lines.length) != 0;
}

static bool looks_untouched(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && memcmp(&a->st_mtim, &b->st_mtim, sizeof a->st_mtim) == 0 &&
           memcmp(&a->st_ctim, &b->st_ctim, sizeof a->st_ctim) == 0;
}

static int differ(const struct disk_comparison *c, const struct side *old, const struct side *new,
                  const char *name)
{
    const struct stat *a = &old->about, *b = &new->about;
    if (a->st_mode != b->st_mode || a->st_uid != b->st_uid || a->st_gid != b->st_gid ||
        a->st_rdev != b->st_rdev)
        return 1;
    if (S_ISLNK(a->st_mode))
        return links_differ(old, new, name);
    if (!S_ISREG(a->st_mode))
        return 0;
    if (is_name_file(c->trail.path) && MAX(a->st_size, b->st_size) <= NAME_FILE_MAX_SIZE)
        return own_lines_differ(old, new, name);
    if (a->st_size != b->st_size)
        return 1;
    return c->quick && looks_untouched(a, b) ? 0 : contents_differ(old, new, name);
}

/* Returns the next name in either listing, or NULL. */
static const char *take_child(struct pair *pair)
{
    const char *heads[SIDES], *first = NULL;
    for (int i = 0; i < SIDES; i++) {
        const struct side *side = &pair->sides[i];
        heads[i] = side->next_child < side->children.count
                       ? side->children.entries[side->next_child]->d_name
                       : NULL;
        if (heads[i] && (!first || strcmp(heads[i], first) < 0))
            first = heads[i];
    }
    for (int i = 0; i < SIDES; i++)
        pair->sides[i].next_child += text_equal(heads[i], first);
    return first;
}

static int compare(struct disk_comparison *c, int old_fd, int new_fd, const char *name,
                   struct err *e)
{
    AUTO(pair_close)
    struct pair pair = {{{.parent_fd = old_fd, .fd = -1}, {.parent_fd = new_fd, .fd = -1}}};
    struct side *old = &pair.sides[OLD], *new = &pair.sides[NEW];
    const char *path = *c->trail.path ? c->trail.path : "/";
    int changed = look_at(old, name) < 0 || look_at(new, name) < 0 ? -1
                  : old->exists && new->exists                     ? differ(c, old, new, name)
                                                                   : old->exists || new->exists;
    if (changed < 0)
        return err_sys(e, "cannot read %.300s", path);
    if (changed)
        printf("%c %s%c", !old->exists ? 'A' : !new->exists ? 'D' : 'M', path, '\0');

    for (const char *child; (child = take_child(&pair));) {
        if (trail_descend(&c->trail, child, e) < 0 || compare(c, old->fd, new->fd, child, e) < 0)
            return err_code(e);
        trail_ascend(&c->trail);
    }
    return 0;
}

static bool is_absence(int result)
{
    return result == -ENOENT || result == -ENOTDIR;
}

static bool holds(int parent_fd, const char *name)
{
    struct stat about;
    return parent_fd >= 0 && fstatat(parent_fd, name, &about, AT_SYMLINK_NOFOLLOW) == 0;
}

int compare_trees(const char *old_root, const char *new_root, const char *path, bool quick,
                  void (*begin)(void), struct err *e)
{
    char names[SIDES][NAME_MAX + 1];
    AUTO_FD int old_fd = tree_find(old_root, path, names[OLD], e);
    if (old_fd < 0 && !is_absence(old_fd))
        return old_fd;
    AUTO_FD int new_fd = tree_find(new_root, path, names[NEW], e);
    if (new_fd < 0 && !is_absence(new_fd))
        return new_fd;
    const char *name = names[new_fd < 0 ? OLD : NEW];
    if (!holds(old_fd, name) && !holds(new_fd, name))
        return err_set(e, -ENOENT, "neither disk has %.300s", path);

    struct disk_comparison comparison = {.quick = quick};
    TEXT_COPY(comparison.trail.path, text_equal(path, "/") ? "" : path);
    begin();
    if (compare(&comparison, old_fd, new_fd, name, e) < 0)
        return err_code(e);
    return fflush(stdout) != 0 || ferror(stdout) ? err_sys(e, "cannot send the changes") : 0;
}
