/* The drive built-ins of guest/file_wire.h. The drive is their root, so no link leads out of it. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/boot.h"
#include "agent/file_builtins.h"
#include "agent/file_report.h"
#include "agent/files.h"
#include "agent/spawn.h"
#include "base/path.h"
#include "base/text.h"

enum { PATH = 1, MOUNT, NEW, UID, GID, MODE, FORCE, DEPTH };

#define KEEP UINT32_MAX /* as chown takes it */

struct subject {
    char path[PATH_MAX];
    uint32_t uid, gid, mode; /* as asked for, or KEEP */
    struct account owner;    /* of what is made: as asked for, or else that of the drive's top */
};

static uint32_t number_or(const char *text, uint32_t otherwise)
{
    return *text ? (uint32_t)strtoul(text, NULL, 10) : otherwise;
}

static int enter_drive(const struct task *task, struct subject *out, struct err *e)
{
    const char *const *given = task->arguments;
    struct stat top;
    if (!boot_enter_drive(number_or(given[MOUNT], KEEP)) || chroot(".") < 0 || stat("/", &top) < 0)
        return err_set(e, -EINVAL, "the drive is no longer where it was mounted");
    /* Nobody knows yet which user the sandboxes that mount it will have. */
    if (*given[NEW] && chmod("/", 0777) < 0)
        return err_sys(e, "cannot open the drive to every user");
    *out = (struct subject){.uid = number_or(given[UID], KEEP),
                            .gid = number_or(given[GID], KEEP),
                            .mode = number_or(given[MODE], KEEP),
                            .owner = {number_or(given[UID], top.st_uid),
                                      number_or(given[GID], top.st_gid), .home = "/"}};
    report_bare_details();
    return path_join_clean("/", given[PATH], out->path, e);
}

static int make_parents_if_forced(const struct task *task, struct subject *subject, struct err *e)
{
    char parent[PATH_MAX];
    path_parent(subject->path, parent);
    int result = text_equal(task->arguments[FORCE], "true")
                     ? make_directories(parent, give_to_user, &subject->owner, e)
                     : 0;
    return result == -EEXIST || result == -ENOTDIR ? refuse_kind(parent, "is not a directory", e)
                                                   : result;
}

/* The mode comes second, since a change of owner clears some of its bits. */
static int set_owner_and_mode(const struct subject *subject, bool is_new, struct err *e)
{
    uint32_t uid = is_new ? subject->owner.uid : subject->uid;
    uint32_t gid = is_new ? subject->owner.gid : subject->gid;
    if (((uid != KEEP || gid != KEEP) && chown(subject->path, uid, gid) < 0) ||
        (subject->mode != KEEP && chmod(subject->path, subject->mode) < 0))
        return err_sys(e, "cannot change %.300s", subject->path);
    return 0;
}

/* A running sandbox's drive is saved later, and after a crash it has only what was synced. */
static int sync_drive(struct err *e)
{
    AUTO_FD int fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || syncfs(fd) < 0 ? err_sys(e, "cannot write to the drive") : 0;
}

static int finish_with_entry(const struct subject *subject, struct err *e)
{
    return report_own(subject->path) ? report_flush(e)
                                     : err_sys(e, "cannot find %.300s", subject->path);
}

static int finish_change(const struct subject *subject, bool is_new, struct err *e)
{
    return set_owner_and_mode(subject, is_new, e) < 0 || sync_drive(e) < 0
               ? err_code(e)
               : finish_with_entry(subject, e);
}

static int read_file(const struct task *task, struct err *e)
{
    struct subject subject;
    if (enter_drive(task, &subject, e) < 0)
        return err_code(e);
    AUTO_FD int fd = open(subject.path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return send_file(fd, subject.path, e);
}

static int write_file(const struct task *task, struct err *e)
{
    struct subject subject;
    const char *path = subject.path;
    struct stat about;
    if (enter_drive(task, &subject, e) < 0 || make_parents_if_forced(task, &subject, e) < 0)
        return err_code(e);
    bool is_new = stat(path, &about) < 0;
    if (!is_new && !S_ISREG(about.st_mode))
        return refuse_kind(path,
                           S_ISDIR(about.st_mode) ? "is a directory" : "is not a regular file", e);
    int if_there = text_equal(task->arguments[FORCE], "false") ? O_EXCL : O_TRUNC;
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC | if_there, 0666);
    if (fd < 0)
        return err_sys(e, "cannot write %.300s", path);
    /* A private file must not be open to others while it is filled. */
    if (set_owner_and_mode(&subject, is_new, e) < 0)
        return err_code(e);
    report_begin(&subject.owner);
    if (copy_contents(STDIN_FILENO, fd) < 0)
        return err_sys(e, "cannot write %.300s", path);
    return finish_change(&subject, is_new, e);
}

static int stat_path(const struct task *task, struct err *e)
{
    struct subject subject;
    if (enter_drive(task, &subject, e) < 0)
        return err_code(e);
    report_begin(&subject.owner);
    return finish_with_entry(&subject, e);
}

static int make_directory(const struct task *task, struct err *e)
{
    struct subject subject;
    if (enter_drive(task, &subject, e) < 0 || make_parents_if_forced(task, &subject, e) < 0)
        return err_code(e);
    bool is_new = !text_equal(task->arguments[FORCE], "true") || !is_directory(subject.path);
    if (is_new && mkdir(subject.path, 0777) < 0)
        return err_sys(e, "cannot make the directory %.300s", subject.path);
    report_begin(&subject.owner);
    return finish_change(&subject, is_new, e);
}

static int change_path(const struct task *task, struct err *e)
{
    struct subject subject;
    if (enter_drive(task, &subject, e) < 0)
        return err_code(e);
    report_begin(&subject.owner);
    return finish_change(&subject, false, e);
}

static int remove_subject(const struct task *task, struct err *e)
{
    struct subject subject;
    struct stat about;
    if (enter_drive(task, &subject, e) < 0)
        return err_code(e);
    if (text_equal(subject.path, "/"))
        return refuse_kind(subject.path, "cannot be removed", e);
    if (lstat(subject.path, &about) < 0)
        return err_sys(e, "cannot find %.300s", subject.path);
    spawn_report_start();
    return remove_path(subject.path, e) < 0 ? err_code(e) : sync_drive(e);
}

static int list(const struct task *task, struct err *e)
{
    struct subject subject;
    struct stat about;
    if (enter_drive(task, &subject, e) < 0)
        return err_code(e);
    if (stat(subject.path, &about) == 0 && !S_ISDIR(about.st_mode))
        return refuse_kind(subject.path, "is not a directory", e);
    report_begin(&subject.owner);
    return list_beneath(subject.path, 1, number_or(task->arguments[DEPTH], 1), e);
}

const struct builtin drive_builtins[] = {
    {"drive-read", DEPTH, read_file},     {"drive-write", DEPTH, write_file},
    {"drive-stat", DEPTH, stat_path},     {"drive-mkdir", DEPTH, make_directory},
    {"drive-change", DEPTH, change_path}, {"drive-remove", DEPTH, remove_subject},
    {"drive-list", DEPTH, list},          {0},
};
