#include "agent/covers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/files.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "runtime/boot_config.h"

/* Each built-in is a process of its own, so the changes are listed in a file. */
#define JOURNAL BOOT_OWN_DIR "/covers"
#define ASIDE "/lost+found/covered-%zu"

struct change {
    bool is_parent; /* a directory that was made above a target */
    char path[PATH_MAX];
};

static size_t count_changes(void)
{
    struct stat about;
    return stat(JOURNAL, &about) < 0 ? 0 : (size_t)about.st_size / sizeof(struct change);
}

static int note(bool is_parent, const char *path, struct err *e)
{
    struct change change = {.is_parent = is_parent};
    TEXT_COPY(change.path, path);
    AUTO_FD int fd = open(JOURNAL, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return fd < 0 || io_write(fd, &change, sizeof change) < 0 ? err_sys(e, "writing " JOURNAL) : 0;
}

static int note_parent(void *unused, const char *path, struct err *e)
{
    return note(true, path, e);
}

int cover_clear(const char *target, struct err *e)
{
    char above[PATH_MAX], aside[64];
    struct stat about;
    path_parent(target, above);
    if (make_directories(above, note_parent, NULL, e) < 0)
        return err_code(e);
    TEXT_FORMAT(aside, ASIDE, count_changes());
    mkdir("/lost+found", 0700);
    if (lstat(target, &about) == 0 && rename(target, aside) < 0) {
        if (errno != EXDEV)
            return err_sys(e, "cannot mount over %.300s", target);
        /* What is on another filesystem is in a cache or in memory, and so no part of the image. */
        if (remove_path(target, e) < 0)
            return err_code(e);
    }
    return note(false, target, e);
}

int cover_with_link(const char *target, const char *path, struct err *e)
{
    if (cover_clear(target, e) < 0)
        return err_code(e);
    return symlink(path, target) < 0 ? err_sys(e, "cannot make %.300s", target) : 0;
}

int cover_with_secret(const char *target, int fd, const struct account *owner, mode_t mode,
                      struct err *e)
{
    char in_memory[64];
    TEXT_FORMAT(in_memory, BOOT_OWN_DIR "/secret-%zu", count_changes());
    AUTO_FD int file = open(in_memory, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || copy_contents(fd, file) < 0 || fchown(file, owner->uid, owner->gid) < 0 ||
        fchmod(file, mode) < 0)
        return err_sys(e, "cannot write %.300s", target);
    return cover_with_link(target, in_memory, e);
}

int cover_with_memory(const char *target, struct err *e)
{
    char in_memory[64];
    TEXT_FORMAT(in_memory, "/dev/shm/mount-%zu", count_changes());
    if (mkdir(in_memory, 0) < 0 || chmod(in_memory, 01777) < 0)
        return err_sys(e, "cannot make %.300s", target);
    return cover_with_link(target, in_memory, e);
}

/* A directory in which the command has left files of its own stays. */
static int undo(const struct change *change, size_t index, struct err *e)
{
    char aside[64];
    struct stat about;
    if (change->is_parent) {
        rmdir(change->path);
        return 0;
    }
    TEXT_FORMAT(aside, ASIDE, index);
    if (remove_path(change->path, e) < 0)
        return err_code(e);
    if (lstat(aside, &about) == 0 && rename(aside, change->path) < 0)
        return err_sys(e, "cannot put %.300s back", change->path);
    return 0;
}

int covers_remove(struct err *e)
{
    struct change change;
    AUTO_FD int fd = open(JOURNAL, O_RDONLY | O_CLOEXEC);
    for (size_t i = count_changes(); i-- > 0;) {
        if (io_read_at(fd, &change, sizeof change, i * sizeof change) < 0)
            return err_sys(e, "reading " JOURNAL);
        change.path[PATH_MAX - 1] = '\0';
        if (undo(&change, i, e) < 0)
            return err_code(e);
    }
    return 0;
}
