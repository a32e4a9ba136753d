/* Scans files and directories: names, contents and the targets of links. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "audit/scan.h"
#include "base/file.h"
#include "base/text.h"

enum { CHUNK = 256 * 1024, MAX_DEPTH = 256, SQLITE_HEADER = 20 };

struct file_scan {
    struct scan *scan;
    struct buf path;
    uint8_t *chunk;
    int depth;
};

static int scan_contents(struct file_scan *w, int fd, struct err *e)
{
    const struct scan_place place = {.name = buf_text(&w->path)};
    for (size_t held = 0, from = 0;;) {
        /* Holes are skipped, so an empty 32 GiB disk takes no time. No mark spans a hole. */
        off_t here = lseek(fd, 0, SEEK_CUR), data = lseek(fd, here, SEEK_DATA);
        ssize_t got = data < 0 && errno == ENXIO ? 0 : read(fd, w->chunk + held, CHUNK - held);
        if (got < 0)
            return err_sys(e, "reading");
        held += (size_t)got;
        if (got == 0) {
            scan_part(w->scan, &place, w->chunk, held, from, held);
            return 0;
        }
        if (held < CHUNK)
            continue;
        scan_part(w->scan, &place, w->chunk, held, from, held - MATCHER_CONTEXT);
        from = MATCHER_CONTEXT;
        held = 2 * from;
        memmove(w->chunk, w->chunk + CHUNK - held, held);
    }
}

static bool is_sqlite(int fd, uint8_t header[static SQLITE_HEADER])
{
    static const char magic[] = "SQLite format 3";
    return pread(fd, header, SQLITE_HEADER, 0) == SQLITE_HEADER &&
           memcmp(header, magic, sizeof magic) == 0;
}

/* SQLite reads a database's log and journal files itself, so they are not scanned as files. */
static bool belongs_to_database(int dir_fd, const char *name)
{
    const char *dash = strrchr(name, '-');
    if (!text_equal(dash, "-wal") && !text_equal(dash, "-shm") && !text_equal(dash, "-journal"))
        return false;
    char database[NAME_MAX + 1];
    uint8_t header[SQLITE_HEADER];
    TEXT_FORMAT(database, "%.*s", (int)(dash - name), name);
    AUTO_FD int fd = openat(dir_fd, database, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && is_sqlite(fd, header);
}

static dir_visitor scan_entry;

static int scan_opened(struct file_scan *w, int fd, struct err *e)
{
    struct stat status;
    uint8_t header[SQLITE_HEADER];
    if (fstat(fd, &status) < 0)
        return err_sys(e, "reading");
    if (!S_ISDIR(status.st_mode))
        return is_sqlite(fd, header) ? scan_sqlite(w->scan, buf_text(&w->path), header, e)
                                     : scan_contents(w, fd, e);
    if (w->depth == MAX_DEPTH)
        return err_set(e, -ELOOP, "more than %d directories deep", MAX_DEPTH);
    w->depth++;
    int result = dir_each(fd, scan_entry, w, e);
    w->depth--;
    return result;
}

static bool is_ignored(const struct scan *scan, const struct stat *status)
{
    for (size_t i = 0; i < scan->ignored_count; i++) {
        if (scan->ignored[i].st_dev == status->st_dev && scan->ignored[i].st_ino == status->st_ino)
            return true;
    }
    return false;
}

static int scan_named(struct file_scan *w, int dir_fd, const char *name, struct err *e)
{
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(e, "reading");
    if (S_ISLNK(status.st_mode)) {
        ssize_t length = readlinkat(dir_fd, name, (char *)w->chunk, CHUNK);
        if (length < 0)
            return err_sys(e, "reading");
        scan_bytes(w->scan, &(struct scan_place){.name = buf_text(&w->path)}, w->chunk,
                   (size_t)length);
        return 0;
    }
    bool is_wanted = S_ISREG(status.st_mode) && !is_ignored(w->scan, &status) &&
                     !belongs_to_database(dir_fd, name);
    if (!is_wanted && !S_ISDIR(status.st_mode))
        return 0;
    AUTO_FD int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? err_sys(e, "opening") : scan_opened(w, fd, e);
}

static int scan_entry(void *context, int dir_fd, const char *name, struct err *e)
{
    struct file_scan *w = context;
    size_t parent = w->path.length;
    if (!text_ends_with(buf_text(&w->path), "/"))
        buf_add_text(&w->path, "/");
    /* A mark in a name is reported at its directory, which is the same in every run. */
    const struct scan_place place = {.name = buf_text(&w->path), .is_file_name = true};
    scan_bytes(w->scan, &place, name, strlen(name));
    buf_add_text(&w->path, name);
    struct err failure = {0};
    if (scan_named(w, dir_fd, name, &failure) < 0 && failure.code != -ENOENT)
        scan_note_unread(w->scan, buf_text(&w->path), failure.text);
    buf_truncate(&w->path, parent);
    return buf_check(&w->path, e);
}

static int scan_path(struct scan *scan, const char *path, struct err *e)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "opening %s", path);
    AUTO_FREE uint8_t *chunk = malloc(CHUNK);
    struct file_scan w = {.scan = scan, .chunk = chunk};
    buf_add_text(&w.path, path);
    int status = chunk && !w.path.failed ? scan_opened(&w, fd, e) : err_no_memory(e);
    buf_free(&w.path);
    return status < 0 ? err_wrap(e, "%s", path) : 0;
}

int scan_state(struct scan *scan, const char *place, struct err *e)
{
    if (text_after(place, "postgres://") || text_after(place, "postgresql://"))
        return scan_postgres(scan, place, e);
    if (strstr(place, "://"))
        return err_set(e, -EINVAL, "cannot scan a %.*s URL; export that state to files first",
                       (int)strcspn(place, ":"), place);
    return scan_path(scan, place, e);
}
