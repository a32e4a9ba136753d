#include "agent/build_builtins.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/bare_disk.h"
#include "agent/connect.h"
#include "agent/covers.h"
#include "agent/export.h"
#include "agent/extract.h"
#include "agent/files.h"
#include "agent/processes.h"
#include "agent/spawn.h"
#include "agent/tree.h"
#include "base/text.h"

static int find_account(const char *spec, struct account *out, struct err *e)
{
    AUTO_FILE FILE *passwd = fopen("/etc/passwd", "re"), *groups = fopen("/etc/group", "re");
    return account_resolve(passwd, groups, spec, out, e);
}

/* Unlike USER, --chown with a number alone means the group of that number too. */
static int find_owner(const char *spec, struct account *out, struct err *e)
{
    uint64_t number;
    if (find_account(spec, out, e) < 0)
        return err_code(e);
    if (text_to_u64(spec, &number))
        out->gid = out->uid;
    return 0;
}

static int extract(const struct task *task, struct err *e)
{
    const char *kind = task->arguments[1], *owner = task->arguments[3], *mode = task->arguments[4];
    struct account account;
    const struct extract_options options = {.kind = text_equal(kind, "layer")     ? EXTRACT_LAYER
                                                    : text_equal(kind, "archive") ? EXTRACT_ARCHIVE
                                                                                  : EXTRACT_COPY,
                                            .destination = task->arguments[2],
                                            .source = task->arguments[5],
                                            .owner = *owner ? &account : NULL,
                                            .mode = *mode ? (int)strtol(mode, NULL, 8) : -1};
    /* A bind mount's files must lie where the command will look, which may be in memory. */
    if ((!text_equal(kind, "mount") && bare_disk_enter(e) < 0) ||
        (*owner && find_owner(owner, &account, e) < 0))
        return err_code(e);
    spawn_report_start();
    return extract_archive(STDIN_FILENO, &options, e);
}

static int export_from_disk(const struct task *task, struct err *e)
{
    if (chdir(TREE_DISK_0) < 0 || chroot(".") < 0)
        return err_sys(e, "cannot enter the disk");
    spawn_begin_output();
    return export_sources(task->arguments + 1, e);
}

static int is_archive(const struct task *task, struct err *e)
{
    spawn_report_start();
    return input_is_archive(STDIN_FILENO) ? 0 : err_set(e, -EINVAL, "it is no archive");
}

static int cover(const struct task *task, struct err *e)
{
    return cover_clear(task->arguments[1], e);
}

static int cover_secret(const struct task *task, struct err *e)
{
    struct account owner;
    if (find_owner(task->arguments[2], &owner, e) < 0)
        return err_code(e);
    spawn_report_start();
    return cover_with_secret(task->arguments[1], STDIN_FILENO, &owner,
                             (mode_t)strtol(task->arguments[3], NULL, 8), e);
}

static int cover_memory(const struct task *task, struct err *e)
{
    return cover_with_memory(task->arguments[1], e);
}

static int cover_link(const struct task *task, struct err *e)
{
    return cover_with_link(task->arguments[1], task->arguments[2], e);
}

static int make_all(const struct task *task, struct err *e)
{
    struct account owner = {0};
    if (bare_disk_enter(e) < 0 ||
        (*task->arguments[1] && find_account(task->arguments[1], &owner, e) < 0))
        return err_code(e);
    for (const char *const *path = task->arguments + 2; *path; path++) {
        if (make_directories(*path, give_to_user, &owner, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int own_directory(const struct task *task, struct err *e)
{
    struct account owner;
    const char *path = task->arguments[1];
    if (find_owner(task->arguments[2], &owner, e) < 0 || make_directories(path, NULL, NULL, e) < 0)
        return err_code(e);
    if (chown(path, owner.uid, owner.gid) < 0 ||
        chmod(path, (mode_t)strtol(task->arguments[3], NULL, 8)) < 0)
        return err_sys(e, "cannot hand over %.300s", path);
    return 0;
}

static int check_user(const struct task *task, struct err *e)
{
    struct account unused;
    return find_account(task->arguments[1], &unused, e);
}

static int end_step(const struct task *task, struct err *e)
{
    spawn_report_start();
    processes_signal_others(SIGKILL);
    return covers_remove(e);
}

static int connect_out(const struct task *task, struct err *e)
{
    spawn_begin_output();
    return connect_and_relay(task->arguments[1], (unsigned)strtoul(task->arguments[2], NULL, 10),
                             e);
}

const struct builtin build_builtins[] = {
    {"extract", 4, extract},
    {"export", 1, export_from_disk},
    {"is-archive", 0, is_archive},
    {"cover", 1, cover},
    {"cover-secret", 3, cover_secret},
    {"cover-link", 2, cover_link},
    {"cover-memory", 1, cover_memory},
    {"own-directory", 3, own_directory},
    {"make-directories", 2, make_all},
    {"check-user", 1, check_user},
    {"end-step", 0, end_step},
    {"connect", 2, connect_out},
    {0},
};
