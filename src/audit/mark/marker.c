#include "audit/mark/marker.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

enum { ATTEMPTS = 64, LONGEST_MARK_SHOWN = 1024, LONGEST_VALUE_SHOWN = 64 * 1024 };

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

static bool read_tail(const struct marker *marker, char out[static sizeof marker->tail])
{
    size_t length = MIN(marker->offset, sizeof marker->tail);
    memset(out, 0, sizeof marker->tail);
    return io_read_at(marker->fd, out, length, marker->offset - length) == 0;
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
    char tail[sizeof marker->tail];
    if (size < marker->offset || !read_tail(marker, tail) ||
        memcmp(tail, marker->tail, sizeof tail) != 0) { /* a new run has begun */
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
    read_tail(marker, marker->tail);
    buf_truncate(&marker->unsaved, 0);
    flock(marker->fd, LOCK_UN);
    return status;
}

/* Takes over the reference to `members`, and writes nothing that the file says already. */
static void add_line(struct marker *marker, json_t *members)
{
    json_t *run = json_object_get(marker->marks.plan, "run");
    AUTO_JSON json_t *line =
        json_pack("{si}", "version", run ? MARKS_PROBE_VERSION : MARKS_VERSION);
    struct err ignored;
    int is_new =
        json_object_update_new(line, members) < 0 || (run && json_object_set(line, "run", run) < 0)
            ? -ENOMEM
            : marks_add(&marker->marks, line, &ignored);
    marker->unsaved.failed |= is_new < 0;
    if (is_new <= 0)
        return;
    json_append(&marker->unsaved, line);
    buf_add_text(&marker->unsaved, "\n");
    marker->marks.lines++;
}

static json_t *name_json(const struct marker *marker, const char *name)
{
    AUTO_BUF struct buf whole = {0};
    const char *within = marker->within ? marker->within : "";
    buf_format(&whole, "%s%s%s", within, *within && *name ? "." : "", name);
    return whole.length ? json_string_lossy(whole.bytes, whole.length) : json_string("value");
}

void marker_note_untraced(struct marker *marker, const char *name, const char *why)
{
    add_line(marker, json_pack("{so so}", "name", name_json(marker, name), "untraced",
                               json_string_lossy(why, strlen(why))));
}

void marker_note_route_word(struct marker *marker, const char *name)
{
    add_line(marker, json_pack("{so ss sb}", "name", name_json(marker, name), "untraced",
                               "taken for part of the format or the route", "route", true));
}

void marker_note_refusal(struct marker *marker, const char *request, long status, bool was_altered)
{
    char why[128];
    TEXT_FORMAT(why, "the host answered %ld, so it may have kept nothing of it", status);
    if (was_altered && marker_is_probing(marker))
        add_line(marker, json_pack("{si}", "status", (int)status));
    else
        add_line(marker, json_pack("{so ss sb}", "name", name_json(marker, request), "untraced",
                                   why, "refused", true));
}

static const char *why_left_out(const struct marker *marker, const char *name)
{
    if (patterns_cover(marker->skip, name))
        return "left out by --skip";
    bool is_chosen = !marker->only || !marker->only->count || patterns_cover(marker->only, name);
    return is_chosen ? NULL : "left out by --only";
}

static const char *make_new_mark(const struct marker *marker, const char *value,
                                 enum value_kind kind, struct mark *out)
{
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

/* Returns NULL, or why the value has no mark. */
static const char *hand_out_mark(struct marker *marker, json_t *name, const char *value,
                                 enum value_kind kind, struct buf *out)
{
    struct mark mark = {0};
    const char *why = make_new_mark(marker, value, kind, &mark);
    if (!why) {
        const char *text = buf_text(&mark.text);
        const char *shown = mark.text.length > LONGEST_MARK_SHOWN ? mark.token : text;
        add_line(marker, json_pack("{sO so ss}", "name", name, "mark",
                                   json_string_lossy(shown, strlen(shown)), "token", mark.token));
        buf_add(out, text, mark.text.length);
        out->failed |= mark.text.failed;
    }
    buf_free(&mark.text);
    return why;
}

static bool follow_plan(struct marker *marker, json_t *name, const char *value,
                        enum value_kind kind, struct buf *out)
{
    add_line(marker, json_pack("{sO si so}", "name", name, "kind", (int)kind, "value",
                               json_string_lossy(value, strnlen(value, LONGEST_VALUE_SHOWN))));
    const json_t *altered = json_object_get(marker->marks.plan, "alter");
    const char *replacement =
        json_string_value(json_array_get(json_object_get(altered, json_string_value(name)), kind));
    if (replacement)
        buf_add_text(out, replacement);
    return replacement;
}

bool marker_mark(struct marker *marker, const char *name, const char *value, enum value_kind kind,
                 struct buf *out)
{
    AUTO_JSON json_t *whole = name_json(marker, name);
    const char *why = whole ? why_left_out(marker, json_string_value(whole)) : "out of memory";
    bool is_replaced = false;
    if (kind == VALUE_ROUTE_WORD && (why || !marker_is_probing(marker))) {
        marker_note_route_word(marker, name);
        return false;
    }
    if (!why && marker_is_probing(marker))
        is_replaced = follow_plan(marker, whole, value, kind, out);
    else if (!why)
        is_replaced = !(why = hand_out_mark(marker, whole, value, kind, out));
    if (why)
        marker_note_untraced(marker, name, why);
    marker->replaced += is_replaced;
    return is_replaced;
}
