#include "client/build_context.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "command/output.h"

struct context_walk {
    struct build_body *body;
    const struct ignore_rules *ignored;
    const char *directory; /* with a slash at its end, or empty */
};

int build_body_begin(struct build_body *body, json_t *options, struct err *e)
{
    return (body->lines = json_pack("[O]", options)) ? 0 : err_no_memory(e);
}

static int add_entry(struct build_body *body, const char *path, const struct stat *about,
                     const char *target, struct err *e)
{
    bool is_file = S_ISREG(about->st_mode);
    json_t *entry =
        json_pack("{ss ss si sI sI ss*}", "path", path, "type",
                  is_file  ? "file"
                  : target ? "symlink"
                           : "directory",
                  "mode", (int)(about->st_mode & ALLPERMS), "size",
                  (json_int_t)(is_file ? about->st_size : 0), "mtime",
                  (json_int_t)MIN(MAX(about->st_mtime, 0), UINT32_MAX), "target", target);
    body->total += is_file ? (uint64_t)about->st_size : 0;
    if (json_array_append_new(body->lines, entry) < 0)
        return err_set(e, -EILSEQ,
                       "the name %s is not UTF-8; rename it, or list it in .dockerignore", path);
    return 0;
}

static int visit(void *state, int dir_fd, const char *name, struct err *e);

/* A directory that is left out stays in the list only if something beneath it was brought back. */
static int visit_directory(const struct context_walk *walk, int dir_fd, const char *name,
                           const char *path, const struct stat *about, bool is_excluded,
                           struct err *e)
{
    json_t *lines = walk->body->lines;
    size_t before = json_array_size(lines);
    AUTO_BUF struct buf directory = {0};
    buf_format(&directory, "%s/", path);
    AUTO_FD int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "reading %s", path);
    if (buf_check(&directory, e) < 0 || add_entry(walk->body, path, about, NULL, e) < 0 ||
        dir_each(fd, visit, &(struct context_walk){walk->body, walk->ignored, directory.bytes}, e) <
            0)
        return err_code(e);
    if (is_excluded && json_array_size(lines) == before + 1)
        json_array_remove(lines, before);
    return 0;
}

static int add_link(struct build_body *body, int dir_fd, const char *name, const char *path,
                    const struct stat *about, struct err *e)
{
    static char target[PATH_MAX];
    ssize_t length = readlinkat(dir_fd, name, target, sizeof target - 1);
    if (length < 0)
        return err_sys(e, "reading %s", path);
    target[length] = '\0';
    return add_entry(body, path, about, target, e);
}

static int visit(void *state, int dir_fd, const char *name, struct err *e)
{
    const struct context_walk *walk = state;
    AUTO_BUF struct buf joined = {0};
    struct stat about;
    buf_format(&joined, "%s%s", walk->directory, name);
    const char *path = buf_text(&joined);
    bool is_excluded = ignore_rules_exclude(walk->ignored, path);
    if (is_excluded && !ignore_rules_reach_into(walk->ignored, path))
        return 0;
    if (fstatat(dir_fd, name, &about, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(e, "reading %s", path);
    if (S_ISDIR(about.st_mode))
        return visit_directory(walk, dir_fd, name, path, &about, is_excluded, e);
    if (is_excluded)
        return 0;
    if (S_ISLNK(about.st_mode))
        return add_link(walk->body, dir_fd, name, path, &about, e);
    if (S_ISREG(about.st_mode))
        return add_entry(walk->body, path, &about, NULL, e);
    print_notice("%s is left out, since it is no file, directory or link", path);
    return 0;
}

int build_body_add_directory(struct build_body *body, const char *path,
                             const struct ignore_rules *ignored, struct err *e)
{
    if ((body->root_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return err_sys(e, "the context %s", path);
    return dir_each(body->root_fd, visit, &(struct context_walk){body, ignored, ""}, e);
}

int build_body_add_file(struct build_body *body, const char *name, int fd, struct err *e)
{
    struct stat about;
    body->file_fd = fd;
    if (fstat(fd, &about) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return err_sys(e, "reading %s", name);
    return add_entry(body, name, &about, NULL, e);
}

static const char *current_path(const struct build_body *body)
{
    return json_text(json_array_get(body->lines, body->next_line - 1), "path");
}

static int begin_line(struct build_body *body, struct err *e)
{
    const json_t *line = json_array_get(body->lines, body->next_line++);
    json_append(&body->pending, line);
    buf_add_u8(&body->pending, '\n');
    body->file_left = (uint64_t)json_int(line, "size");
    if (body->file_left && body->root_fd >= 0) {
        fd_drop(&body->file_fd);
        body->file_fd =
            openat(body->root_fd, current_path(body), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (body->file_fd < 0)
            return err_sys(e, "reading %s", current_path(body));
    }
    return buf_check(&body->pending, e);
}

static ssize_t read_some(struct build_body *body, char *out, size_t size, struct err *e)
{
    if (!body->pending.length && !body->file_left &&
        body->next_line < json_array_size(body->lines) && begin_line(body, e) < 0)
        return err_code(e);
    if (body->pending.length || !body->file_left) {
        size = MIN(size, body->pending.length);
        memcpy(out, buf_text(&body->pending), size);
        buf_consume(&body->pending, size);
        return (ssize_t)size;
    }
    ssize_t count = read(body->file_fd, out, MIN(size, body->file_left));
    if (count <= 0)
        return count < 0 ? err_sys(e, "reading %s", current_path(body))
                         : err_set(e, -ESTALE, "%s shrank while it was sent", current_path(body));
    body->file_left -= (uint64_t)count;
    return count;
}

ssize_t build_body_read(struct build_body *body, void *out, size_t size, struct err *e)
{
    size_t done = 0;
    for (ssize_t count = 1; count > 0 && done < size; done += (size_t)count) {
        if ((count = read_some(body, (char *)out + done, size - done, e)) < 0)
            return count;
    }
    return (ssize_t)done;
}

void build_body_free(struct build_body *body)
{
    json_decref(body->lines);
    fd_drop(&body->root_fd);
    fd_drop(&body->file_fd);
    buf_free(&body->pending);
}
