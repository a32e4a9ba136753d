#include "agent/builtin.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/stat.h>

#include "agent/build_builtins.h"
#include "agent/compare.h"
#include "agent/file_builtins.h"
#include "agent/files.h"
#include "agent/pack.h"
#include "agent/place.h"
#include "agent/processes.h"
#include "agent/spawn.h"
#include "agent/tree.h"
#include "agent/trim.h"
#include "agent/trust.h"
#include "agent/unpack.h"
#include "agent/user.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"

static int read_file(const struct task *task, struct err *e)
{
    const char *path = task->arguments[1];
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return send_file(fd, path, e);
}

/* Opens the parent of `path` on a reader's disk. The path must exist and not be a link. */
static int find_on_disk(const char *path, char name[static NAME_MAX + 1], struct err *e)
{
    struct stat about;
    AUTO_FD int parent_fd = tree_find(TREE_DISK_0, path, name, e);
    if (parent_fd < 0)
        return parent_fd;
    if (fstatat(parent_fd, name, &about, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(e, "cannot read %.300s", path);
    if (S_ISLNK(about.st_mode))
        return err_set(e, -ELOOP, "%.300s is a symbolic link, which is never followed", path);
    if (!S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode))
        return err_set(e, -EINVAL, "%.300s is neither a file nor a directory", path);
    return fd_take(&parent_fd);
}

static int read_from_disk(const struct task *task, struct err *e)
{
    char name[NAME_MAX + 1];
    AUTO_FD int parent_fd = find_on_disk(task->arguments[1], name, e);
    if (parent_fd < 0)
        return parent_fd;
    AUTO_FD int fd = tree_open_file(parent_fd, name);
    return send_file(fd, task->arguments[1], e);
}

/* The arguments are the path, the name at the top of the archive or "", and patterns to exclude. */
static int pack(const struct task *task, int parent_fd, const char *name, const char *default_top,
                struct err *e)
{
    const struct exclusions exclusions = {task->arguments[1], task->arguments + 3};
    spawn_begin_output();
    return pack_tree(parent_fd, name, *task->arguments[2] ? task->arguments[2] : default_top,
                     &exclusions, e);
}

static int pack_from_disk(const struct task *task, struct err *e)
{
    char name[NAME_MAX + 1];
    AUTO_FD int parent_fd = find_on_disk(task->arguments[1], name, e);
    return parent_fd < 0 ? parent_fd : pack(task, parent_fd, name, name, e);
}

/* In a sandbox's own tree, links on the way to the path are followed, and so is the path itself. */
static int pack_own(const struct task *task, struct err *e)
{
    const char *path = task->arguments[1];
    char real[PATH_MAX], given[PATH_MAX];
    struct stat about;
    if (!realpath(path, real) || access(real, R_OK) < 0 || stat(real, &about) < 0)
        return err_sys(e, "cannot read %.300s", path);
    if (!S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode))
        return err_set(e, -EINVAL, "%.300s is neither a file nor a directory", path);
    TEXT_COPY(given, path);
    const char *top = basename(given);
    if (text_equal(top, "/") || text_equal(top, ".."))
        top = ".";
    return pack(task, AT_FDCWD, real, top, e);
}

static int compare_disks(const struct task *task, struct err *e)
{
    return compare_trees(TREE_DISK_1, TREE_DISK_0, task->arguments[1],
                         text_equal(task->arguments[2], "quick"), spawn_begin_output, e);
}

/* The arguments are the target, the path that was packed, and patterns to exclude. */
static int place(const struct task *task, struct err *e)
{
    struct account owner;
    user_find(task->user, &owner);
    spawn_report_start();
    const struct exclusions exclusions = {task->arguments[2], task->arguments + 3};
    return place_archive(STDIN_FILENO, task->arguments[1], &owner, &exclusions, e);
}

static int make_one_directory(const struct task *task, struct err *e)
{
    const char *path = task->arguments[1];
    return mkdir(path, 0777) < 0 ? err_sys(e, "cannot make the directory %.300s", path) : 0;
}

static int make_all_directories(const struct task *task, struct err *e)
{
    return make_directories(task->arguments[1], NULL, NULL, e);
}

static int unpack(const struct task *task, struct err *e)
{
    spawn_report_start();
    return unpack_archive(STDIN_FILENO, task->arguments[1], e);
}

/* The second argument is an archive that was downloaded for this, and is removed. */
static int unpack_download(const struct task *task, struct err *e)
{
    AUTO_FD int fd = open(task->arguments[2], O_RDONLY | O_CLOEXEC);
    if (fd < 0 || unlink(task->arguments[2]) < 0)
        return err_sys(e, "cannot read the download");
    return unpack_archive(fd, task->arguments[1], e);
}

/* That this runs at all shows that the agent is up, and has made the session's directory. */
static int prepare(const struct task *task, struct err *e)
{
    return 0;
}

static int trust(const struct task *task, struct err *e)
{
    return trust_install(task->arguments[1], text_equal(task->arguments[2], "disk"), e);
}

static int flush(const struct task *task, struct err *e)
{
    spawn_report_start();
    sync();
    trim_disks();
    return 0;
}

static int wind_down(const struct task *task, struct err *e)
{
    processes_signal_others(SIGKILL);
    return flush(task, e);
}

/* Asks every process to end, and waits for them. The host says when their time is up. */
static int terminate(const struct task *task, struct err *e)
{
    enum { LOOK_EVERY_MS = 20 };
    spawn_report_start();
    if (!processes_signal_others(SIGTERM))
        return 0;
    processes_signal_others(SIGCONT);
    while (processes_count_others() > 0)
        clock_sleep_ms(LOOK_EVERY_MS);
    return 0;
}

static const struct builtin builtins[] = {
    {"read", 1, read_file},
    {"pack", 2, pack_own},
    {"mkdir", 1, make_one_directory},
    {"mkdir-all", 1, make_all_directories},
    {"unpack", 1, unpack},
    {"unpack-download", 2, unpack_download},
    {"disk-read", 1, read_from_disk},
    {"disk-pack", 2, pack_from_disk},
    {"disk-compare", 1, compare_disks},
    {"place", 2, place},
    {"prepare", 0, prepare},
    {"trust", 2, trust},
    {"flush", 0, flush},
    {"terminate", 0, terminate},
    {"wind-down", 0, wind_down},
    {0},
};

int builtin_run(const struct task *task, struct err *e)
{
    size_t count = 0;
    while (task->arguments[1 + count])
        count++;
    const struct builtin *const tables[] = {builtins, build_builtins, file_builtins,
                                            drive_builtins};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct builtin *b = tables[i]; b->name; b++) {
            if (text_equal(b->name, task->arguments[0]) && count >= b->least_arguments)
                return b->run(task, e);
        }
    }
    return err_set(e, -ENOSYS, "the agent has no built-in %.100s", task->arguments[0]);
}
