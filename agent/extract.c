#include "agent/extract.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "agent/files.h"
#include "agent/unpack.h"
#include "agent/whiteouts.h"
#include "base/text.h"
#include "guest/build_tasks.h"
#include "image/attributes.h"

struct extraction {
    const struct extract_options *options;
    struct tar_stream *stream;
    struct layer_names written;
    bool has_copied; /* anything out of an upload */
};

static void extraction_end(struct extraction *x)
{
    tar_stream_close_drop(&x->stream);
    layer_names_free(&x->written);
}

/* Joins the two with one slash between parts, and none at the end. The root is "". */
static int join(const char *directory, const char *name, char out[static PATH_MAX], struct err *e)
{
    char whole[PATH_MAX];
    size_t length = 0;
    if (!TEXT_FORMAT(whole, "%s/%s", directory, name))
        return err_set(e, -ENAMETOOLONG, "its path is longer than %d bytes", PATH_MAX - 1);
    *out = '\0';
    for (char *rest = whole, *part; (part = strsep(&rest, "/"));) {
        if (text_equal(part, ".."))
            return err_set(e, -EINVAL, "a path in an image must not contain \"..\"");
        if (*part && !text_equal(part, "."))
            length += (size_t)snprintf(out + length, PATH_MAX - length, "/%s", part);
    }
    return 0;
}

static int locate(const struct extraction *x, const char *name, char out[static PATH_MAX],
                  struct err *e)
{
    const char *destination = x->options->destination;
    if (x->options->kind != EXTRACT_COPY)
        return join(destination, name, out, e);
    const char *single = text_after(name, COPY_SINGLE_FILE),
               *within = text_after(name, COPY_WITHIN);
    if (!single && !within)
        return err_set(e, -EBADMSG, "it is not part of the copy");
    char unresolved[PATH_MAX];
    bool into_directory = within || text_ends_with(destination, "/") || is_directory(destination);
    if (into_directory)
        return join(destination, within ? within : single, out, e);
    /* A file is written through a link that stands at its destination. */
    if (join(destination, "", unresolved, e) < 0)
        return err_code(e);
    if (!realpath(unresolved, out))
        text_copy(out, PATH_MAX, unresolved);
    return 0;
}

/* `directory` has no link in it, and is empty for the root. */
static bool link_climbs_out(const char *directory, const char *target)
{
    int depth = 0;
    for (const char *at = directory; *target != '/' && *at; at++)
        depth += *at == '/' && at[1];
    for (size_t length; *target && depth >= 0; target += length + (target[length] == '/')) {
        length = strcspn(target, "/");
        bool is_dots = length <= 2 && strspn(target, ".") >= length;
        depth += !is_dots ? 1 : length == 2 ? -1 : 0;
    }
    return depth < 0;
}

static int make_link(const struct extraction *x, const char *path, const char *target,
                     struct err *e)
{
    char above[PATH_MAX], real[PATH_MAX];
    path_parent(path, above);
    if (!target || !realpath(above, real))
        return err_set(e, -EINVAL, "it is a link with no target or no directory");
    if (x->options->kind != EXTRACT_COPY && link_climbs_out(real, target))
        return err_set(e, -EXDEV, "it is a link that leads out of the image");
    return symlink(target, path) < 0 ? err_sys(e, "cannot make it") : 0;
}

static int make_hard_link(const struct extraction *x, const char *path, const char *name,
                          struct err *e)
{
    char target[PATH_MAX];
    if (locate(x, name, target, e) < 0 || link(target, path) < 0)
        return err_set(e, -ENOENT, "it is a hard link to something that is no file of the image");
    return 0;
}

/* A file that the boot has covered cannot be removed, so it is written in place. */
static int make_file(const struct extraction *x, struct archive_entry *entry, const char *path,
                     struct err *e)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || (archive_entry_sparse_count(entry) && ftruncate(fd, archive_entry_size(entry))))
        return err_sys(e, "cannot write it");
    return unpack_content(x->stream, fd, path, e);
}

/* Returns 1, or 0 for a device that a container may not make. */
static int make_node(const struct extraction *x, struct archive_entry *entry, const char *path,
                     struct err *e)
{
    int result;
    if (archive_entry_filetype(entry) == AE_IFREG)
        result = make_file(x, entry, path, e);
    else if (archive_entry_filetype(entry) == AE_IFLNK)
        result = make_link(x, path, archive_entry_symlink(entry), e);
    else if (archive_entry_filetype(entry) == AE_IFDIR)
        result = mkdir(path, 0700) < 0 && errno != EEXIST ? err_sys(e, "cannot make it") : 0;
    else if (mknod(path, archive_entry_mode(entry), archive_entry_rdev(entry)) < 0)
        return errno == EPERM ? 0 : err_sys(e, "cannot make it");
    else
        result = 0;
    return result < 0 ? result : 1;
}

static void attributes_free(struct attributes *attributes)
{
    for (struct xattr *xattr; (xattr = attributes->xattrs);) {
        attributes->xattrs = xattr->next;
        free(xattr);
    }
}

/* The owner comes first, because a change of owner clears the set-id bits and the capabilities. */
static int set_attributes(const struct extraction *x, struct archive_entry *entry, const char *path,
                          struct err *e)
{
    const struct account *owner = x->options->owner;
    AUTO(attributes_free) struct attributes wanted = {0};
    if (attributes_from_entry(entry, &wanted, e) < 0)
        return err_code(e);
    mode_t mode = x->options->mode < 0 ? wanted.mode & ALLPERMS : (mode_t)x->options->mode;
    if (lchown(path, owner ? owner->uid : wanted.uid, owner ? owner->gid : wanted.gid) < 0 ||
        (!S_ISLNK(wanted.mode) && chmod(path, mode) < 0))
        return err_sys(e, "cannot set its owner and mode");
    /* A container may set no attribute in `trusted.`, and a link takes none in `user.`. */
    for (const struct xattr *xattr = wanted.xattrs; xattr; xattr = xattr->next) {
        if (lsetxattr(path, xattr->name, xattr->value, xattr->length, 0) < 0 && errno != EPERM &&
            errno != EOPNOTSUPP)
            return err_sys(e, "cannot set its attribute %.100s", xattr->name);
    }
    utimensat(AT_FDCWD, path, (struct timespec[]){wanted.modified, wanted.modified},
              AT_SYMLINK_NOFOLLOW);
    return 0;
}

/* Returns 1 if the entry can be made, or 0 if what is there stays as it is. */
static int make_room(const struct extraction *x, struct archive_entry *entry, const char *path,
                     struct err *e)
{
    struct stat about;
    bool is_layer = x->options->kind == EXTRACT_LAYER;
    bool brings_directory = archive_entry_filetype(entry) == AE_IFDIR;
    /* An upload's owner is seldom root, and must not come to own such as /etc by a merge. */
    if (x->options->source && brings_directory && is_directory(path))
        return 0;
    if (lstat(path, &about) < 0 || (brings_directory && S_ISDIR(about.st_mode)))
        return 1;
    if (!is_layer && brings_directory && is_directory(path))
        return 0;
    if (!is_layer && S_ISDIR(about.st_mode))
        return err_set(e, -EISDIR, "it would replace a directory");
    int removed = remove_path(path, e);
    if (removed == -EBUSY)
        return S_ISREG(about.st_mode) && archive_entry_filetype(entry) == AE_IFREG &&
               !archive_entry_hardlink(entry);
    return removed < 0 ? removed : 1;
}

static int make_parents(const struct extraction *x, const char *directory, struct err *e)
{
    const struct account *owner = x->options->owner;
    return make_directories(directory, owner ? give_to_user : NULL, (void *)owner, e);
}

static int extract_entry(struct extraction *x, struct archive_entry *entry, const char *name,
                         struct err *e)
{
    char path[PATH_MAX] = "", top[PATH_MAX], above[PATH_MAX];
    if (locate(x, name, path, e) < 0 || join(x->options->destination, "", top, e) < 0)
        return err_code(e);
    if (archive_entry_filetype(entry) == AE_IFDIR && text_equal(path, top))
        return make_parents(x, *top ? top : "/", e);
    if (!*path)
        return err_set(e, -EINVAL, "it would replace the root");
    /* Two sources of a copy may both have one file, under the same name. */
    const char *twin = archive_entry_hardlink(entry);
    if (twin && x->options->kind == EXTRACT_COPY && text_equal(twin, name))
        return 0;
    int is_whiteout = x->options->kind == EXTRACT_LAYER ? layer_take(&x->written, path, e) : 0;
    if (is_whiteout)
        return is_whiteout < 0 ? is_whiteout : 0;
    path_parent(path, above);
    int made = make_parents(x, above, e) < 0 ? err_code(e) : make_room(x, entry, path, e);
    if (made > 0 && archive_entry_hardlink(entry))
        return make_hard_link(x, path, archive_entry_hardlink(entry), e);
    if (made > 0)
        made = make_node(x, entry, path, e);
    return made > 0 ? set_attributes(x, entry, path, e) : made;
}

/* Gives a plain name as a copy's archive would have it. Returns 0 if it is not in the source. */
static int name_in_copy(const struct extraction *x, const char *plain, bool is_file,
                        char out[static PATH_MAX + 2], struct err *e)
{
    char path[PATH_MAX], source[PATH_MAX];
    if (join("", plain, path, e) < 0 || join("", x->options->source, source, e) < 0)
        return err_code(e);
    const char *rest = text_after(path, source);
    if (!rest || (*rest && *rest != '/'))
        return 0;
    if (!*rest && *path && is_file)
        return text_format(out, PATH_MAX + 2, COPY_SINGLE_FILE "%s", strrchr(path, '/') + 1);
    return text_format(out, PATH_MAX + 2, COPY_WITHIN "%s", rest + (*rest == '/'));
}

static int extract_from_upload(struct extraction *x, struct archive_entry *entry, const char *plain,
                               struct err *e)
{
    char name[PATH_MAX + 2], twin[PATH_MAX + 2] = "";
    int is_copied = name_in_copy(x, plain, archive_entry_filetype(entry) != AE_IFDIR, name, e);
    if (is_copied <= 0)
        return is_copied;
    if (archive_entry_hardlink(entry)) {
        if (name_in_copy(x, archive_entry_hardlink(entry), true, twin, e) < 0)
            return err_code(e);
        archive_entry_copy_hardlink(entry, *twin ? twin : "elsewhere");
    }
    x->has_copied = true;
    return extract_entry(x, entry, name, e);
}

int extract_archive(int fd, const struct extract_options *options, struct err *e)
{
    AUTO(extraction_end) struct extraction x = {.options = options};
    if (tar_stream_open((struct span){.fd = fd, .length = UNTIL_END}, NULL, &x.stream, e) < 0)
        return err_code(e);
    struct archive_entry *entry;
    int result;
    while ((result = archive_next_entry(tar_stream_archive(x.stream), &entry)) > 0) {
        const char *name = archive_entry_pathname(entry);
        if (!name)
            return err_set(e, -EBADMSG, "an entry of the archive has no name");
        bool has_prefix = options->kind == EXTRACT_COPY && !options->source;
        if ((options->source ? extract_from_upload : extract_entry)(&x, entry, name, e) < 0)
            return err_wrap(e, "%.200s", name + (has_prefix ? strnlen(name, 2) : 0));
    }
    if (result == 0 && options->source && !x.has_copied)
        return err_set(e, -ENOENT, "the uploaded archive has nothing at \"%.200s\"",
                       options->source);
    return result < 0 ? tar_stream_failure(x.stream, e) : tar_stream_finish(x.stream, e);
}

bool input_is_archive(int fd)
{
    struct err e;
    struct archive_entry *entry;
    AUTO(tar_stream_close_drop) struct tar_stream *stream = NULL;
    return tar_stream_open((struct span){.fd = fd, .length = UNTIL_END}, NULL, &stream, &e) == 0 &&
           archive_next_entry(tar_stream_archive(stream), &entry) > 0;
}
