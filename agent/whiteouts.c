#include "agent/whiteouts.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>

#include "agent/files.h"
#include "agent/tree.h"
#include "base/scope.h"
#include "base/text.h"

#define WHITEOUT "/.wh."
#define OPAQUE ".wh..opq"

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* A layer need not list the directories above its files, so those are noted as well. */
static int note(struct layer_names *written, const char *path, struct err *e)
{
    char part[PATH_MAX];
    TEXT_COPY(part, path);
    for (; *part && !tfind(part, &written->tree, compare_paths); *strrchr(part, '/') = '\0') {
        char *copy = strdup(part);
        if (!copy || !tsearch(copy, &written->tree, compare_paths)) {
            free(copy);
            return err_no_memory(e);
        }
    }
    return 0;
}

static int remove_older(const struct layer_names *written, struct trail *trail, struct err *e);

static int remove_older_children(const struct layer_names *written, struct trail *trail,
                                 struct err *e)
{
    AUTO(listing_free) struct dir_listing listing = {0};
    AUTO_FD int fd = tree_open_directory(AT_FDCWD, *trail->path ? trail->path : "/");
    if (fd >= 0 && listing_read(fd, &listing) < 0)
        return err_sys(e, "cannot read %.200s", trail->path);
    for (int i = 0; i < listing.count; i++) {
        if (trail_descend(trail, listing.entries[i]->d_name, e) < 0 ||
            remove_older(written, trail, e) < 0)
            return err_code(e);
        trail_ascend(trail);
    }
    return 0;
}

/* What the boot has mounted over cannot be removed, and every start would make it again. */
static int remove_older(const struct layer_names *written, struct trail *trail, struct err *e)
{
    if (tfind(trail->path, &written->tree, compare_paths))
        return remove_older_children(written, trail, e);
    int result = remove_path(trail->path, e);
    return result == -EBUSY ? remove_older_children(written, trail, e) : result;
}

int layer_take(struct layer_names *written, const char *path, struct err *e)
{
    const char *marker = strstr(path, WHITEOUT);
    if (!marker)
        return note(written, path, e);
    const char *name = marker + strlen(WHITEOUT);
    struct trail trail = {0};
    if (!*name || text_equal(name, ".") || text_equal(name, ".."))
        return err_set(e, -EINVAL, "it is a whiteout that names no file");
    if (strchr(name, '/'))
        return 1;
    TEXT_FORMAT(trail.path, "%.*s", (int)(marker - path), path);
    if (text_equal(name, OPAQUE))
        return remove_older_children(written, &trail, e) < 0 ? err_code(e) : 1;
    return trail_descend(&trail, name, e) < 0 || remove_older(written, &trail, e) < 0 ? err_code(e)
                                                                                      : 1;
}

void layer_names_free(struct layer_names *written)
{
    tdestroy(TAKE(written->tree), free);
}
