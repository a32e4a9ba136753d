#include "audit/mark/marks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"

enum { MARKS_VERSION = 1, SHORTEST_TOKEN = 4, ATTEMPTS = 64 };

static int remember(json_t **map, const char *key, const char *value)
{
    if (!*map)
        *map = json_object();
    return json_object_set_new(*map, key, json_string(value));
}

static int parse_line(struct marks *marks, const char *text, size_t length, struct err *e)
{
    AUTO_JSON json_t *line = json_loadb(text, length, JSON_REJECT_DUPLICATES, NULL);
    const char *name = json_text(line, "name"), *token = json_text(line, "token");
    const char *why = json_text(line, "untraced");
    if (json_int(line, "version") > MARKS_VERSION)
        return err_set(e, -ENOTSUP, "a newer Firsthand wrote this");
    bool has_token = token && strlen(token) >= SHORTEST_TOKEN && strlen(token) < TOKEN_SIZE;
    if (json_int(line, "version") != MARKS_VERSION || !name || !(has_token || why))
        return err_set(e, -EINVAL, "this is not what `firsthand audit mark` writes");
    int status =
        has_token ? remember(&marks->names, token, name) : remember(&marks->untraced, name, why);
    return status < 0 ? err_no_memory(e) : 0;
}

int marks_parse(struct marks *marks, const void *bytes, size_t length, struct err *e)
{
    for (size_t done = 0; done < length;) {
        const char *line = (const char *)bytes + done, *end = memchr(line, '\n', length - done);
        size_t size = end ? (size_t)(end - line) : length - done;
        marks->lines++;
        if (size > 0 && parse_line(marks, line, size, e) < 0)
            return err_wrap(e, "line %zu", marks->lines);
        done += size + 1;
    }
    return 0;
}

void marks_free(struct marks *marks)
{
    json_decref(marks->names);
    json_decref(marks->untraced);
}

int marker_open(struct marker *marker, const char *path, struct err *e)
{
    marker->fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (marker->fd < 0)
        return err_sys(e, "opening %s", path);
    if (marker_lock(marker, e) < 0 || marker_save(marker, e) < 0)
        return err_wrap(e, "%s", path);
    return 0;
}

void marker_close(struct marker *marker)
{
    marks_free(&marker->marks);
    buf_free(&marker->unsaved);
    fd_drop(&marker->fd);
}

/* Reads what other processes added, so that no two fields get the same number. */
static int catch_up(struct marker *marker, struct err *e)
{
    struct stat status;
    if (fstat(marker->fd, &status) < 0)
        return err_sys(e, "reading the marks");
    uint64_t size = (uint64_t)status.st_size;
    if (size > MARKS_MAX_BYTES)
        return err_set(e, -EFBIG, "the marks file is full; --skip the fields that repeat");
    if (size < marker->offset) { /* the file was emptied for a new run */
        marks_free(&marker->marks);
        marker->marks = (struct marks){0};
        marker->offset = 0;
    }
    AUTO_BUF struct buf added = {0};
    if (!buf_extend(&added, size - marker->offset))
        return err_no_memory(e);
    if (io_read_at(marker->fd, added.bytes, added.length, marker->offset) < 0)
        return err_sys(e, "reading the marks");
    marker->offset = size;
    return marks_parse(&marker->marks, added.bytes, added.length, e);
}

int marker_lock(struct marker *marker, struct err *e)
{
    if (flock(marker->fd, LOCK_EX) < 0)
        return err_sys(e, "locking the marks");
    int status = catch_up(marker, e);
    if (status < 0)
        flock(marker->fd, LOCK_UN);
    return status;
}

int marker_save(struct marker *marker, struct err *e)
{
    int status = buf_check(&marker->unsaved, e);
    if (status == 0 && io_write(marker->fd, buf_text(&marker->unsaved), marker->unsaved.length) < 0)
        status = err_sys(e, "writing the marks");
    if (status == 0)
        marker->offset += marker->unsaved.length;
    buf_truncate(&marker->unsaved, 0);
    flock(marker->fd, LOCK_UN);
    return status;
}

/* Takes over the reference to `line`. */
static void add_line(struct marker *marker, json_t *line)
{
    json_append(&marker->unsaved, line);
    buf_add_text(&marker->unsaved, "\n");
    json_decref(line);
    marker->marks.lines++;
}

static json_t *name_json(const char *name)
{
    return *name ? json_string_lossy(name, strlen(name)) : json_string("value");
}

void marker_note_untraced(struct marker *marker, const char *name, const char *why)
{
    AUTO_JSON json_t *clean = name_json(name);
    if (json_object_get(marker->marks.untraced, json_string_value(clean)))
        return;
    marker->unsaved.failed |= remember(&marker->marks.untraced, json_string_value(clean), why) < 0;
    add_line(marker,
             json_pack("{si sO ss}", "version", MARKS_VERSION, "name", clean, "untraced", why));
}

static const char *make_new_mark(const struct marker *marker, const char *name, const char *value,
                                 enum value_kind kind, struct mark *out)
{
    if (patterns_cover(marker->skip, name))
        return "left out by --skip";
    if (marker->only && marker->only->count && !patterns_cover(marker->only, name))
        return "left out by --only";
    if (kind == VALUE_BOOLEAN)
        return "a boolean";
    if (kind == VALUE_NULL)
        return "null, or not a number";
    if (kind == VALUE_EMPTY_LIST || kind == VALUE_EMPTY_OBJECT)
        return "an empty list or object";
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const char *why = shape_mark(value, kind == VALUE_NUMBER, out);
        if (why || !json_object_get(marker->marks.names, out->token))
            return why;
    }
    return "a number whose neighbours are all marks already";
}

bool marker_mark(struct marker *marker, const char *name, const char *value, enum value_kind kind,
                 struct buf *out)
{
    enum { LONGEST_RECORDED = 1024 };
    if (kind == VALUE_ROUTE_WORD) {
        marker_note_route_word(marker, name, value);
        return false;
    }
    struct mark mark = {0};
    const char *why = make_new_mark(marker, name, value, kind, &mark);
    if (why) {
        marker_note_untraced(marker, name, why);
    } else {
        AUTO_JSON json_t *clean = name_json(name);
        const char *shown = mark.text.length > LONGEST_RECORDED ? mark.token : buf_text(&mark.text);
        add_line(marker, json_pack("{si sO so ss}", "version", MARKS_VERSION, "name", clean, "mark",
                                   json_string_lossy(shown, strlen(shown)), "token", mark.token));
        out->failed |= mark.text.failed ||
                       remember(&marker->marks.names, mark.token, json_string_value(clean)) < 0;
        buf_add(out, buf_text(&mark.text), mark.text.length);
        marker->marked++;
    }
    buf_free(&mark.text);
    return !why;
}

void marker_note_route_word(struct marker *marker, const char *name, const char *word)
{
    marker_note_untraced(marker, name, "a word of the path, taken for part of the route");
}

bool marker_is_probing(const struct marker *marker)
{
    return false;
}

void marker_note_status(struct marker *marker, long status)
{
}
