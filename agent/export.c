#include "agent/export.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/tar_output.h"
#include "agent/tree.h"
#include "base/buf.h"
#include "base/text.h"
#include "guest/build_tasks.h"

struct exporting {
    void *linked;       /* a tree of the files that have several names, and that were written */
    struct buf sources; /* paths, each with its NUL */
    size_t source_count;
};

static void exporting_end(struct exporting *x)
{
    tdestroy(x->linked, free);
    buf_free(&x->sources);
}

/* Adds what `rest` matches beneath the trail's directory. */
static int find_matches(struct exporting *x, struct trail *trail, const char *rest, struct err *e)
{
    char part[NAME_MAX + 1];
    rest += strspn(rest, "/");
    if (!*rest) {
        buf_add(&x->sources, trail->path, strlen(trail->path) + 1);
        x->source_count++;
        return buf_check(&x->sources, e);
    }
    TEXT_FORMAT(part, "%.*s", (int)strcspn(rest, "/"), rest);
    AUTO(listing_free) struct dir_listing listing = {0};
    AUTO_FD int fd = open(*trail->path ? trail->path : "/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && listing_read(fd, &listing) < 0)
        return err_sys(e, "cannot read %.300s", trail->path);
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i]->d_name;
        if (!text_equal(part, name) && fnmatch(part, name, 0) != 0)
            continue;
        if (trail_descend(trail, name, e) < 0 ||
            find_matches(x, trail, rest + strcspn(rest, "/"), e) < 0)
            return err_code(e);
        trail_ascend(trail);
    }
    return 0;
}

struct linked_file {
    ino_t inode;
    char name[];
};

static int compare_inodes(const void *a, const void *b)
{
    ino_t first = ((const struct linked_file *)a)->inode;
    ino_t second = ((const struct linked_file *)b)->inode;
    return (first > second) - (first < second);
}

/* Returns the name under which the file is already in the archive, or NULL. */
static const char *find_earlier_name(struct exporting *x, const char *name, ino_t inode)
{
    AUTO_FREE struct linked_file *file = malloc(sizeof *file + strlen(name) + 1);
    if (!file)
        return NULL;
    file->inode = inode;
    memcpy(file->name, name, strlen(name) + 1);
    struct linked_file **found = tsearch(file, &x->linked, compare_inodes);
    if (found && *found != file)
        return (*found)->name;
    file = found ? NULL : file;
    return NULL;
}

static int write_file(struct exporting *x, const char *path, const char *name,
                      const struct stat *about, struct err *e)
{
    const char *earlier = about->st_nlink > 1 ? find_earlier_name(x, name, about->st_ino) : NULL;
    AUTO_FD int fd = tree_open_file(AT_FDCWD, path);
    if (fd < 0)
        return err_sys(e, "cannot read %.300s", path);
    tar_put_entry(earlier ? '1' : '0', name, earlier ? earlier : "", about);
    return earlier ? 0 : tar_put_content(fd, path, about, e);
}

/* Devices and sockets are left out, since a sandbox's disk is mounted without them. */
static int write_entry(struct exporting *x, const char *path, const char *name,
                       const struct stat *about, struct err *e)
{
    static char target[PATH_MAX];
    mode_t type = about->st_mode & S_IFMT;
    if (type == S_IFCHR || type == S_IFBLK || type == S_IFSOCK)
        return 0;
    tar_put_xattrs(path);
    if (type == S_IFREG)
        return write_file(x, path, name, about, e);
    if (type == S_IFLNK && tree_read_link(AT_FDCWD, path, target) < 0)
        return err_sys(e, "cannot read %.300s", path);
    tar_put_entry((char)(type == S_IFLNK   ? '2'
                         : type == S_IFDIR ? '5'
                                           : '6'),
                  name, type == S_IFLNK ? target : "", about);
    return 0;
}

/* The first `top` bytes of the trail's path are the source itself. */
static int write_tree(struct exporting *x, struct trail *trail, size_t top, struct err *e)
{
    static char name[PATH_MAX + sizeof COPY_WITHIN];
    const char *path = *trail->path ? trail->path : "/";
    struct stat about;
    if (lstat(path, &about) < 0)
        return err_sys(e, "cannot read %.300s", path);
    TEXT_FORMAT(name, COPY_WITHIN "%s", trail->path + top + (trail->path[top] == '/'));
    if (write_entry(x, path, name, &about, e) < 0)
        return err_code(e);
    AUTO(listing_free) struct dir_listing listing = {0};
    AUTO_FD int fd = S_ISDIR(about.st_mode) ? tree_open_directory(AT_FDCWD, path) : -1;
    if (S_ISDIR(about.st_mode) && (fd < 0 || listing_read(fd, &listing) < 0))
        return err_sys(e, "cannot read %.300s", path);
    for (int i = 0; i < listing.count; i++) {
        if (trail_descend(trail, listing.entries[i]->d_name, e) < 0 ||
            write_tree(x, trail, top, e) < 0)
            return err_code(e);
        trail_ascend(trail);
    }
    return 0;
}

static int write_source(struct exporting *x, const char *source, struct err *e)
{
    char name[NAME_MAX + sizeof COPY_WITHIN];
    struct trail real = {0};
    struct stat about;
    /* A link that leads nowhere is copied as it is. */
    if (!realpath(*source ? source : "/", real.path))
        TEXT_COPY(real.path, source);
    if (lstat(real.path, &about) < 0)
        return err_sys(e, "cannot read %.300s", source);
    if (text_equal(real.path, "/"))
        *real.path = '\0';
    if (S_ISDIR(about.st_mode))
        return write_tree(x, &real, strlen(real.path), e);
    TEXT_FORMAT(name, "%s%s", x->source_count == 1 ? COPY_SINGLE_FILE : COPY_WITHIN,
                strrchr(source, '/') + 1);
    return write_entry(x, real.path, name, &about, e);
}

static int find_sources(struct exporting *x, const char *const *patterns, struct err *e)
{
    for (const char *const *pattern = patterns; *pattern; pattern++) {
        size_t before = x->source_count;
        if (find_matches(x, &(struct trail){0}, *pattern, e) < 0)
            return err_code(e);
        if (x->source_count == before && !strpbrk(*pattern, "*?["))
            return err_set(e, -ENOENT, "it has no %.300s", *pattern);
    }
    return 0;
}

int export_sources(const char *const *patterns, struct err *e)
{
    AUTO(exporting_end) struct exporting x = {0};
    if (find_sources(&x, patterns, e) < 0)
        return err_code(e);
    tar_begin();
    const char *source = x.sources.bytes;
    for (size_t i = 0; i < x.source_count; i++, source += strlen(source) + 1) {
        if (write_source(&x, source, e) < 0)
            return err_code(e);
    }
    return tar_end(e);
}
