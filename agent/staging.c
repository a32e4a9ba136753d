#include "agent/staging.h"

#include <fcntl.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/files.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"

enum { NO_MODE = -1, LARGEST_REWRITE = 8 << 20, LEASE_RETRIES = 20, LEASE_PAUSE_MS = 10 };

enum change_state {
    CHANGE_DRAFTED,
    CHANGE_MADE_DIRECTORY,
    CHANGE_ADDED,     /* the draft has taken a free place */
    CHANGE_EXCHANGED, /* the old file has the draft's name */
    CHANGE_REWRITTEN, /* the old file has the draft's content, and its own is in the backup */
};

struct staged_change {
    char *path; /* first, so that a pointer to a path serves as a key */
    char *draft;
    enum change_state state;
    int mode;        /* for a new directory, once it has been filled */
    struct stat old; /* of a file that was rewritten */
    TAILQ_ENTRY(staged_change) links;
};

void staging_begin(struct staging *s)
{
    *s = (struct staging){.lease_retries = LEASE_RETRIES};
    TAILQ_INIT(&s->changes);
    id_mint(s->stamp, ".part");
    signal(SIGIO, SIG_IGN); /* It would come when someone opens a file that we have a lease on. */
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static struct staged_change *find(const struct staging *s, const char *path)
{
    struct staged_change **found = tfind(&path, &s->latest_by_path, compare_paths);
    return found ? *found : NULL;
}

static struct staged_change *last(const struct staging *s)
{
    return TAILQ_LAST(&s->changes, staged_changes);
}

static int add_change(struct staging *s, const char *path, const char *draft, struct err *e)
{
    size_t path_size = strlen(path) + 1, draft_size = strlen(draft) + 1;
    struct staged_change *change = malloc(sizeof *change + path_size + draft_size);
    if (!change)
        return err_no_memory(e);
    char *texts = (char *)(change + 1);
    *change = (struct staged_change){.path = memcpy(texts, path, path_size),
                                     .draft = memcpy(texts + path_size, draft, draft_size),
                                     .state = *draft ? CHANGE_DRAFTED : CHANGE_MADE_DIRECTORY,
                                     .mode = NO_MODE};
    TAILQ_INSERT_TAIL(&s->changes, change, links);
    s->count++;
    struct staged_change **latest = tsearch(change, &s->latest_by_path, compare_paths);
    if (!latest)
        return err_no_memory(e);
    *latest = change;
    return 0;
}

static int note_directory(void *staging, const char *path, struct err *e)
{
    return add_change(staging, path, "", e);
}

int staging_add_directory(struct staging *s, const char *path, mode_t mode, struct err *e)
{
    size_t before = s->count;
    if (make_directories(path, note_directory, s, e) < 0)
        return err_code(e);
    if (s->count > before)
        last(s)->mode = (int)mode;
    return 0;
}

static int refuse_type(const char *path, mode_t mode, struct err *e)
{
    return err_set(e, -EINVAL, "cannot write %.400s: %s", path,
                   S_ISDIR(mode) ? "Is a directory" : "Not a regular file");
}

/* Refuses a path that the commit could not replace. It may follow a link, and change `path`. */
static int check_place(char path[static PATH_MAX], bool follows, bool *taken, struct err *e)
{
    struct stat about;
    char target[PATH_MAX];
    *taken = lstat(path, &about) == 0;
    if (!*taken)
        return errno == ENOENT ? 0 : err_cannot_write(e, path);
    if (S_ISLNK(about.st_mode)) {
        if (!follows || !realpath(path, target) || stat(target, &about) < 0)
            return 0;
        text_copy(path, PATH_MAX, target);
    }
    if (!S_ISREG(about.st_mode) && (follows || !S_ISFIFO(about.st_mode)))
        return refuse_type(path, about.st_mode, e);
    return about.st_uid != geteuid() && access(path, W_OK) < 0 ? err_cannot_write(e, path) : 0;
}

int staging_add_draft(struct staging *s, const char *wanted, bool is_file, const char **out,
                      struct err *e)
{
    char path[PATH_MAX], parent[PATH_MAX], draft[PATH_MAX - 1];
    bool taken;
    TEXT_COPY(path, wanted);
    if (strlen(strrchr(path, '/') + 1) > NAME_MAX)
        return err_set(e, -ENAMETOOLONG, "cannot write %.400s: File name too long (over %d bytes)",
                       path, NAME_MAX);
    if (check_place(path, is_file && !find(s, path), &taken, e) < 0)
        return err_code(e);
    TEXT_FORMAT(parent, "%.*s", (int)(strrchr(path, '/') - path) + 1, path);
    if (make_directories(parent, note_directory, s, e) < 0)
        return err_code(e);
    /* A file may be ours to write although its directory is not. */
    const char *place = taken && access(parent, W_OK) < 0 ? "/tmp/" : parent;
    if (!TEXT_FORMAT(draft, "%s%s-%zu", place, s->stamp, s->count))
        return err_set(e, -ENAMETOOLONG, "a path is too long");
    if (add_change(s, path, draft, e) < 0)
        return err_code(e);
    *out = last(s)->draft;
    return 0;
}

const char *staging_current_name(const struct staging *s, const char *path)
{
    const struct staged_change *change = find(s, path);
    return change && change->state == CHANGE_DRAFTED ? change->draft : path;
}

static const char *backup_name(const struct staged_change *change, char out[static PATH_MAX])
{
    text_format(out, PATH_MAX, "%s~", change->draft);
    return out;
}

/* The file is cut only afterwards, so that putting the old content back needs no new room. */
static int fill_from(const char *source, int fd, const struct stat *like)
{
    AUTO_FD int from = open(source, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (from < 0 || lseek(fd, 0, SEEK_SET) < 0 || copy_contents(from, fd) < 0 ||
        ftruncate(fd, like->st_size) < 0)
        return -1;
    /* These two fail for another user's file, which keeps its mode. */
    fchmod(fd, like->st_mode & 07777);
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, like->st_mtim});
    return 0;
}

static int rewrite(struct staged_change *change, int fd, const struct stat *new, struct err *e)
{
    char name[PATH_MAX];
    AUTO_FD int backup =
        open(backup_name(change, name), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (backup < 0 || copy_contents(fd, backup) < 0) {
        int result = err_cannot_write(e, change->path);
        unlink(name);
        return result;
    }
    change->old.st_size = lseek(backup, 0, SEEK_CUR);
    change->state = CHANGE_REWRITTEN;
    return fill_from(change->draft, fd, new) < 0 ? err_cannot_write(e, change->path) : 0;
}

/*
 * A program that watches a file holds its inode, and hears of nothing once that is replaced. So a
 * small file is rewritten, if nobody could tell but by its content: it has no other name, and the
 * lease shows that nobody has it open and makes anyone wait who opens it. Returns it, or -1.
 */
static int open_unshared(struct staging *s, const char *path, const struct stat *old,
                         const struct stat *new)
{
    if (old->st_uid != geteuid() || old->st_nlink > 1 || new->st_nlink > 1 ||
        old->st_size > LARGEST_REWRITE || new->st_size > LARGEST_REWRITE)
        return -1;
    AUTO_FD int fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    while (fd >= 0 && fcntl(fd, F_SETLEASE, F_WRLCK) < 0) {
        /* The watcher itself may be reading the last version. */
        if (errno != EAGAIN || s->lease_retries == 0)
            return -1;
        s->lease_retries--;
        clock_sleep_ms(LEASE_PAUSE_MS);
    }
    return fd_take(&fd);
}

static int exchange(const struct staged_change *change)
{
    return renameat2(AT_FDCWD, change->draft, AT_FDCWD, change->path, RENAME_EXCHANGE);
}

static int apply(struct staging *s, struct staged_change *change, struct err *e)
{
    struct stat *old = &change->old, new;
    if (lstat(change->path, old) < 0) {
        if (rename(change->draft, change->path) < 0)
            return err_cannot_write(e, change->path);
        change->state = CHANGE_ADDED;
        return 0;
    }
    if (S_ISDIR(old->st_mode))
        return refuse_type(change->path, old->st_mode, e);
    bool are_files =
        S_ISREG(old->st_mode) && lstat(change->draft, &new) == 0 && S_ISREG(new.st_mode);
    AUTO_FD int fd = are_files ? open_unshared(s, change->path, old, &new) : -1;
    if (fd < 0 && exchange(change) == 0) {
        change->state = CHANGE_EXCHANGED;
        return 0;
    }
    /* A file cannot be replaced if it is a mount point, or lies in another user's directory. */
    if (fd < 0 && are_files)
        fd = open(change->path, O_RDWR | O_CLOEXEC);
    return fd < 0 ? err_cannot_write(e, change->path) : rewrite(change, fd, &new, e);
}

int staging_add_symlink(struct staging *s, const char *path, const char *target, struct err *e)
{
    const char *draft;
    /* A link that comes after a file of the same name must also take its place after that one. */
    bool must_wait = staging_current_name(s, path) != path;
    if (staging_add_draft(s, path, false, &draft, e) < 0)
        return err_code(e);
    if (symlink(target, draft) < 0)
        return err_cannot_write(e, path);
    return must_wait ? 0 : apply(s, last(s), e);
}

static void take_back(struct staged_change *change)
{
    char name[PATH_MAX];
    if (change->state == CHANGE_ADDED) {
        unlink(change->path);
    } else if (change->state == CHANGE_EXCHANGED) {
        exchange(change);
    } else if (change->state == CHANGE_REWRITTEN) {
        AUTO_FD int fd = -1;
        chmod(change->path, change->old.st_mode & 07777);
        fd = open(change->path, O_WRONLY | O_CLOEXEC);
        fill_from(backup_name(change, name), fd, &change->old);
    }
}

int staging_commit(struct staging *s, struct err *e)
{
    struct staged_change *change;
    TAILQ_FOREACH(change, &s->changes, links)
    {
        if (change->state == CHANGE_DRAFTED && apply(s, change, e) < 0)
            return err_code(e);
    }
    s->is_committed = true;
    return 0;
}

static void keep_node(void *change)
{
}

/* The changes are taken backwards, so that a directory or a link comes after what lies in it. */
void staging_end(struct staging *s)
{
    tdestroy(s->latest_by_path, keep_node);
    for (struct staged_change *earlier, *change = last(s); change; change = earlier) {
        char name[PATH_MAX];
        earlier = TAILQ_PREV(change, staged_changes, links);
        if (!s->is_committed)
            take_back(change);
        if (change->state == CHANGE_REWRITTEN)
            unlink(backup_name(change, name));
        if (change->state != CHANGE_MADE_DIRECTORY)
            unlink(change->draft);
        else if (!s->is_committed)
            rmdir(change->path);
        else if (change->mode != NO_MODE)
            chmod(change->path, (mode_t)change->mode);
        free(change);
    }
}
