#include "image/attributes.h"

#include <archive.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include "base/reader.h"
#include "base/text.h"

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"
#define MAX_ID (UINT32_MAX - 1)
#define MAX_ACL_RULES 500   /* what fits in one block */
#define MAX_XATTR_COUNT 256 /* likewise */

struct acl_rule {
    uint16_t tag, permissions;
    uint32_t id;
};

static const struct xattr *xattr_find(const struct attributes *attributes, const char *name)
{
    const struct xattr *xattr = attributes->xattrs;
    while (xattr && !text_equal(xattr->name, name))
        xattr = xattr->next;
    return xattr;
}

static int xattr_add(struct attributes *attributes, const char *name, const void *value,
                     size_t length, struct err *e)
{
    size_t name_size = strlen(name) + 1;
    if (name_size > XATTR_NAME_MAX + 1 || length > XATTR_SIZE_MAX)
        return err_set(e, -E2BIG, "one of its extended attributes is too large");
    struct xattr *xattr = malloc(sizeof(*xattr) + length + name_size);
    if (!xattr)
        return err_no_memory(e);
    xattr->next = attributes->xattrs;
    xattr->name = memcpy(xattr->value + length, name, name_size);
    xattr->length = length;
    if (length)
        memcpy(xattr->value, value, length);
    attributes->xattrs = xattr;
    return 0;
}

/* Other systems' attributes are dropped, and so is the building machine's security label. */
static bool xattr_is_wanted(const char *name)
{
    if (text_equal(name, "security.selinux"))
        return false;
    return text_after(name, "user.") || text_after(name, "trusted.") ||
           text_after(name, "security.") || text_equal(name, ACCESS_ACL) ||
           text_equal(name, DEFAULT_ACL);
}

static int copy_xattrs(struct archive_entry *entry, struct attributes *out, struct err *e)
{
    const char *name;
    const void *value;
    size_t length, count = 0;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &length) == ARCHIVE_OK) {
        if (!xattr_is_wanted(name) || xattr_find(out, name))
            continue;
        if (++count > MAX_XATTR_COUNT)
            return err_set(e, -E2BIG, "it has more than %d extended attributes", MAX_XATTR_COUNT);
        if (xattr_add(out, name, value, length, e) < 0)
            return err_code(e);
    }
    return 0;
}

static uint16_t linux_acl_tag(int archive_tag)
{
    switch (archive_tag) {
    case ARCHIVE_ENTRY_ACL_USER_OBJ:
        return ACL_USER_OBJ;
    case ARCHIVE_ENTRY_ACL_USER:
        return ACL_USER;
    case ARCHIVE_ENTRY_ACL_GROUP_OBJ:
        return ACL_GROUP_OBJ;
    case ARCHIVE_ENTRY_ACL_GROUP:
        return ACL_GROUP;
    case ARCHIVE_ENTRY_ACL_MASK:
        return ACL_MASK;
    default:
        return ACL_OTHER;
    }
}

static int compare_rules(const void *first, const void *second)
{
    const struct acl_rule *a = first, *b = second;
    return a->tag != b->tag ? a->tag - b->tag : (a->id > b->id) - (a->id < b->id);
}

/* Returns the number of rules, in the order that Linux requires. */
static int read_acl_rules(struct archive_entry *entry, int kind,
                          struct acl_rule rules[static MAX_ACL_RULES], struct err *e)
{
    int count = 0, type, permissions, tag, id;
    const char *name;
    archive_entry_acl_reset(entry, kind);
    while (archive_entry_acl_next(entry, kind, &type, &permissions, &tag, &id, &name) ==
           ARCHIVE_OK) {
        bool names_someone = tag == ARCHIVE_ENTRY_ACL_USER || tag == ARCHIVE_ENTRY_ACL_GROUP;
        if (names_someone && id < 0)
            return err_set(e, -EINVAL,
                           "its ACL gives a user or group by name alone; make the archive with "
                           "tar --xattrs, which keeps the numbers");
        if (count == MAX_ACL_RULES)
            return err_set(e, -E2BIG, "its ACL has more than %d entries", MAX_ACL_RULES);
        rules[count++] = (struct acl_rule){linux_acl_tag(tag), (uint16_t)(permissions & 7),
                                           names_someone ? (uint32_t)id : UINT32_MAX};
    }
    qsort(rules, (size_t)count, sizeof(*rules), compare_rules);
    return count;
}

static int copy_acl(struct archive_entry *entry, int kind, const char *name, struct attributes *out,
                    struct err *e)
{
    if (xattr_find(out, name) || archive_entry_acl_count(entry, kind) == 0)
        return 0;
    struct acl_rule rules[MAX_ACL_RULES];
    int count = read_acl_rules(entry, kind, rules, e);
    if (count <= 0)
        return count;
    AUTO_BUF struct buf value = {0};
    buf_add_u32(&value, POSIX_ACL_XATTR_VERSION);
    for (int i = 0; i < count; i++) {
        buf_add_u16(&value, rules[i].tag);
        buf_add_u16(&value, rules[i].permissions);
        buf_add_u32(&value, rules[i].id);
    }
    return buf_check(&value, e) < 0 ? err_code(e)
                                    : xattr_add(out, name, value.bytes, value.length, e);
}

/* With an ACL, the mode's group bits are its mask; libarchive puts the group's own rule there. */
static void apply_acl_mask(struct attributes *attributes)
{
    const struct xattr *acl = xattr_find(attributes, ACCESS_ACL);
    if (!acl)
        return;
    struct reader r = rd_over(acl->value, acl->length);
    rd_bytes(&r, sizeof(struct posix_acl_xattr_header));
    while (r.left > 0 && !r.failed) {
        uint16_t tag = rd_u16(&r), permissions = rd_u16(&r);
        rd_bytes(&r, sizeof(uint32_t));
        if (tag == ACL_MASK)
            attributes->mode = (attributes->mode & ~S_IRWXG) | (permissions & 7) << 3;
    }
}

int attributes_from_entry(struct archive_entry *entry, struct attributes *out, struct err *e)
{
    int64_t uid = archive_entry_uid(entry), gid = archive_entry_gid(entry);
    if (uid < 0 || uid > MAX_ID || gid < 0 || gid > MAX_ID)
        return err_set(e, -ERANGE, "its owner or group is out of range");
    *out = (struct attributes){
        .mode = archive_entry_mode(entry),
        .uid = (uint32_t)uid,
        .gid = (uint32_t)gid,
        .modified = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)},
    };
    if (S_ISLNK(out->mode))
        out->mode |= ACCESSPERMS;
    if (copy_xattrs(entry, out, e) < 0 ||
        copy_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_ACCESS, ACCESS_ACL, out, e) < 0 ||
        copy_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, DEFAULT_ACL, out, e) < 0)
        return err_code(e);
    apply_acl_mask(out);
    return 0;
}
