#include "build/context.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/fields.h"
#include "base/text.h"

enum { MAX_LINE = 64 << 10, MAX_LINKS_FOLLOWED = 40 };

static const struct field entry_fields[] = {
    {"path", FIELD_TEXT, 1, PATH_MAX - 1, .required = true},
    {"type", FIELD_TEXT, 1, 16, .required = true},
    {"mode", FIELD_INTEGER, 0, 07777, .required = false},
    {"size", FIELD_INTEGER, 0, INT64_MAX, .required = false},
    {"target", FIELD_TEXT, 1, PATH_MAX - 1, .required = false},
    {"mtime", FIELD_INTEGER, 0, UINT32_MAX, .required = false},
    {0},
};

static int refuse_path(const char *path, const char *why, struct err *e)
{
    char shown[256];
    return err_bad_request(e, "\"%s\" in the context %s",
                           text_escape(shown, sizeof shown, path, strlen(path)), why);
}

static bool is_plain_path(const char *path)
{
    for (size_t length;; path += length + 1) {
        length = strcspn(path, "/");
        if (length > NAME_MAX || (length <= 2 && strspn(path, ".") >= length))
            return false;
        if (!path[length])
            return true;
    }
}

static int add_entry(struct context *context, const char *path, const char *target, mode_t mode,
                     int64_t modified, struct err *e)
{
    if (context->count == context->capacity) {
        size_t capacity = context->capacity ? 2 * context->capacity : 64;
        struct context_entry *all = reallocarray(context->entries, capacity, sizeof *all);
        if (!all)
            return err_no_memory(e);
        context->entries = all;
        context->capacity = capacity;
    }
    struct context_entry *added = &context->entries[context->count++];
    *added = (struct context_entry){strdup(path), target ? strdup(target) : NULL, .mode = mode,
                                    .modified = modified};
    return added->path && (added->target || !target) ? 0 : err_no_memory(e);
}

static int read_entry(struct context *context, const json_t *line, struct err *e)
{
    if (!json_is_object(line))
        return err_bad_request(e, "an entry of the context must be a JSON object");
    if (fields_check(line, entry_fields, "entry", e) < 0)
        return err_code(e);
    const char *path = json_text(line, "path"), *kind = json_text(line, "type");
    const char *target = json_text(line, "target");
    mode_t type = text_equal(kind, "file")        ? S_IFREG
                  : text_equal(kind, "directory") ? S_IFDIR
                  : text_equal(kind, "symlink")   ? S_IFLNK
                                                  : 0;
    if (!is_plain_path(path))
        return refuse_path(path, "must be relative, with no empty part, \".\" or \"..\"", e);
    if (!type || (type == S_IFLNK) != (target != NULL) ||
        (type != S_IFREG && json_int(line, "size")))
        return refuse_path(path, "must be a file, a directory with no size, or a symlink's target",
                           e);
    context->name_bytes += strlen(path) + (target ? strlen(target) : 0);
    if (context->count == CONTEXT_MAX_ENTRIES || context->name_bytes > CONTEXT_MAX_NAME_BYTES)
        return err_bad_request(e,
                               "a context may have %d entries, and 32 MiB of names; leave some out "
                               "with .dockerignore",
                               CONTEXT_MAX_ENTRIES);
    mode_t mode = json_object_get(line, "mode") ? (mode_t)json_int(line, "mode")
                  : type == S_IFREG             ? 0644
                                                : 0755;
    context->content_left = (uint64_t)json_int(line, "size");
    return add_entry(context, path, target, type | mode, json_int(line, "mtime"), e);
}

/* Each of these two returns how many bytes it has used. */
static ssize_t take_line(struct context *context, const char *bytes, size_t length, struct err *e)
{
    AUTO_JSON json_t *line = NULL;
    struct err why;
    const char *newline = memchr(bytes, '\n', length);
    length = newline ? (size_t)(newline + 1 - bytes) : length;
    if (context->line.length + length > MAX_LINE)
        return err_bad_request(e, "an entry of the context is longer than %d bytes", MAX_LINE);
    buf_add(&context->line, bytes, length);
    if (!newline)
        return buf_check(&context->line, e) < 0 ? err_code(e) : (ssize_t)length;
    if (json_parse(buf_text(&context->line), context->line.length, &line, &why) < 0)
        return err_bad_request(e, "entry %zu of the context: %s", context->count + 1, why.text);
    buf_truncate(&context->line, 0);
    return read_entry(context, line, e) < 0 ? err_code(e) : (ssize_t)length;
}

static ssize_t take_content(struct context *context, const char *bytes, size_t length,
                            struct err *e)
{
    length = MIN(length, context->content_left);
    context->content_left -= length;
    return scratch_write(context->scratch, bytes, length, e) < 0 ? err_code(e) : (ssize_t)length;
}

int context_write(struct context *context, const void *bytes, size_t length, struct err *e)
{
    for (const char *at = bytes, *end = at + length; at < end;) {
        ssize_t used =
            (context->content_left ? take_content : take_line)(context, at, (size_t)(end - at), e);
        if (used < 0)
            return err_code(e);
        at += used;
        if (!context->content_left && !context->line.length &&
            scratch_end_file(context->scratch, &context->entries[context->count - 1].content, e) <
                0)
            return err_code(e);
    }
    return 0;
}

/* A slash sorts before every other character, so what lies beneath a directory follows it. */
static int compare_entries(const void *first, const void *second)
{
    const unsigned char *a = (const unsigned char *)((const struct context_entry *)first)->path;
    const unsigned char *b = (const unsigned char *)((const struct context_entry *)second)->path;
    for (; *a && *a == *b; a++)
        b++;
    return (*a == '/' ? 1 : *a ? *a + 1 : 0) - (*b == '/' ? 1 : *b ? *b + 1 : 0);
}

static struct context_entry *find(const struct context *context, char *path)
{
    return bsearch(&(struct context_entry){.path = path}, context->entries, context->count,
                   sizeof *context->entries, compare_entries);
}

static struct context_entry *find_parent(const struct context *context,
                                         const struct context_entry *entry)
{
    char path[PATH_MAX];
    const char *slash = strrchr(entry->path, '/');
    TEXT_FORMAT(path, "%.*s", slash ? (int)(slash - entry->path) : 0, entry->path);
    return find(context, path);
}

int context_finish(struct context *context, struct err *e)
{
    if (context->content_left || context->line.length)
        return err_bad_request(e, "the context ends in the middle of an entry");
    if (add_entry(context, "", NULL, S_IFDIR | 0755, 0, e) < 0)
        return err_code(e);
    qsort(context->entries, context->count, sizeof *context->entries, compare_entries);
    for (struct context_entry *at = context->entries + context->count; --at > context->entries;) {
        struct context_entry *parent = find_parent(context, at);
        if (text_equal(at->path, at[-1].path))
            return refuse_path(at->path, "is there twice", e);
        if (!parent || !S_ISDIR(parent->mode))
            return refuse_path(at->path, "has no directory above it", e);
        parent->descendants += 1 + at->descendants;
    }
    return 0;
}

void context_free(struct context *context)
{
    for (size_t i = 0; i < context->count; i++) {
        free(context->entries[i].path);
        free(context->entries[i].target);
    }
    free(context->entries);
    buf_free(&context->line);
}

static const struct context_entry *walk(const struct context *context,
                                        const struct context_entry *at, const char *path,
                                        int *links_left)
{
    char child[PATH_MAX];
    at = *path == '/' ? context->entries : at;
    for (int length; at && *(path += strspn(path, "/")); path += length) {
        length = (int)strcspn(path, "/");
        if (length <= 2 && (int)strspn(path, ".") >= length) {
            at = length == 2 ? find_parent(context, at) : at;
            continue;
        }
        const struct context_entry *directory = at;
        at = TEXT_FORMAT(child, "%s%s%.*s", at->path, *at->path ? "/" : "", length, path)
                 ? find(context, child)
                 : NULL;
        if (at && at->target)
            at = --*links_left < 0 ? NULL : walk(context, directory, at->target, links_left);
    }
    return at;
}

const struct context_entry *context_resolve(const struct context *context,
                                            const struct context_entry *directory, const char *path)
{
    return walk(context, directory, path, &(int){MAX_LINKS_FOLLOWED});
}

const char *context_entry_name(const struct context_entry *entry)
{
    const char *slash = strrchr(entry->path, '/');
    return slash ? slash + 1 : entry->path;
}
