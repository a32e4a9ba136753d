#include "guest/file_records.h"

#include <sys/param.h>

#include "base/path.h"
#include "base/text.h"

#define LAST_TIME_MS UINT64_C(253402300799999) /* clients read no year past 9999 */

enum { MAX_ACCOUNT_NAME = 255 };

void file_entry_clear(struct file_entry *entry)
{
    json_decref(TAKE(entry->owner));
    json_decref(TAKE(entry->group));
    json_decref(TAKE(entry->target));
    json_decref(TAKE(entry->attributes));
}

/* `size` is at most PATH_MAX. */
static void read_text(struct reader *r, char *out, size_t size)
{
    size_t length = rd_u32(r);
    r->failed |= length >= size;
    length = r->failed ? 0 : length;
    rd_copy(r, out, length);
    out[length] = '\0';
    r->failed |= strlen(out) != length;
}

static json_t *read_string(struct reader *r, size_t most)
{
    char text[PATH_MAX];
    read_text(r, text, most + 1);
    return json_string_lossy(text, strlen(text));
}

static int64_t read_time(struct reader *r)
{
    uint64_t time = rd_u64(r);
    return time <= LAST_TIME_MS ? (int64_t)time : 0;
}

static void read_details(struct reader *r, struct file_entry *out)
{
    out->has_details = true;
    out->mode = rd_u32(r);
    out->is_link = rd_u8(r);
    out->uid = rd_u32(r);
    out->gid = rd_u32(r);
    out->size = (int64_t)(rd_u64(r) & INT64_MAX);
    out->accessed_at = read_time(r);
    out->modified_at = read_time(r);
    out->changed_at = read_time(r);
    out->owner = read_string(r, MAX_ACCOUNT_NAME);
    out->group = read_string(r, MAX_ACCOUNT_NAME);
    out->target = read_string(r, PATH_MAX - 1);
    out->attributes = json_object();
    while (r->left > 0 && !r->failed) {
        AUTO_JSON json_t *key = read_string(r, NAME_MAX);
        json_t *value = read_string(r, PATH_MAX - 1);
        r->failed |= json_object_set_new(out->attributes, json_string_value(key), value) < 0;
    }
}

/* Appends names, which '/' separates, to a clean path. Returns false unless that stays clean. */
static bool add_names(char path[static PATH_MAX], char *names)
{
    size_t length = text_equal(path, "/") ? 0 : strlen(path);
    for (const char *name; (name = strsep(&names, "/")); length += 1 + strlen(name)) {
        if (!*name || text_equal(name, ".") || text_equal(name, "..") ||
            !text_format(path + length, PATH_MAX - length, "/%s", name))
            return false;
    }
    return true;
}

/* The home matters only to a path that begins with ~. */
static void read_home(struct file_decoder *decoder, struct reader *r)
{
    struct err too_long;
    char home[PATH_MAX], asked[PATH_MAX];
    read_text(r, home, sizeof home);
    TEXT_COPY(asked, decoder->path);
    if (*asked == '~')
        *asked = '.';
    r->failed |= path_join_clean(home, asked, decoder->path, &too_long) < 0;
    decoder->has_home = true;
}

static void read_entry_path(struct file_decoder *decoder, struct reader *r)
{
    char name[NAME_MAX + 1];
    uint32_t depth = rd_u32(r);
    read_text(r, name, sizeof name);
    r->failed |=
        depth == 0 || depth > MIN(decoder->depth + 1, decoder->most_depth) || strchr(name, '/');
    if (r->failed)
        return;
    for (; decoder->depth >= depth; decoder->depth--)
        *strrchr(decoder->path, '/') = '\0';
    r->failed = !add_names(decoder->path, name);
    decoder->depth += !r->failed;
}

static void read_change(struct reader *r, struct file_entry *out)
{
    char names[PATH_MAX];
    out->change = rd_u8(r);
    out->name_at = text_equal(out->path, "/") ? 1 : strlen(out->path) + 1;
    read_text(r, names, sizeof names);
    r->failed |= out->change < FILE_CREATED || out->change > FILE_MODE_CHANGED ||
                 !add_names(out->path, names);
}

static bool is_expected(const struct file_decoder *decoder, enum file_record kind)
{
    if (!decoder->has_home)
        return kind == RECORD_HOME;
    return kind == decoder->expected || (kind == RECORD_MARK && decoder->expected == RECORD_CHANGE);
}

static void read_record(struct file_decoder *decoder, struct reader *r, struct file_entry *out)
{
    out->kind = rd_u8(r);
    out->has_details = false;
    r->failed |= !is_expected(decoder, out->kind);
    if (r->failed)
        return;
    if (out->kind == RECORD_HOME)
        read_home(decoder, r);
    if (out->kind == RECORD_ENTRY)
        read_entry_path(decoder, r);
    if (r->failed)
        return;
    TEXT_COPY(out->path, decoder->path);
    out->name_at = (size_t)(strrchr(out->path, '/') - out->path) + !text_equal(out->path, "/");
    if (out->kind == RECORD_CHANGE)
        read_change(r, out);
    if (out->kind == RECORD_OWN || out->kind == RECORD_ENTRY ||
        (out->kind == RECORD_CHANGE && r->left > 0))
        read_details(r, out);
}

ssize_t file_record_decode(struct file_decoder *decoder, const void *bytes, size_t length,
                           struct file_entry *out, struct err *e)
{
    struct reader whole = rd_over(bytes, length);
    uint32_t size = rd_u32(&whole);
    const uint8_t *start = rd_bytes(&whole, size);
    if (whole.failed && size <= FILE_MAX_RECORD)
        return 0;
    struct reader r = {.at = start, .left = size, .failed = size > FILE_MAX_RECORD};
    file_entry_clear(out);
    read_record(decoder, &r, out);
    if (rd_finish(&r) < 0)
        return err_refuse(e, -EPIPE, REFUSED_GUEST_UNAVAILABLE,
                          "the sandbox's account of its files is malformed");
    return (ssize_t)(length - whole.left);
}
