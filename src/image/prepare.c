#include "image/prepare.h"

#include <string.h>

#include "base/account.h"
#include "base/text.h"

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

static int find_user(struct rootfs *fs, const char *user, struct account *out, struct err *e)
{
    AUTO_BUF struct buf passwd = {0}, groups = {0};
    if (rootfs_read_small(fs, "/etc/passwd", &passwd, e) < 0 ||
        rootfs_read_small(fs, "/etc/group", &groups, e) < 0)
        return err_code(e);
    AUTO_FILE FILE *passwd_file = passwd.length ? fmemopen(passwd.bytes, passwd.length, "r") : NULL;
    AUTO_FILE FILE *groups_file = groups.length ? fmemopen(groups.bytes, groups.length, "r") : NULL;
    struct err lack;
    if (account_resolve(passwd_file, groups_file, user, out, &lack) < 0)
        return err_set(e, -ENOENT, "%s; choose another with --user", lack.text);
    return 0;
}

int rootfs_prepare(struct rootfs *fs, const char *user, const char *workdir, struct err *e)
{
    struct account owner = {0};
    if (add_essentials(fs, e) < 0 || (user && find_user(fs, user, &owner, e) < 0))
        return err_code(e);
    if (!workdir)
        return 0;
    bool existed = rootfs_resolve(fs, workdir) != NULL;
    struct node *directory;
    if (rootfs_make_directory(fs, workdir, &directory, e) < 0)
        return err_wrap(e, "making the working directory");
    if (!existed) {
        directory->attributes.uid = owner.uid;
        directory->attributes.gid = owner.gid;
    }
    return 0;
}
