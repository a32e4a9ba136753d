#include "agent/builtin.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "agent/compare.h"
#include "agent/files.h"
#include "agent/pack.h"
#include "agent/place.h"
#include "agent/spawn.h"
#include "agent/tree.h"
#include "agent/unpack.h"
#include "agent/user.h"
#include "base/scope.h"
#include "base/text.h"

static void begin_output(void)
{
    spawn_report_start();
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, WIRE_WINDOW);
}

/* `fd` is the outcome of opening `path`. */
static int send_file(int fd, const char *path, struct err *e)
{
    struct stat about;
    if (fd < 0 || fstat(fd, &about) < 0)
        return err_sys(e, "cannot read %.300s", path);
    if (!S_ISREG(about.st_mode))
        return err_set(e, -EINVAL, "cannot read %.300s: %s", path,
                       S_ISDIR(about.st_mode) ? "Is a directory" : "Not a regular file");
    begin_output();
    return copy_contents(fd, STDOUT_FILENO) < 0 ? err_sys(e, "cannot read %.300s", path) : 0;
}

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

/* The second argument, if there is one, replaces the name at the top of the archive. */
static int pack_from_disk(const struct task *task, struct err *e)
{
    char name[NAME_MAX + 1];
    AUTO_FD int parent_fd = find_on_disk(task->arguments[1], name, e);
    if (parent_fd < 0)
        return parent_fd;
    begin_output();
    return pack_tree(parent_fd, name, task->arguments[2] ? task->arguments[2] : name, e);
}

static int compare_disks(const struct task *task, struct err *e)
{
    return compare_trees(TREE_DISK_1, TREE_DISK_0, task->arguments[1],
                         text_equal(task->arguments[2], "quick"), begin_output, e);
}

static int place(const struct task *task, struct err *e)
{
    struct user owner;
    user_find(task->user, &owner);
    spawn_report_start();
    return place_archive(STDIN_FILENO, task->arguments[1], &owner, e);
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

/* A failure here must not keep the sandbox from starting, or nobody could repair its cause. */
static int prepare(const struct task *task, struct err *e)
{
    struct user user;
    user_find(task->user, &user);
    make_directories(task->arguments[1], give_to_user, &user, e);
    return 0;
}

static int flush(const struct task *task, struct err *e)
{
    sync();
    return 0;
}

static bool every_process_is_ours;

void builtin_own_every_process(void)
{
    every_process_is_ours = true;
}

static int wind_down(const struct task *task, struct err *e)
{
    if (every_process_is_ours)
        kill(-1, SIGKILL);
    return flush(task, e);
}

static const struct {
    const char *name;
    bool takes_path;
    int (*run)(const struct task *task, struct err *e);
} builtins[] = {
    {"read", true, read_file},
    {"mkdir", true, make_one_directory},
    {"mkdir-all", true, make_all_directories},
    {"unpack", true, unpack},
    {"disk-read", true, read_from_disk},
    {"disk-pack", true, pack_from_disk},
    {"disk-compare", true, compare_disks},
    {"place", true, place},
    {"prepare", true, prepare},
    {"flush", false, flush},
    {"wind-down", false, wind_down},
};

int builtin_run(const struct task *task, struct err *e)
{
    for (size_t i = 0; i < COUNT_OF(builtins); i++) {
        if (text_equal(builtins[i].name, task->arguments[0]) &&
            (task->arguments[1] || !builtins[i].takes_path))
            return builtins[i].run(task, e);
    }
    return err_set(e, -ENOSYS, "the agent has no built-in %.100s", task->arguments[0]);
}
