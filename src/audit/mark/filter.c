#include "audit/mark/filter.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "audit/mark/formats.h"
#include "audit/mark/json_spans.h"
#include "base/text.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-/"

/* What a format makes of the text ahead, unless it returns the length of a report. */
enum { NEEDS_MORE = 0, NOT_MINE = -1 };

enum { BINARY_PROBE = 512, MOST_LINES_BEFORE_YAML = 32 };

/* The text that is still to be marked. */
struct unread {
    struct filter *filter;
    struct rewrite *rewrite;
    const char *text;
    size_t length;
    enum filter_input input;
};

void filter_free(struct filter *filter)
{
    json_decref(filter->named);
}

/* Returns the line's length with its end, or 0 if it is not all here yet. */
static size_t line_size(const struct unread *u, size_t from)
{
    const char *newline = memchr(u->text + from, '\n', u->length - from);
    if (newline)
        return (size_t)(newline + 1 - u->text) - from;
    return u->input == INPUT_ENDED ? u->length - from : 0;
}

static const char *copy_line(struct buf *out, const char *text, size_t size)
{
    while (size && (text[size - 1] == '\n' || text[size - 1] == '\r'))
        size--;
    buf_truncate(out, 0);
    buf_add(out, text, size);
    return buf_text(out);
}

static ptrdiff_t leave_unmarked(struct unread *u, size_t size, const char *why)
{
    struct filter *f = u->filter;
    if (size && f->unmarked++ == 0) {
        f->first_unmarked = f->lines + 1;
        f->why_unmarked = why;
    }
    return (ptrdiff_t)size;
}

static ptrdiff_t take_json(struct unread *u)
{
    if (*u->text != '{' && *u->text != '[')
        return NOT_MINE;
    ptrdiff_t size = mark_json(u->rewrite, "", u->text, u->length);
    if (size == -EAGAIN && u->input != INPUT_ENDED)
        return NEEDS_MORE;
    if (size < 0 && *u->text == '{')
        return leave_unmarked(u, line_size(u, 0), "not valid JSON");
    return size < 0 ? NOT_MINE : size;
}

/* Returns where JSON may start after a label such as "RESULT: ", and copies the label's word. */
static const char *find_labelled_json(const char *line, struct buf *label)
{
    const char *json = strstr(line, "{\""), *list = strstr(line, ": [");
    if (text_ends_with(line, "{") && !json)
        json = line + strlen(line) - 1;
    if (list && (!json || list < json))
        json = list + 2;
    const char *end = json;
    while (end && end > line && strchr(": \t", end[-1]))
        end--;
    const char *start = end;
    while (start && start > line && strchr(KEY_CHARACTERS, start[-1]))
        start--;
    if (start == end || memchr(line, '=', (size_t)(json - line)))
        return NULL;
    buf_add(label, start, (size_t)(end - start));
    return json;
}

static bool has_labelled_json(const char *line)
{
    AUTO_BUF struct buf label = {0};
    const char *json = find_labelled_json(line, &label);
    return json && json_spans(json, strlen(json), "", NULL, NULL) == (ptrdiff_t)strlen(json);
}

static ptrdiff_t take_labelled_json(struct unread *u, const char *line)
{
    AUTO_BUF struct buf label = {0};
    const char *json = find_labelled_json(line, &label);
    if (!json)
        return NOT_MINE;
    size_t before = (size_t)(json - line);
    ptrdiff_t size = mark_json(u->rewrite, buf_text(&label), u->text + before, u->length - before);
    if (size < 0)
        return size == -EAGAIN && u->input == INPUT_GOES_ON ? NEEDS_MORE : NOT_MINE;
    if (!text_after(line, buf_text(&label)))
        marker_note_untraced(u->filter->marker, "other text", "it shares a line with JSON");
    return (ptrdiff_t)before + size;
}

/*
 * A line of a log may start like an element and never end, so only a document with a declaration
 * is waited for. Where such a document breaks, nothing shows where it would have ended.
 */
static ptrdiff_t take_xml(struct unread *u)
{
    const char *text = u->text;
    if (*text != '<' || !text[1] || !(isalpha((unsigned char)text[1]) || strchr("?!/_", text[1])))
        return NOT_MINE;
    bool is_declared = text_after(text, "<?xml") || text_after(text, "<!DOCTYPE");
    ptrdiff_t size = mark_xml(u->rewrite, "", text, u->length, mark_text);
    if (size > 0)
        return size;
    if (size == -EAGAIN && (is_declared ? u->input != INPUT_ENDED : u->input == INPUT_GOES_ON))
        return NEEDS_MORE;
    const char *why = size == -EPERM   ? "XML that declares entities"
                      : size == -ELOOP ? "XML that is nested too deeply"
                                       : "not well-formed XML";
    if (is_declared)
        u->filter->why_opaque = why;
    return leave_unmarked(u, line_size(u, 0), why);
}

static bool starts_with_word(const char *line, const char *word)
{
    const char *rest = text_after(line, word);
    return rest && strchr(" \t", *rest);
}

static bool is_log_line(const char *line)
{
    static const char *const levels[] = {"TRACE:", "DEBUG:",   "INFO:",  "NOTICE:",  "WARN:",
                                         "ERROR:", "WARNING:", "FATAL:", "CRITICAL:"};
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        if (text_after(line, levels[i]))
            return true;
    }
    return line_has_ci_message(line) || has_labelled_json(line);
}

static bool is_document_start(const char *line)
{
    const char *rest = text_after(line, "---");
    rest = rest ? rest + strspn(rest, " \t") : NULL;
    return rest && starts_with_word(line, "---") && strchr("#!&", *rest);
}

/* Without "---", YAML has to be told from a log, whose lines often have a colon too. */
static bool may_start_yaml(const struct filter *f, const char *line)
{
    size_t key = strspn(line, KEY_CHARACTERS);
    bool has_key = key && starts_with_word(line + key, ":");
    bool is_bracketed = has_key && strchr("[{", line[key + 1 + strspn(line + key + 1, " ")]);
    if (is_document_start(line) || text_after(line, "%YAML "))
        return true;
    return !f->unmarked && (has_key || starts_with_word(line, "-")) &&
           (is_bracketed || !line_has_pair(line)) && !is_log_line(line);
}

static bool may_continue_yaml(const char *line, bool is_declared)
{
    if (strchr(" \t]}", *line))
        return true;
    if (is_document_start(line) || strchr("{<", *line) || line_has_ci_message(line) ||
        (!is_declared && is_log_line(line)))
        return false;
    const char *colon = strchr(line, ':');
    while (colon && !starts_with_word(colon, ":"))
        colon = strchr(colon + 1, ':');
    /* A line such as "worker: size=1" is from a log, and its pairs keep their own names. */
    const char *value = colon ? colon + 1 + strspn(colon + 1, " \t") : "";
    if (!is_declared && *value != '=' && value[strspn(value, KEY_CHARACTERS)] == '=' &&
        *line != '#' && *line != '-')
        return false;
    return *line == '#' || starts_with_word(line, "-") || text_equal(line, "...") ||
           (colon && !memchr(line, '=', (size_t)(colon - line)));
}

static ptrdiff_t take_yaml(struct unread *u)
{
    AUTO_BUF struct buf copy = {0};
    size_t end = 0;
    bool has_begun = false, is_declared = false, awaits_start = false;
    for (size_t lines = 0; end < u->length || u->input != INPUT_ENDED; lines++) {
        if (!has_begun && lines == MOST_LINES_BEFORE_YAML)
            return NOT_MINE;
        size_t size = line_size(u, end);
        if (!size && (u->input == INPUT_GOES_ON || end < u->length))
            return NEEDS_MORE;
        const char *line = copy_line(&copy, u->text + end, size);
        bool is_comment = (!*line || *line == '#') && !line_has_ci_message(line);
        if (!size || !(has_begun ? awaits_start || may_continue_yaml(line, is_declared)
                                 : is_comment || may_start_yaml(u->filter, line)))
            break;
        has_begun |= !is_comment;
        awaits_start = *line == '%';
        is_declared |= is_document_start(line);
        end += size;
        if (text_equal(line, "..."))
            break;
    }
    if (!has_begun)
        return NOT_MINE;
    if (mark_yaml(u->rewrite, u->text, end)) {
        u->filter->yaml_may_go_on = u->input == INPUT_PAUSED && end == u->length;
        return (ptrdiff_t)end;
    }
    return is_declared && memchr(u->text, ':', end) && !memchr(u->text, '=', end)
               ? leave_unmarked(u, end, "not valid YAML")
               : NOT_MINE;
}

static ptrdiff_t take_line(struct unread *u)
{
    size_t size = line_size(u, 0);
    AUTO_BUF struct buf copy = {0};
    const char *line = copy_line(&copy, u->text, size);
    u->rewrite->out->failed |= copy.failed;
    if (!size || strlen(line) < copy.length)
        return leave_unmarked(u, size, "not text");
    bool is_ci_message = line_has_ci_message(line);
    ptrdiff_t taken = is_ci_message || *line == '#' ? NOT_MINE : take_labelled_json(u, line);
    if (taken != NOT_MINE)
        return taken;
    if (*line == '#' && !is_ci_message) {
        marker_note_untraced(u->filter->marker, "other text", "lines that start with #");
        return (ptrdiff_t)size;
    }
    rewrite_up_to(u->rewrite, u->text);
    struct rewrite r = {u->filter->marker, line, u->rewrite->out, 0};
    if (!(is_ci_message ? mark_ci_message(&r, line, &u->filter->named) : mark_pairs(&r, line)))
        return leave_unmarked(u, size, "not in a known format");
    rewrite_up_to(&r, line + copy.length);
    u->rewrite->copied = u->text + copy.length;
    return (ptrdiff_t)size;
}

/* Returns the report's length, or 0 if it is not all here yet. */
static size_t take_report(struct unread *u)
{
    struct filter *f = u->filter;
    if (f->why_opaque) {
        size_t size = line_size(u, 0);
        return (size_t)leave_unmarked(u, size ? size : u->length, f->why_opaque);
    }
    if (f->yaml_may_go_on && (*u->text == ' ' || *u->text == '\t'))
        return (size_t)leave_unmarked(u, line_size(u, 0), "YAML that went on after a pause");
    f->yaml_may_go_on &= isspace((unsigned char)*u->text) != 0;
    if (text_after(u->text, "\xef\xbb\xbf"))
        return 3;
    if (isspace((unsigned char)*u->text) || *u->text == '\x1e')
        return 1;
    ptrdiff_t taken = take_json(u);
    if (taken == NOT_MINE)
        taken = take_xml(u);
    if (taken == NOT_MINE && !f->is_mid_line)
        taken = take_yaml(u);
    return (size_t)(taken == NOT_MINE ? take_line(u) : taken);
}

size_t filter_text(struct filter *filter, const char *text, size_t length, enum filter_input input,
                   struct buf *out)
{
    /* A compressed or binary file has an equals sign here and there, and must not be touched. */
    if (!filter->has_begun && memchr(text, '\0', MIN(length, BINARY_PROBE)))
        filter->why_opaque = "not UTF-8 text";
    struct rewrite rewrite = {filter->marker, text, out, 0};
    size_t done = 0;
    for (size_t used = 1; done < length && used;) {
        const char *report = text + done;
        used = take_report(&(struct unread){filter, &rewrite, report, length - done, input});
        if (used && !text_after(report, "\xef\xbb\xbf"))
            filter->is_mid_line = report[used - 1] != '\n';
        filter->has_begun |= used > 0;
        for (size_t end = done + used; done < end; done++)
            filter->lines += text[done] == '\n';
    }
    rewrite_up_to(&rewrite, text + done);
    return done;
}
