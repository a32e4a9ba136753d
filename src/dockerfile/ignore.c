#include "dockerfile/ignore.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

#define SPACES " \t"

/* Appends the pattern with a slash after each part, and with its "." and ".." worked out. */
static void add_pattern(struct buf *out, char *pattern)
{
    size_t start = out->length;
    for (char *part; (part = strsep(&pattern, "/"));) {
        if (text_equal(part, "..") && out->length > start) {
            const char *slash = memrchr(out->bytes + start, '/', out->length - start - 1);
            buf_truncate(out, slash ? (size_t)(slash + 1 - out->bytes) : start);
        } else if (text_after(part, "**") && part[2]) {
            buf_format(out, "**/%s/", part + 1);
        } else if (*part && !text_equal(part, ".")) {
            buf_format(out, "%s/", part);
        }
    }
    /* Docker compares "." with whole paths, so it matches nothing. */
    buf_add_text(out, out->length == start ? "./" : "");
    buf_add_u8(out, 0);
}

int ignore_rules_parse(const char *text, struct ignore_rules *out, struct err *e)
{
    const char *after_mark = text_after(text, "\xef\xbb\xbf");
    AUTO_FREE char *copy = strdup(after_mark ? after_mark : text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
        if (*line == '#' || !*(line += strspn(line, SPACES)))
            continue;
        for (char *end = line + strlen(line); strchr(SPACES, end[-1]);)
            *--end = '\0';
        bool is_exception = *line == '!';
        buf_add_u8(&out->rules, is_exception ? '!' : '-');
        add_pattern(&out->rules, line + is_exception + strspn(line + is_exception, SPACES));
    }
    return copy ? buf_check(&out->rules, e) : err_no_memory(e);
}

void ignore_rules_free(struct ignore_rules *rules)
{
    buf_free(&rules->rules);
}

static const char *after_part(const char *path)
{
    path += strcspn(path, "/");
    return path + (*path == '/');
}

static bool first_parts_match(const char *pattern, const char *path)
{
    char wanted[PATH_MAX], name[NAME_MAX + 1];
    return TEXT_FORMAT(wanted, "%.*s", (int)strcspn(pattern, "/"), pattern) &&
           TEXT_FORMAT(name, "%.*s", (int)strcspn(path, "/"), path) &&
           fnmatch(wanted, name, 0) == 0;
}

/*
 * Whether the pattern matches the path's first parts. After a mismatch the last "**" takes one
 * more.
 */
static bool matches_start(const char *pattern, const char *path)
{
    const char *after_stars = NULL, *tried = NULL;
    while (*pattern && *path) {
        if (text_after(pattern, "**/")) {
            pattern = after_stars = after_part(pattern);
            tried = path;
        } else if (first_parts_match(pattern, path)) {
            pattern = after_part(pattern);
            path = after_part(path);
        } else if (after_stars) {
            pattern = after_stars;
            path = tried = after_part(tried);
        } else {
            return false;
        }
    }
    return !*pattern;
}

bool ignore_rules_exclude(const struct ignore_rules *rules, const char *path)
{
    bool is_excluded = false;
    for (const char *rule = buf_text(&rules->rules); *rule; rule += strlen(rule) + 1) {
        if ((*rule == '!') == is_excluded && matches_start(rule + 1, path))
            is_excluded = !is_excluded;
    }
    return is_excluded;
}

static bool may_match_beneath(const char *pattern, const char *directory)
{
    for (; *pattern && *directory && !text_after(pattern, "**/"); pattern = after_part(pattern)) {
        if (!first_parts_match(pattern, directory))
            return false;
        directory = after_part(directory);
    }
    return *pattern;
}

bool ignore_rules_reach_into(const struct ignore_rules *rules, const char *directory)
{
    for (const char *rule = buf_text(&rules->rules); *rule; rule += strlen(rule) + 1) {
        if (*rule == '!' && may_match_beneath(rule + 1, directory))
            return true;
    }
    return false;
}
