#include "agent/pack.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/tar_output.h"
#include "agent/tree.h"
#include "base/scope.h"
#include "base/text.h"

struct packing {
    struct trail trail;
    size_t top_length;
    const struct exclusions *exclusions;
};

/* This is for a failure before the entry's header, so one that has gone can still be left out. */
static int cannot_read(const struct trail *trail, struct err *e)
{
    return errno == ENOENT ? 0 : err_sys(e, "cannot read %.300s", trail->path);
}

static int pack_file(int parent_fd, const char *name, const struct stat *about,
                     const struct trail *trail, struct err *e)
{
    AUTO_FD int fd = tree_open_file(parent_fd, name);
    if (fd < 0)
        return cannot_read(trail, e);
    tar_put_entry('0', trail->path, "", about);
    return tar_put_content(fd, trail->path, about, e);
}

static int pack_link(int parent_fd, const char *name, const struct stat *about,
                     const struct trail *trail, struct err *e)
{
    static char link[PATH_MAX];
    if (tree_read_link(parent_fd, name, link) < 0)
        return cannot_read(trail, e);
    tar_put_entry('2', trail->path, link, about);
    return 0;
}

static int pack_entry(int parent_fd, const char *name, struct packing *p, struct err *e)
{
    struct trail *trail = &p->trail;
    struct stat about;
    if (exclusions_match(p->exclusions, trail->path + p->top_length))
        return 0;
    if (fstatat(parent_fd, name, &about, AT_SYMLINK_NOFOLLOW) < 0)
        return cannot_read(trail, e);
    if (S_ISREG(about.st_mode))
        return pack_file(parent_fd, name, &about, trail, e);
    if (S_ISLNK(about.st_mode))
        return pack_link(parent_fd, name, &about, trail, e);
    if (!S_ISDIR(about.st_mode))
        return 0;

    AUTO(listing_free) struct dir_listing listing = {0};
    AUTO_FD int dir_fd = tree_open_directory(parent_fd, name);
    if (dir_fd < 0 || listing_read(dir_fd, &listing) < 0)
        return cannot_read(trail, e);
    tar_put_entry('5', trail->path, "", &about);
    for (int i = 0; i < listing.count; i++) {
        const char *child = listing.entries[i]->d_name;
        if (trail_descend(trail, child, e) < 0 || pack_entry(dir_fd, child, p, e) < 0)
            return err_code(e);
        trail_ascend(trail);
    }
    return 0;
}

int pack_tree(int parent_fd, const char *name, const char *top, const struct exclusions *exclusions,
              struct err *e)
{
    struct packing p = {.top_length = strlen(top), .exclusions = exclusions};
    tar_begin();
    TEXT_COPY(p.trail.path, top);
    if (pack_entry(parent_fd, name, &p, e) < 0)
        return err_code(e);
    return tar_end(e);
}
