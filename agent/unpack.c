#include "agent/unpack.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "agent/files.h"
#include "agent/tar.h"
#include "base/buf.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"

enum { RECENT_SECONDS = 60, NO_MODE = -1 };

/* A change that is not final yet. */
struct step {
    char *path;
    char *draft; /* NULL where `path` is a directory that we made */
    int mode;    /* for such a directory, once it has been filled */
};

struct upload_state {
    struct tar *tar;
    const char *directory;
    char stamp[ID_SIZE]; /* keeps our drafts apart from another upload's */
    struct buf steps;
};

static size_t count_steps(const struct upload_state *u)
{
    return u->steps.length / sizeof(struct step);
}

static struct step *step_at(const struct upload_state *u, size_t index)
{
    return (struct step *)(void *)u->steps.bytes + index;
}

static int add_step(struct upload_state *u, const char *path, const char *draft, struct err *e)
{
    AUTO_FREE char *own_path = strdup(path);
    AUTO_FREE char *own_draft = draft ? strdup(draft) : NULL;
    struct step *step =
        own_path && (own_draft || !draft) ? buf_extend(&u->steps, sizeof *step) : NULL;
    if (!step)
        return err_no_memory(e);
    *step = (struct step){.path = TAKE(own_path), .draft = TAKE(own_draft), .mode = NO_MODE};
    return 0;
}

static int note_directory(void *context, const char *path, struct err *e)
{
    return add_step(context, path, NULL, e);
}

static int cannot_write(const char *path, struct err *e)
{
    return err_sys(e, "cannot write %.400s", path);
}

static int locate(const struct upload_state *u, const char *name, char out[static PATH_MAX],
                  struct err *e)
{
    const char *separator = text_ends_with(u->directory, "/") ? "" : "/";
    if (!text_format(out, PATH_MAX, "%s%s%s", u->directory, separator, name + strspn(name, "/")))
        return err_set(e, -ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
    for (size_t end = strlen(out); end > 1 && out[end - 1] == '/';)
        out[--end] = '\0';
    return 0;
}

/* Refuses a path that the commit could not replace. A file is written through a link to it. */
static int check_place(char path[static PATH_MAX], enum tar_type type, bool *taken, struct err *e)
{
    struct stat about;
    char target[PATH_MAX];
    *taken = lstat(path, &about) == 0;
    if (!*taken)
        return errno == ENOENT ? 0 : cannot_write(path, e);
    if (S_ISLNK(about.st_mode)) {
        if (type != TAR_FILE || !realpath(path, target) || stat(target, &about) < 0)
            return 0;
        text_copy(path, PATH_MAX, target);
    }
    if (!S_ISREG(about.st_mode))
        return err_set(e, -EINVAL, "cannot write %.400s: %s", path,
                       S_ISDIR(about.st_mode) ? "Is a directory" : "Not a regular file");
    return about.st_uid != geteuid() && access(path, W_OK) < 0 ? cannot_write(path, e) : 0;
}

static int name_draft(struct upload_state *u, const char *path, bool taken,
                      char draft[static PATH_MAX], struct err *e)
{
    char parent[PATH_MAX];
    TEXT_FORMAT(parent, "%.*s", (int)(strrchr(path, '/') - path) + 1, path);
    if (make_directories(parent, note_directory, u, e) < 0)
        return err_code(e);
    /* A file may be ours to write although its directory is not. */
    const char *place = taken && access(parent, W_OK) < 0 ? "/tmp/" : parent;
    if (!text_format(draft, PATH_MAX, "%s%s-%zu", place, u->stamp, count_steps(u)))
        return err_set(e, -ENAMETOOLONG, "a path is too long");
    return 0;
}

static int write_draft(struct upload_state *u, const struct tar_entry *entry,
                       const struct step *step, struct err *e)
{
    static char chunk[128 << 10];
    AUTO_FD int fd = open(step->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return cannot_write(step->path, e);
    for (ssize_t count; (count = tar_read(u->tar, chunk, sizeof chunk, e)) != 0;) {
        if (count < 0)
            return (int)count;
        if (io_write(fd, chunk, (size_t)count) < 0)
            return cannot_write(step->path, e);
    }
    /* Clients stamp new files with the whole second, which `make` could take for unchanged. */
    if (entry->mtime > 0 && entry->mtime < (uint64_t)time(NULL) - RECENT_SECONDS)
        futimens(fd,
                 (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = (time_t)entry->mtime}});
    return fchmod(fd, entry->mode) < 0 ? cannot_write(step->path, e) : 0;
}

static int link_draft(struct upload_state *u, const struct tar_entry *entry,
                      const struct step *step, struct err *e)
{
    char target[PATH_MAX];
    if (locate(u, entry->link, target, e) < 0)
        return err_code(e);
    const char *source = target;
    for (size_t i = count_steps(u) - 1; i-- > 0 && source == target;) {
        if (step_at(u, i)->draft && text_equal(step_at(u, i)->path, target))
            source = step_at(u, i)->draft;
    }
    return link(source, step->draft) < 0 ? cannot_write(step->path, e) : 0;
}

static int stage_directory(struct upload_state *u, const char *path, mode_t mode, struct err *e)
{
    size_t before = count_steps(u);
    if (make_directories(path, note_directory, u, e) < 0)
        return err_code(e);
    if (count_steps(u) > before)
        step_at(u, count_steps(u) - 1)->mode = (int)mode;
    return 0;
}

static int stage(struct upload_state *u, const struct tar_entry *entry, struct err *e)
{
    char path[PATH_MAX], draft[PATH_MAX];
    bool taken;
    if (locate(u, entry->path, path, e) < 0)
        return err_code(e);
    if (entry->type == TAR_DIRECTORY)
        return stage_directory(u, path, entry->mode, e);
    if (strlen(strrchr(path, '/') + 1) > NAME_MAX)
        return err_set(e, -ENAMETOOLONG, "cannot write %.400s: File name too long (over %d bytes)",
                       path, NAME_MAX);
    if (check_place(path, entry->type, &taken, e) < 0 || name_draft(u, path, taken, draft, e) < 0 ||
        add_step(u, path, draft, e) < 0)
        return err_code(e);
    const struct step *step = step_at(u, count_steps(u) - 1);
    if (entry->type == TAR_SYMLINK)
        return symlink(entry->link, draft) < 0 ? cannot_write(path, e) : 0;
    return entry->type == TAR_FILE ? write_draft(u, entry, step, e) : link_draft(u, entry, step, e);
}

static int overwrite_in_place(const struct step *step, struct err *e)
{
    AUTO_FD int from = open(step->draft, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FD int to = from < 0 ? -1 : open(step->path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return to < 0 || copy_contents(from, to) < 0 ? cannot_write(step->path, e) : 0;
}

static int commit(const struct upload_state *u, struct err *e)
{
    for (size_t i = 0; i < count_steps(u); i++) {
        const struct step *step = step_at(u, i);
        if (step->draft && rename(step->draft, step->path) < 0 && overwrite_in_place(step, e) < 0)
            return err_code(e);
    }
    return 0;
}

/* The steps are taken backwards, so that a directory comes after what it holds. */
static void tidy_up(struct upload_state *u, bool committed)
{
    for (size_t i = count_steps(u); i-- > 0;) {
        struct step *step = step_at(u, i);
        if (step->draft)
            unlink(step->draft);
        else if (!committed)
            rmdir(step->path);
        else if (step->mode != NO_MODE)
            chmod(step->path, (mode_t)step->mode);
        free(step->path);
        free(step->draft);
    }
    buf_free(&u->steps);
}

int unpack_archive(int fd, const char *directory, struct err *e)
{
    AUTO(tar_close_drop) struct tar *tar = tar_open(fd);
    if (!tar)
        return err_no_memory(e);
    if (*directory != '/')
        return err_set(e, -EINVAL, "the directory to unpack in must be absolute");
    struct upload_state u = {.tar = tar, .directory = directory};
    id_mint(u.stamp, ".part");

    struct tar_entry entry;
    int result;
    while ((result = tar_next(tar, &entry, e)) > 0 && (result = stage(&u, &entry, e)) == 0)
        continue;
    if (result == 0)
        result = commit(&u, e);
    tidy_up(&u, result == 0);
    return result;
}
