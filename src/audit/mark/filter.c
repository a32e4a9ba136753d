#include "audit/mark/filter.h"

#include <ctype.h>
#include <curl/curl.h>
#include <string.h>

#include "audit/mark/json_spans.h"

enum { MAX_JSON_IN_STRINGS = 4 };

struct rewrite {
    struct marker *marker;
    const char *copied; /* the input up to here is in `out` */
    struct buf *out;
    int depth;
};

static void copy_up_to(struct rewrite *r, const char *end)
{
    buf_add(r->out, r->copied, (size_t)(end - r->copied));
    r->copied = end;
}

static void replace(struct rewrite *r, const char *value, size_t length, const struct buf *mark)
{
    copy_up_to(r, value);
    buf_add(r->out, buf_text(mark), mark->length);
    r->out->failed |= mark->failed;
    r->copied += length;
}

static span_visitor mark_json_value;

/* A text that is itself a JSON object or list stays one: its members are marked instead. */
static bool mark_text(struct marker *marker, const char *name, const char *value, int depth,
                      struct buf *out)
{
    size_t length = strlen(value);
    if (depth == MAX_JSON_IN_STRINGS || (*value != '{' && *value != '[') ||
        json_spans(value, length, "", NULL, NULL) != (ptrdiff_t)length)
        return marker_mark(marker, name, value, VALUE_TEXT, out);
    struct rewrite inner = {marker, value, out, depth + 1};
    json_spans(value, length, name, mark_json_value, &inner);
    copy_up_to(&inner, value + length);
    return true;
}

static void mark_json_string(struct rewrite *r, const char *name, const char *value, size_t length)
{
    AUTO_JSON json_t *decoded = json_loadb(value, length, JSON_DECODE_ANY, NULL);
    AUTO_BUF struct buf mark = {0}, quoted = {0};
    if (!decoded) {
        marker_note_untraced(r->marker, name, "text that holds a NUL or is not Unicode");
    } else if (mark_text(r->marker, name, json_string_value(decoded), r->depth, &mark)) {
        AUTO_JSON json_t *encoded = json_string_lossy(buf_text(&mark), mark.length);
        json_append(&quoted, encoded);
        quoted.failed |= mark.failed;
        replace(r, value, length, &quoted);
    }
}

static void mark_json_value(void *context, const char *name, const char *value, size_t length)
{
    struct rewrite *r = context;
    AUTO_BUF struct buf number = {0}, mark = {0};
    if (*value == '"') {
        mark_json_string(r, name, value, length);
        return;
    }
    enum value_kind kind = isdigit((unsigned char)value[length - 1]) ? VALUE_NUMBER
                           : *value == 't' || *value == 'f'          ? VALUE_BOOLEAN
                                                                     : VALUE_NULL;
    buf_add(&number, value, length);
    if (marker_mark(r->marker, name, buf_text(&number), kind, &mark))
        replace(r, value, length, &mark);
}

/* Returns the length of the key at `at`, or 0 unless there is one with "=" after it. */
static size_t key_length(const char *at)
{
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || (unsigned char)at[length] >= 0x80 ||
           at[length] == '_' || (length && at[length] && strchr(".-/[]", at[length])))
        length++;
    return at[length + strspn(at + length, " \t")] == '=' ? length : 0;
}

static const char *next_word(const char *at)
{
    at += strcspn(at, " \t");
    return at + strspn(at, " \t");
}

/* Without quotation marks, a value runs up to the next key. */
static const char *value_end(const char *value, char quote)
{
    const char *end = value;
    if (quote) {
        while (*end && *end != quote)
            end += *end == '\\' && end[1] ? 2 : 1;
        return end;
    }
    do
        end = next_word(end);
    while (*end && !key_length(end));
    while (end > value && isspace((unsigned char)end[-1]))
        end--;
    return end;
}

/* Returns where the pair ends. */
static const char *mark_pair(struct rewrite *r, const char *key, size_t length)
{
    const char *value = strchr(key + length, '=') + 1;
    if (!key_length(value + strspn(value, " \t")) || key[length] != '=')
        value += strspn(value, " \t");
    char quote = (char)(*value == '"' || *value == '\'' ? *value++ : '\0');
    const char *end = value_end(value, quote);
    AUTO_BUF struct buf name = {0}, text = {0}, mark = {0};
    buf_add(&name, key, length);
    buf_add(&text, value, (size_t)(end - value));
    if (mark_text(r->marker, buf_text(&name), buf_text(&text), 0, &mark))
        replace(r, value, (size_t)(end - value), &mark);
    return end;
}

/* Returns whether the line held any pair. */
static bool filter_pairs(struct marker *marker, const char *bytes, size_t length, struct buf *out)
{
    size_t content = length;
    while (content && (bytes[content - 1] == '\n' || bytes[content - 1] == '\r'))
        content--;
    AUTO_BUF struct buf line = {0};
    buf_add(&line, bytes, content);
    struct rewrite r = {marker, buf_text(&line), out, 0};
    const char *at = r.copied + strspn(r.copied, " \t");
    bool is_comment = !*at || *at == '#', found = false;
    for (; *at && !is_comment; at = next_word(at)) {
        size_t key = key_length(at);
        found |= key > 0;
        at = key ? mark_pair(&r, at, key) : at;
    }
    copy_up_to(&r, buf_text(&line) + line.length);
    buf_add(out, bytes + content, length - content);
    out->failed |= line.failed;
    return found || is_comment;
}

/* Returns the message's length, or 0 if it is not all here yet. */
static size_t filter_message(struct filter *f, const char *text, size_t length, bool is_last,
                             struct buf *out)
{
    bool has_bom = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0;
    if (has_bom || isspace((unsigned char)*text) || *text == '\x1e') {
        buf_add(out, text, has_bom ? 3 : 1);
        return has_bom ? 3 : 1;
    }
    ptrdiff_t json = *text == '{' || *text == '[' ? json_spans(text, length, "", NULL, NULL) : 0;
    if (json > 0) {
        struct rewrite r = {f->marker, text, out, 0};
        json_spans(text, length, "", mark_json_value, &r);
        copy_up_to(&r, text + json);
        return (size_t)json;
    }
    const char *newline = memchr(text, '\n', length);
    if (!is_last && (json == -EAGAIN || !newline))
        return 0;
    size_t line = newline ? (size_t)(newline + 1 - text) : length;
    if (*text == '{')
        buf_add(out, text, line);
    if ((*text == '{' || !filter_pairs(f->marker, text, line, out)) && f->unmarked++ == 0)
        f->first_unmarked = f->lines + 1;
    return line;
}

size_t filter_text(struct filter *filter, const char *text, size_t length, bool is_last,
                   struct buf *out)
{
    size_t done = 0;
    for (size_t used = 1; done < length && used;) {
        used = filter_message(filter, text + done, length - done, is_last, out);
        for (size_t end = done + used; done < end; done++)
            filter->lines += text[done] == '\n';
    }
    return done;
}

/* Returns NULL if the decoded text holds a NUL. */
static char *form_decode(const char *text, size_t length)
{
    AUTO_FREE char *spaced = strndup(text, length);
    for (char *plus = spaced; plus && (plus = strchr(plus, '+'));)
        *plus = ' ';
    int size = 0;
    char *decoded = spaced ? curl_easy_unescape(NULL, spaced, 0, &size) : NULL;
    char *copy = decoded && strlen(decoded) == (size_t)size ? strdup(decoded) : NULL;
    curl_free(decoded);
    return copy;
}

static void mark_form_pair(struct rewrite *r, const char *pair, size_t length, const char *why_not)
{
    const char *equals = memchr(pair, '=', length);
    if (!equals)
        return;
    size_t value_length = (size_t)(pair + length - equals - 1);
    AUTO_FREE char *name = form_decode(pair, (size_t)(equals - pair));
    AUTO_FREE char *value = form_decode(equals + 1, value_length);
    AUTO_BUF struct buf mark = {0};
    if (name && (why_not || !value)) {
        marker_note_untraced(r->marker, name, why_not ? why_not : "text that holds a NUL");
    } else if (name && mark_text(r->marker, name, value, 0, &mark)) {
        char *encoded = curl_easy_escape(NULL, buf_text(&mark), 0);
        buf_truncate(&mark, 0);
        buf_add_text(&mark, encoded ? encoded : "");
        mark.failed |= !encoded;
        curl_free(encoded);
        replace(r, equals + 1, value_length, &mark);
    }
}

void filter_form(struct marker *marker, const char *text, const char *why_not, struct buf *out)
{
    struct rewrite r = {marker, text, out, 0};
    for (; *text; text += *text == '&') {
        size_t length = strcspn(text, "&");
        mark_form_pair(&r, text, length, why_not);
        text += length;
    }
    copy_up_to(&r, text);
}
