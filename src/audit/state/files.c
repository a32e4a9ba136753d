/* Reads files and directories: names, contents and the targets of links. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "audit/state/formats.h"
#include "audit/state/readers.h"
#include "base/file.h"
#include "base/text.h"

enum { MAX_DEPTH = 256 };

struct file_walk {
    struct state_reader *reader;
    struct buf path;
    int depth;
};

static bool is_sqlite(int fd)
{
    uint8_t head[FORMAT_HEAD];
    ssize_t got = pread(fd, head, sizeof head, 0);
    const struct stored_format *format = got > 0 ? format_of(head, (size_t)got, NULL) : NULL;
    return format && format->packing == PACKING_SQLITE;
}

static void give_attributes(struct file_walk *w, int fd, const struct stat *status)
{
    bool ends_in_hole = S_ISREG(status->st_mode) && status->st_size &&
                        lseek(fd, status->st_size - 1, SEEK_DATA) < 0;
    lseek(fd, 0, SEEK_SET);
    state_give_attributes(w->reader, &(struct state_place){.name = buf_text(&w->path)},
                          status->st_mode, status->st_mtime, ends_in_hole ? status->st_size : 0);
}

/* SQLite reads a database's log and journal files itself, so they are not scanned as files. */
static bool belongs_to_database(int dir_fd, const char *name)
{
    const char *dash = strrchr(name, '-');
    if (!text_equal(dash, "-wal") && !text_equal(dash, "-shm") && !text_equal(dash, "-journal"))
        return false;
    char database[NAME_MAX + 1];
    TEXT_FORMAT(database, "%.*s", (int)(dash - name), name);
    AUTO_FD int fd = openat(dir_fd, database, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && is_sqlite(fd);
}

static dir_visitor read_entry;

static int read_opened(struct file_walk *w, int fd, struct err *e)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return err_sys(e, "reading");
    give_attributes(w, fd, &status);
    if (!S_ISDIR(status.st_mode))
        return state_read_file(w->reader, buf_text(&w->path), fd, e);
    if (w->depth == MAX_DEPTH)
        return err_set(e, -ELOOP, "more than %d directories deep", MAX_DEPTH);
    w->depth++;
    int result = dir_each(fd, read_entry, w, e);
    w->depth--;
    return result;
}

static bool is_ignored(const struct state_reader *reader, const struct stat *status)
{
    for (size_t i = 0; i < reader->ignored_count; i++) {
        if (reader->ignored[i].st_dev == status->st_dev &&
            reader->ignored[i].st_ino == status->st_ino)
            return true;
    }
    return false;
}

static int read_named(struct file_walk *w, int dir_fd, const char *name, bool is_log, struct err *e)
{
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(e, "reading");
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(dir_fd, name, target, sizeof target);
        if (length < 0)
            return err_sys(e, "reading");
        state_give(w->reader, &(struct state_place){.name = buf_text(&w->path)}, target,
                   (size_t)length);
        return 0;
    }
    bool is_wanted = S_ISREG(status.st_mode) && !is_ignored(w->reader, &status) && !is_log;
    if (!is_wanted && !S_ISDIR(status.st_mode))
        return 0;
    AUTO_FD int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? err_sys(e, "opening") : read_opened(w, fd, e);
}

static int read_entry(void *context, int dir_fd, const char *name, struct err *e)
{
    struct file_walk *w = context;
    size_t parent = w->path.length;
    if (!text_ends_with(buf_text(&w->path), "/"))
        buf_add_text(&w->path, "/");
    /* A mark in a name is reported at its directory, which is the same in every run. */
    const struct state_place place = {.name = buf_text(&w->path), .kind = STATE_NAME};
    /* A database's log comes and goes by itself. */
    bool is_log = belongs_to_database(dir_fd, name);
    if (!is_log)
        state_give(w->reader, &place, name, strlen(name));
    buf_add_text(&w->path, name);
    struct err failure = {0};
    if (read_named(w, dir_fd, name, is_log, &failure) < 0 && failure.code != -ENOENT)
        state_note_unopened(w->reader, buf_text(&w->path), failure.text);
    buf_truncate(&w->path, parent);
    return buf_check(&w->path, e);
}

int state_read_path(struct state_reader *reader, const char *path, struct err *e)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "opening %s", path);
    struct file_walk w = {.reader = reader};
    buf_add_text(&w.path, path);
    int status = !w.path.failed ? read_opened(&w, fd, e) : err_no_memory(e);
    buf_free(&w.path);
    return status < 0 ? err_wrap(e, "%s", path) : 0;
}
