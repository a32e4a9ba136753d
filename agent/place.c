#include "agent/place.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/files.h"
#include "agent/tar.h"
#include "agent/tree.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"

struct placing {
    struct tar *tar;
    const struct account *owner;
    const struct exclusions *exclusions;
    void *kept_names;         /* a search tree of the last parts of the excluded paths that stay */
    const char *target, *top; /* `top` is its last part */
    int above_fd;             /* the directory that holds it */
    const char *within;       /* the current entry: "" for the target itself, else "/a/b" */
};

static int cannot_write(const struct placing *p, struct err *e)
{
    return err_sys(e, "cannot write %.200s%.200s", p->target, p->within);
}

static bool has_part(const char *path, const char *wanted)
{
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length == strlen(wanted) && memcmp(path, wanted, length) == 0)
            return true;
    }
    return false;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool names_what_was_kept(const struct placing *p, const char *link)
{
    char parts[PATH_MAX];
    const char *within = text_after(link, p->target);
    TEXT_COPY(parts, within ? within : link);
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
        if (tfind(part, &p->kept_names, compare_names))
            return true;
    }
    return false;
}

/*
 * A link may first climb, through directories that are known to be real, and then only descend.
 * Any link that it meets on the way down follows the same rule. A ".." after a name is refused even
 * where it looks harmless, because that name may be a link to somewhere higher.
 */
static bool link_stays_inside(const struct placing *p, const char *link)
{
    if (!*p->within || names_what_was_kept(p, link))
        return false;
    if (*link == '/') {
        const char *rest = text_after(link, p->target);
        return rest && (!*rest || *rest == '/') && !has_part(rest, "..");
    }
    for (const char *up = strchr(p->within + 1, '/'); up; up = strchr(up + 1, '/')) {
        if (text_equal(link, ".."))
            return true;
        if (!text_after(link, "../"))
            break;
        link += strlen("../");
    }
    return !has_part(link, "..");
}

static int make_file(const struct placing *p, int dir_fd, const char *name, struct err *e)
{
    static char chunk[128 << 10];
    AUTO_FD int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return cannot_write(p, e);
    for (ssize_t count; (count = tar_read(p->tar, chunk, sizeof chunk, e)) != 0;) {
        if (count < 0)
            return (int)count;
        if (io_write(fd, chunk, (size_t)count) < 0)
            return cannot_write(p, e);
    }
    return 0;
}

/* The directory is there already if it holds something that was kept. */
static int make_directory(const struct placing *p, int dir_fd, const char *name, struct err *e)
{
    if (mkdirat(dir_fd, name, 0700) == 0)
        return 0;
    AUTO_FD int existing =
        errno == EEXIST && p->kept_names ? tree_open_directory(dir_fd, name) : -1;
    return existing < 0 ? cannot_write(p, e) : 0;
}

static int make_entry(const struct placing *p, const struct tar_entry *entry, int dir_fd,
                      const char *name, struct err *e)
{
    if (entry->type == TAR_FILE)
        return make_file(p, dir_fd, name, e);
    if (entry->type == TAR_DIRECTORY)
        return make_directory(p, dir_fd, name, e);
    if (entry->type == TAR_HARD_LINK || !link_stays_inside(p, entry->link))
        return err_set(e, -EXDEV, "the link %.150s%.150s -> %.150s may lead out of the copy",
                       p->target, p->within, entry->link);
    return symlinkat(entry->link, dir_fd, name) < 0 ? cannot_write(p, e) : 0;
}

static int place_entry(struct placing *p, struct tar_entry *entry, struct err *e)
{
    char path[NAME_MAX + PATH_MAX], name[NAME_MAX + 1];
    if (entry->type == TAR_DIRECTORY && text_ends_with(entry->path, "/"))
        *strrchr(entry->path, '/') = '\0';
    p->within = text_after(entry->path, ".");
    /* A path must have one spelling, so that counting its slashes gives its depth. */
    if (!p->within || (*p->within && *p->within != '/') || strstr(p->within, "//") ||
        text_ends_with(p->within, "/") || has_part(p->within, ".") ||
        exclusions_match(p->exclusions, p->within))
        return err_set(e, -EBADMSG, "the entry %.300s is not part of the copy", entry->path);
    TEXT_FORMAT(path, "%s%s", p->top, p->within);
    AUTO_FD int dir_fd = tree_open_parent(p->above_fd, path, name, e);
    if (dir_fd < 0 || make_entry(p, entry, dir_fd, name, e) < 0)
        return err_code(e);
    if (fchownat(dir_fd, name, p->owner->uid, p->owner->gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        (entry->type != TAR_SYMLINK && fchmodat(dir_fd, name, entry->mode & 0777, 0) < 0))
        return cannot_write(p, e);
    return 0;
}

static int note_kept(struct placing *p, const char *name, struct err *e)
{
    if (tfind(name, &p->kept_names, compare_names))
        return 0;
    char *copy = strdup(name);
    if (copy && tsearch(copy, &p->kept_names, compare_names))
        return 0;
    free(copy);
    return err_no_memory(e);
}

static int remove_unless_excluded(struct placing *p, int dir_fd, const char *name,
                                  struct trail *trail, struct err *e)
{
    if (exclusions_match(p->exclusions, trail->path))
        return note_kept(p, name, e);
    AUTO(listing_free) struct dir_listing listing = {0};
    AUTO_FD int fd = *p->exclusions->patterns ? tree_open_directory(dir_fd, name) : -1;
    if (fd < 0 || listing_read(fd, &listing) < 0)
        return file_remove_tree(dir_fd, name, e);
    for (int i = 0; i < listing.count; i++) {
        const char *child = listing.entries[i]->d_name;
        if (trail_descend(trail, child, e) < 0 ||
            remove_unless_excluded(p, fd, child, trail, e) < 0)
            return err_code(e);
        trail_ascend(trail);
    }
    if (unlinkat(dir_fd, name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY)
        return err_sys(e, "cannot remove %.200s%.200s", p->target, trail->path);
    return 0;
}

/* The way to the target lies on the trusted disk, so links on it are followed. */
static int clear_target(struct placing *p, struct err *e)
{
    char above[PATH_MAX];
    const char *slash = strrchr(p->target, '/');
    if (*p->target != '/' || !slash[1] || strlen(slash + 1) > NAME_MAX)
        return err_set(e, -EINVAL, "%.300s cannot be the target of a copy", p->target);
    p->top = slash + 1;
    TEXT_FORMAT(above, "%.*s", (int)(p->top - p->target), p->target);
    if (make_directories(above, give_to_user, (void *)p->owner, e) < 0)
        return err_code(e);
    p->above_fd = open(above, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (p->above_fd < 0)
        return err_sys(e, "cannot enter %.300s", above);
    return remove_unless_excluded(p, p->above_fd, p->top, &(struct trail){0}, e);
}

static void placing_end(struct placing *p)
{
    tar_close_drop(&p->tar);
    fd_drop(&p->above_fd);
    tdestroy(p->kept_names, free);
}

int place_archive(int fd, const char *target, const struct account *owner,
                  const struct exclusions *exclusions, struct err *e)
{
    AUTO(placing_end)
    struct placing p = {.tar = tar_open(fd),
                        .owner = owner,
                        .exclusions = exclusions,
                        .target = target,
                        .above_fd = -1};
    if (!p.tar)
        return err_no_memory(e);
    if (clear_target(&p, e) < 0)
        return err_code(e);
    struct tar_entry entry;
    int result;
    while ((result = tar_next(p.tar, &entry, e)) > 0 && (result = place_entry(&p, &entry, e)) == 0)
        continue;
    return result;
}
