#include "agent/file_builtins.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <zlib.h>

#include "agent/file_report.h"
#include "agent/file_watch.h"
#include "agent/files.h"
#include "agent/spawn.h"
#include "agent/tree.h"
#include "agent/user.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

/* The user and the path that each of them begins with. */
struct subject {
    struct account user;
    char path[PATH_MAX];
};

static int find_subject(const struct task *task, struct subject *out, struct err *e)
{
    user_find(task->user, &out->user);
    return user_resolve_path(&out->user, task->arguments[1], out->path, e);
}

int refuse_kind(const char *path, const char *what, struct err *e)
{
    return err_set(e, -EINVAL, "the path %.300s %s", path, what);
}

/* A file in the way is the caller's mistake, and is no sign that the path exists or is missing. */
static int make_parents(struct subject *subject, struct err *e)
{
    char parent[PATH_MAX];
    path_parent(subject->path, parent);
    int result = make_directories(parent, give_to_user, &subject->user, e);
    return result == -EEXIST || result == -ENOTDIR ? refuse_kind(parent, "is not a directory", e)
                                                   : result;
}

static int finish_with_entry(const struct subject *subject, struct err *e)
{
    return report_own(subject->path) ? report_flush(e)
                                     : err_sys(e, "cannot find %.300s", subject->path);
}

int send_file(int fd, const char *path, struct err *e)
{
    struct stat about;
    if (fd < 0 || fstat(fd, &about) < 0)
        return err_sys(e, "cannot read %.300s", path);
    if (!S_ISREG(about.st_mode))
        return err_set(e, -EINVAL, "cannot read %.300s: %s", path,
                       S_ISDIR(about.st_mode) ? "Is a directory" : "Not a regular file");
    spawn_begin_output();
    return copy_contents(fd, STDOUT_FILENO) < 0 ? err_sys(e, "cannot read %.300s", path) : 0;
}

static int read_file(const struct task *task, struct err *e)
{
    struct subject subject;
    if (find_subject(task, &subject, e) < 0)
        return err_code(e);
    if (is_directory(subject.path))
        return refuse_kind(subject.path, "is a directory", e);
    AUTO_FD int fd = open(subject.path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return send_file(fd, subject.path, e);
}

/* The new content has none of the old one's attributes. */
static int replace_attributes(int fd, const char *const *pairs, struct err *e)
{
    static char names[XATTR_LIST_MAX];
    ssize_t length = flistxattr(fd, names, sizeof names);
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        if (text_after(names + at, FILE_ATTRIBUTE_PREFIX))
            fremovexattr(fd, names + at);
    }
    for (; pairs[0] && pairs[1]; pairs += 2) {
        char name[XATTR_NAME_MAX + 1];
        if (!TEXT_FORMAT(name, FILE_ATTRIBUTE_PREFIX "%s", pairs[0]))
            return err_set(e, -EINVAL, "the key %.100s is too long", pairs[0]);
        if (fsetxattr(fd, name, pairs[1], strlen(pairs[1]), 0) < 0)
            return err_sys(e, "cannot set the attribute %s", name);
    }
    return 0;
}

static int inflate_into(gzFile input, int fd, const char *path, struct err *e)
{
    static char chunk[WIRE_MAX_DATA];
    int count, problem;
    while ((count = gzread(input, chunk, sizeof chunk)) > 0) {
        if (io_write(fd, chunk, (size_t)count) < 0)
            return err_sys(e, "cannot write %.300s", path);
    }
    gzerror(input, &problem);
    return problem == Z_OK ? 0 : err_set(e, -EINVAL, "the gzip data is damaged or ends early");
}

DEFINE_DROP(gzFile, gzclose)

static int write_file(const struct task *task, struct err *e)
{
    struct subject subject;
    const char *path = subject.path;
    struct stat about;
    if (find_subject(task, &subject, e) < 0 || make_parents(&subject, e) < 0)
        return err_code(e);
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return refuse_kind(path,
                           S_ISDIR(about.st_mode) ? "is a directory" : "is not a regular file", e);
    report_begin(&subject.user);
    /* This is known before the file is emptied, so a body that is no gzip at all costs nothing. */
    AUTO(gzclose_drop) gzFile compressed = *task->arguments[2] ? gzdopen(STDIN_FILENO, "r") : NULL;
    if (*task->arguments[2] && (!compressed || gzdirect(compressed)))
        return err_set(e, -EINVAL, "the body is not gzip data");
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);
    if (fd < 0 || fchown(fd, subject.user.uid, subject.user.gid) < 0)
        return err_sys(e, "cannot write %.300s", path);
    if (!compressed && copy_contents(STDIN_FILENO, fd) < 0)
        return err_sys(e, "cannot write %.300s", path);
    if ((compressed && inflate_into(compressed, fd, path, e) < 0) ||
        replace_attributes(fd, task->arguments + 3, e) < 0)
        return err_code(e);
    return finish_with_entry(&subject, e);
}

static int stat_path(const struct task *task, struct err *e)
{
    struct subject subject;
    if (find_subject(task, &subject, e) < 0)
        return err_code(e);
    report_begin(&subject.user);
    return finish_with_entry(&subject, e);
}

static int make_directory(const struct task *task, struct err *e)
{
    struct subject subject;
    if (find_subject(task, &subject, e) < 0 || make_parents(&subject, e) < 0)
        return err_code(e);
    if (mkdir(subject.path, 0777) < 0) {
        int result = err_sys(e, "cannot make the directory %.300s", subject.path);
        return result == -EEXIST && !is_directory(subject.path)
                   ? refuse_kind(subject.path, "exists, and is not a directory", e)
                   : result;
    }
    if (give_to_user(&subject.user, subject.path, e) < 0)
        return err_code(e);
    report_begin(&subject.user);
    return finish_with_entry(&subject, e);
}

static int move(const struct task *task, struct err *e)
{
    struct subject subject;
    struct stat about;
    char source[PATH_MAX];
    if (find_subject(task, &subject, e) < 0 ||
        user_resolve_path(&subject.user, task->arguments[2], source, e) < 0)
        return err_code(e);
    if (lstat(source, &about) < 0)
        return err_sys(e, "cannot find %.300s", source);
    if (make_parents(&subject, e) < 0)
        return err_code(e);
    if (rename(source, subject.path) < 0)
        return err_set(e, -EINVAL, "cannot move %.200s to %.200s: %s", source, subject.path,
                       strerror(errno));
    report_begin(&subject.user);
    return finish_with_entry(&subject, e);
}

static int remove_subject(const struct task *task, struct err *e)
{
    struct subject subject;
    if (find_subject(task, &subject, e) < 0)
        return err_code(e);
    if (text_equal(subject.path, "/"))
        return refuse_kind(subject.path, "cannot be removed", e);
    spawn_report_start();
    return remove_path(subject.path, e);
}

/* An entry that goes while it is being listed is left out. */
int list_beneath(const char *directory, unsigned depth, unsigned most_depth, struct err *e)
{
    AUTO(listing_free) struct dir_listing listing = {0};
    AUTO_FD int fd =
        open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (depth > 1 ? O_NOFOLLOW : 0));
    if (fd < 0 || listing_read(fd, &listing) < 0)
        return depth > 1 ? 0 : err_sys(e, "cannot list %.300s", directory);
    fd_drop(&fd);
    for (int i = 0; i < listing.count; i++) {
        char path[PATH_MAX];
        if (path_join_clean(directory, listing.entries[i]->d_name, path, e) < 0 ||
            (report_entry(path, depth) && depth < most_depth &&
             list_beneath(path, depth + 1, most_depth, e) < 0))
            return err_code(e);
    }
    return report_flush(e);
}

static int find_directory(const struct task *task, struct subject *out, struct err *e)
{
    struct stat about;
    if (find_subject(task, out, e) < 0)
        return err_code(e);
    if (stat(out->path, &about) < 0)
        return err_sys(e, "cannot find %.300s", out->path);
    return S_ISDIR(about.st_mode) ? 0 : refuse_kind(out->path, "is not a directory", e);
}

static int list(const struct task *task, struct err *e)
{
    struct subject subject;
    if (find_directory(task, &subject, e) < 0)
        return err_code(e);
    report_begin(&subject.user);
    return list_beneath(subject.path, 1, (unsigned)strtoul(task->arguments[2], NULL, 10), e);
}

static int watch(const struct task *task, struct err *e)
{
    struct subject subject;
    if (find_directory(task, &subject, e) < 0)
        return err_code(e);
    return watch_directory(subject.path, &subject.user, *task->arguments[2], *task->arguments[3],
                           e);
}

const struct builtin file_builtins[] = {
    {"file-read", 1, read_file},
    {"file-write", 2, write_file},
    {"file-stat", 1, stat_path},
    {"file-mkdir", 1, make_directory},
    {"file-move", 2, move},
    {"file-remove", 1, remove_subject},
    {"file-list", 2, list},
    {"file-watch", 3, watch},
    {0},
};
