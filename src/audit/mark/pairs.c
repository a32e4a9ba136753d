/* Marks key=value pairs: those of a line of text, and those of a form or a query. */
#include <ctype.h>
#include <curl/curl.h>
#include <string.h>

#include "audit/mark/formats.h"
#include "base/text.h"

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
    if (mark_text(r, buf_text(&name), buf_text(&text), &mark))
        rewrite_replace(r, value, end, &mark);
    return end;
}

/* A pair inside quotation marks belongs to some other format, which a mark could break. */
static const char *skip_quoted(const char *at)
{
    const char *quote = at + strspn(at, "[{(");
    const char *end = *quote == '"' || *quote == '\'' ? value_end(quote + 1, *quote) : "";
    return *end ? end : at;
}

bool line_has_pair(const char *line)
{
    while (*line && !key_length(line))
        line = next_word(skip_quoted(line));
    return *line;
}

bool mark_pairs(struct rewrite *r, const char *line)
{
    if (!line_has_pair(line))
        return false;
    for (const char *at = line; *at; at = next_word(at)) {
        size_t key = key_length(at);
        if (!key && !text_after(at, "export "))
            marker_note_untraced(r->marker, "other text", "it shares a line with key=value pairs");
        at = key ? mark_pair(r, at, key) : skip_quoted(at);
    }
    return true;
}

char *url_decode(const char *text, size_t length, bool is_form)
{
    AUTO_FREE char *spaced = strndup(text, length);
    for (char *plus = is_form ? spaced : NULL; plus && (plus = strchr(plus, '+'));)
        *plus = ' ';
    int size = 0;
    char *decoded = spaced ? curl_easy_unescape(NULL, spaced, 0, &size) : NULL;
    char *copy = decoded && strlen(decoded) == (size_t)size ? strdup(decoded) : NULL;
    curl_free(decoded);
    return copy;
}

void url_encode(struct buf *out, const struct buf *text)
{
    char *encoded = curl_easy_escape(NULL, buf_text(text), 0);
    buf_add_text(out, encoded ? encoded : "");
    out->failed |= !encoded || text->failed;
    curl_free(encoded);
}

static void mark_form_pair(struct rewrite *r, const char *pair, const char *end)
{
    const char *equals = memchr(pair, '=', (size_t)(end - pair));
    AUTO_FREE char *name = url_decode(pair, (size_t)((equals ? equals : end) - pair), true);
    AUTO_FREE char *value =
        equals ? url_decode(equals + 1, (size_t)(end - equals - 1), true) : NULL;
    AUTO_BUF struct buf mark = {0}, encoded = {0};
    if (!name || !value) {
        marker_note_untraced(r->marker, name ? name : "",
                             equals ? "text that holds a NUL" : "a parameter with no value");
    } else if (mark_text(r, name, value, &mark)) {
        url_encode(&encoded, &mark);
        rewrite_replace(r, equals + 1, end, &encoded);
    }
}

void mark_form(struct rewrite *r, const char *text)
{
    while (*(text += strspn(text, "&"))) {
        const char *end = text + strcspn(text, "&");
        mark_form_pair(r, text, end);
        text = end;
    }
}
