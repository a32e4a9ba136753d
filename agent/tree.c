#include "agent/tree.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/scope.h"
#include "base/text.h"

int tree_open_directory(int parent_fd, const char *name)
{
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int tree_open_file(int parent_fd, const char *name)
{
    return openat(parent_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

int tree_read_link(int parent_fd, const char *name, char out[static PATH_MAX])
{
    ssize_t length = readlinkat(parent_fd, name, out, PATH_MAX - 1);
    if (length < 0)
        return -1;
    out[length] = '\0';
    return 0;
}

/* `path` up to `end` names the directory, for messages. */
static int step_into(int *dir_fd, const char *name, const char *path, const char *end,
                     struct err *e)
{
    struct stat about;
    int shown = end - path < 300 ? (int)(end - path) : 300;
    if (fstatat(*dir_fd, name, &about, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(about.st_mode))
        return err_set(e, -ELOOP, "%.*s is a symbolic link, which is never followed", shown, path);
    int next = tree_open_directory(*dir_fd, name);
    if (next < 0)
        return err_sys(e, "cannot enter %.*s", shown, path);
    fd_drop(dir_fd);
    *dir_fd = next;
    return 0;
}

int tree_open_parent(int root_fd, const char *path, char name[static NAME_MAX + 1], struct err *e)
{
    AUTO_FD int dir_fd = tree_open_directory(root_fd, ".");
    if (dir_fd < 0)
        return err_sys(e, "cannot reach %.300s", path);
    text_copy(name, NAME_MAX + 1, ".");
    for (const char *end = path, *part; *(part = end + strspn(end, "/"));) {
        if (end > path && step_into(&dir_fd, name, path, end, e) < 0)
            return err_code(e);
        end = part + strcspn(part, "/");
        if (!text_format(name, NAME_MAX + 1, "%.*s", (int)(end - part), part))
            return err_set(e, -ENAMETOOLONG, "a name in %.300s is over %d bytes", path, NAME_MAX);
        if (text_equal(name, ".."))
            return err_set(e, -EINVAL, "the path %.300s holds \"..\"", path);
    }
    return fd_take(&dir_fd);
}

int tree_find(const char *root, const char *path, char name[static NAME_MAX + 1], struct err *e)
{
    AUTO_FD int root_fd = tree_open_directory(AT_FDCWD, root);
    return root_fd < 0 ? err_sys(e, "cannot open %s", root)
                       : tree_open_parent(root_fd, path, name, e);
}

static int is_child(const struct dirent *entry)
{
    return !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..");
}

static int in_byte_order(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

int listing_read(int dir_fd, struct dir_listing *out)
{
    int count = scandirat(dir_fd, ".", &out->entries, is_child, in_byte_order);
    out->count = count < 0 ? 0 : count;
    return count < 0 ? -1 : 0;
}

void listing_free(struct dir_listing *listing)
{
    while (listing->count > 0)
        free(listing->entries[--listing->count]);
    free(TAKE(listing->entries));
}

int trail_descend(struct trail *trail, const char *name, struct err *e)
{
    size_t length = strlen(trail->path);
    if (++trail->depth > TREE_MAX_DEPTH)
        return err_set(e, -ELOOP, "%.300s is over %d directories deep", trail->path,
                       TREE_MAX_DEPTH);
    if (!text_format(trail->path + length, sizeof trail->path - length, "/%s", name))
        return err_set(e, -ENAMETOOLONG, "the path %.300s is longer than %d bytes", trail->path,
                       PATH_MAX - 1);
    return 0;
}

void trail_ascend(struct trail *trail)
{
    *strrchr(trail->path, '/') = '\0';
    trail->depth--;
}
