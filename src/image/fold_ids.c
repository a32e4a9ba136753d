#include "image/fold_ids.h"

#include <endian.h>
#include <inttypes.h>
#include <linux/posix_acl_xattr.h>
#include <string.h>

#include "base/account.h"
#include "base/text.h"

/* This stands for no id, as in the rules of an ACL that name nobody. */
#define NO_ID UINT32_MAX

static uint32_t fold(uint32_t id, struct folded_ids *folded)
{
    if (id <= ACCOUNT_MAX_ID || id == NO_ID)
        return id;
    if (folded->count++ == 0)
        folded->example = id;
    return account_fold_id(id);
}

static void fold_acl(struct xattr *acl, struct folded_ids *folded)
{
    struct posix_acl_xattr_entry rule;
    for (size_t at = sizeof(struct posix_acl_xattr_header); at + sizeof rule <= acl->length;
         at += sizeof rule) {
        memcpy(&rule, acl->value + at, sizeof rule);
        rule.e_id = htole32(fold(le32toh(rule.e_id), folded));
        memcpy(acl->value + at, &rule, sizeof rule);
    }
}

static void fold_tree(struct node *node, struct folded_ids *folded)
{
    struct attributes *attributes = &node->attributes;
    attributes->uid = fold(attributes->uid, folded);
    attributes->gid = fold(attributes->gid, folded);
    for (struct xattr *xattr = attributes->xattrs; xattr; xattr = xattr->next) {
        if (text_after(xattr->name, "system.posix_acl_"))
            fold_acl(xattr, folded);
    }
    if (!S_ISDIR(attributes->mode))
        return;
    const struct rootfs_entry *child;
    TAILQ_FOREACH(child, &node->children, siblings)
    {
        fold_tree(child->node, folded);
    }
}

/* Appends a field, folded if it is a number. Returns the number as it was, or NO_ID. */
static uint32_t fold_field(const char *field, struct buf *out, struct folded_ids *folded)
{
    uint64_t id;
    bool is_id = text_to_u64(field, &id) && id < NO_ID;
    if (is_id && id > ACCOUNT_MAX_ID)
        buf_format(out, "%" PRIu32, fold((uint32_t)id, folded));
    else
        buf_add_text(out, field);
    return is_id ? (uint32_t)id : NO_ID;
}

/* `holders` has, for each folded id, one more than the id that it came from. */
static int claim(uint32_t *holders, uint32_t id, const char *path, struct err *e)
{
    uint32_t *holder = &holders[account_fold_id(id)];
    if (*holder && *holder != id + 1)
        return err_set(e, -ERANGE,
                       "its %s has the ids %" PRIu32 " and %" PRIu32 ", which both fold to %" PRIu32
                       ", since a container has none above %u; change one, or for VMs alone pass "
                       "--keep-ids",
                       path, *holder - 1, id, account_fold_id(id), ACCOUNT_MAX_ID);
    *holder = id + 1;
    return 0;
}

/* A line's third field is its own id. In /etc/passwd the fourth is a group's. */
static int fold_accounts(struct rootfs *fs, const char *path, size_t last_id_field,
                         struct folded_ids *folded, struct err *e)
{
    enum { OWN_ID_FIELD = 2 };
    AUTO_BUF struct buf old = {0}, new = {0};
    AUTO_FREE uint32_t *holders = calloc(ACCOUNT_MAX_ID + 1, sizeof *holders);
    size_t before = folded->count;
    if (!holders)
        return err_no_memory(e);
    if (rootfs_read_small(fs, path, &old, e) < 0)
        return err_code(e);
    for (char *lines = old.bytes, *line; (line = strsep(&lines, "\n"));) {
        for (size_t i = 0; line; i++) {
            const char *field = strsep(&line, ":");
            uint32_t id = NO_ID;
            if (i >= OWN_ID_FIELD && i <= last_id_field)
                id = fold_field(field, &new, folded);
            else
                buf_add_text(&new, field);
            if (i == OWN_ID_FIELD && id != NO_ID && claim(holders, id, path, e) < 0)
                return err_code(e);
            buf_add_text(&new, line ? ":" : lines ? "\n" : "");
        }
    }
    if (folded->count == before)
        return 0;
    struct span *content = &rootfs_resolve(fs, path)->content;
    if (buf_check(&new, e) < 0 || spool_reserve(fs->spool, new.length, content, e) < 0)
        return err_code(e);
    return spool_write(fs->spool, *content, 0, new.bytes, new.length, e);
}

static int fold_default_user(json_t *config, struct folded_ids *folded, struct err *e)
{
    char user[256];
    AUTO_BUF struct buf new = {0};
    if (!json_text(config, "user"))
        return 0;
    TEXT_COPY(user, json_text(config, "user"));
    for (char *rest = user; rest;) {
        fold_field(strsep(&rest, ":"), &new, folded);
        buf_add_text(&new, rest ? ":" : "");
    }
    if (new.failed || json_object_set_new(config, "user", json_string(buf_text(&new))) < 0)
        return err_no_memory(e);
    return 0;
}

int rootfs_fold_ids(struct rootfs *fs, json_t *config, struct folded_ids *out, struct err *e)
{
    fold_tree(fs->root, out);
    if (fold_accounts(fs, "/etc/passwd", 3, out, e) < 0 ||
        fold_accounts(fs, "/etc/group", 2, out, e) < 0)
        return err_code(e);
    return fold_default_user(config, out, e);
}
