#include "image/prepare.h"

#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define ACCOUNTS_MAX_BYTES (16 * MIB)

static const struct {
    const char *path;
    mode_t mode;
} essentials[] = {
    {"/proc", S_IFDIR | 0555},
    {"/sys", S_IFDIR | 0555},
    {"/dev", S_IFDIR | 0755},
    {"/run", S_IFDIR | 0755},
    {"/tmp", S_IFDIR | 01777},
    {"/lost+found", S_IFDIR | 0700},
    {"/etc", S_IFDIR | 0755},
    {"/etc/hostname", S_IFREG | 0644},
    {"/etc/hosts", S_IFREG | 0644},
    {"/etc/resolv.conf", S_IFREG | 0644},
    {"/etc/machine-id", S_IFREG | 0444},
};

/* A user's number and first group, or a group's number in `id`. */
struct image_account {
    uint64_t id, group;
};

/* `target` is NULL for all but a symbolic link. */
static int put_new(struct rootfs *fs, const char *path, mode_t mode, const char *target,
                   struct err *e)
{
    AUTO_NODE struct node *node = node_new(mode);
    if (!node || (target && !(node->target = strdup(target))))
        return err_no_memory(e);
    return rootfs_put(fs, path, node, e);
}

/* Where /etc is a link to a directory, the real one gets a link to each of that one's files. */
static int replace_linked_etc(struct rootfs *fs, struct err *e)
{
    struct node *link = rootfs_find(fs, "/etc"), *directory = rootfs_resolve(fs, "/etc");
    if (!link || !link->target || !directory || directory == fs->root)
        return 0;
    AUTO_NODE struct node *held = link;
    held->link_count++;
    if (put_new(fs, "/etc", S_IFDIR | 0755, NULL, e) < 0)
        return err_code(e);
    const struct rootfs_entry *child;
    TAILQ_FOREACH(child, &directory->children, siblings)
    {
        AUTO_BUF struct buf path = {0}, target = {0};
        buf_format(&path, "/etc/%s", child->name);
        buf_format(&target, "/%s/%s", held->target + strspn(held->target, "/"), child->name);
        if (buf_check(&path, e) < 0 || buf_check(&target, e) < 0 ||
            put_new(fs, path.bytes, S_IFLNK | 0777, target.bytes, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int add_essentials(struct rootfs *fs, struct err *e)
{
    if (replace_linked_etc(fs, e) < 0)
        return err_wrap(e, "making /etc");
    for (size_t i = 0; i < COUNT_OF(essentials); i++) {
        const struct node *found = rootfs_find(fs, essentials[i].path);
        if (found && (found->attributes.mode & S_IFMT) == (essentials[i].mode & S_IFMT))
            continue;
        if (put_new(fs, essentials[i].path, essentials[i].mode, NULL, e) < 0)
            return err_wrap(e, "making %s", essentials[i].path);
    }
    return 0;
}

static int read_accounts(struct rootfs *fs, const char *path, struct buf *out, struct err *e)
{
    const struct node *file = rootfs_resolve(fs, path);
    struct span content = file ? file->content : (struct span){0};
    if (content.length == 0)
        return 0;
    if (content.length > ACCOUNTS_MAX_BYTES)
        return err_set(e, -EFBIG, "the image's %s is larger than 16 MiB", path);
    if (!buf_extend(out, content.length))
        return err_no_memory(e);
    if (io_read_at(content.fd, out->bytes, content.length, content.offset) < 0)
        return err_sys(e, "reading the image's %s", path);
    return 0;
}

/* Looks a name or a number up in the image's passwd or group file. A number need not be listed. */
static int find_account(struct rootfs *fs, const char *path, const char *wanted,
                        struct image_account *out, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    if (read_accounts(fs, path, &text, e) < 0)
        return err_code(e);
    *out = (struct image_account){0};
    bool is_number = text_to_u64(wanted, &out->id) && out->id < UINT32_MAX;
    for (char *lines = text.bytes, *line; (line = strsep(&lines, "\n"));) {
        const char *fields[4];
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = line ? strsep(&line, ":") : "";
        if (text_equal(fields[is_number ? 2 : 0], wanted) && text_to_u64(fields[2], &out->id)) {
            if (!text_to_u64(fields[3], &out->group))
                out->group = 0;
            return 0;
        }
    }
    if (is_number)
        return 0;
    char shown[80];
    return err_set(e, -ENOENT, "the image's %s has no \"%s\"; choose another with --user", path,
                   text_escape(shown, sizeof(shown), wanted, strlen(wanted)));
}

/* `user` is USER or USER:GROUP. */
static int find_user(struct rootfs *fs, const char *user, struct image_account *out, struct err *e)
{
    const char *colon = strchrnul(user, ':');
    AUTO_FREE char *name = strndup(user, (size_t)(colon - user));
    if (!name)
        return err_no_memory(e);
    if (!text_equal(name, "root") && find_account(fs, "/etc/passwd", name, out, e) < 0)
        return err_code(e);
    if (!colon[0])
        return 0;
    struct image_account group = {0};
    if (!text_equal(colon + 1, "root") && find_account(fs, "/etc/group", colon + 1, &group, e) < 0)
        return err_code(e);
    out->group = group.id;
    return 0;
}

int rootfs_prepare(struct rootfs *fs, const char *user, const char *workdir, struct err *e)
{
    struct image_account owner = {0};
    if (add_essentials(fs, e) < 0 || (user && find_user(fs, user, &owner, e) < 0))
        return err_code(e);
    if (!workdir)
        return 0;
    bool existed = rootfs_resolve(fs, workdir) != NULL;
    struct node *directory;
    if (rootfs_make_directory(fs, workdir, &directory, e) < 0)
        return err_wrap(e, "making the working directory");
    if (!existed) {
        directory->attributes.uid = (uint32_t)owner.id;
        directory->attributes.gid = (uint32_t)owner.group;
    }
    return 0;
}
