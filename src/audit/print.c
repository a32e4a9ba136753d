#include "audit/print.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

void print_escaped(struct buf *out, const char *text)
{
    size_t start = out->length, length = strlen(text), room = 4 * length + 8;
    char *escaped = buf_extend(out, room);
    if (escaped)
        buf_truncate(out, start + strlen(text_escape(escaped, room, text, length)));
}

void print_wrapped(struct buf *out, const char *lead, const char *indent, const char *text)
{
    enum { WIDTH = 100 };
    AUTO_BUF struct buf escaped = {0};
    print_escaped(&escaped, text);
    out->failed |= escaped.failed;
    buf_add_text(out, lead);
    size_t column = strlen(lead);
    for (const char *word = buf_text(&escaped), *first = word; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (word != first && column + 1 + length > WIDTH) {
            buf_format(out, "\n%s", indent);
            column = strlen(indent);
        } else if (word != first) {
            buf_add_text(out, " ");
            column++;
        }
        buf_add(out, word, length);
        column += length;
        word += length;
    }
    buf_add_text(out, "\n");
}

static bool is_plain_in_yaml(const char *text)
{
    static const char *const typed_words[] = {"null", "true", "false", "yes", "no",
                                              "on",   "off",  "y",     "n"};
    for (size_t i = 0; i < COUNT_OF(typed_words); i++) {
        if (strcasecmp(text, typed_words[i]) == 0)
            return false;
    }
    for (const char *at = text; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("_./-,;() ", *at))
            return false;
    }
    return isalpha((unsigned char)*text) && !text_ends_with(text, " ");
}

void print_yaml(struct buf *out, const char *text)
{
    const char *quote = is_plain_in_yaml(text) ? "" : "\"";
    buf_add_text(out, quote);
    print_escaped(out, text);
    buf_add_text(out, quote);
}

static bool starts_character(char byte)
{
    return ((unsigned char)byte & 0xc0) != 0x80;
}

size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += starts_character(*text);
    return count;
}

void print_html(struct buf *out, const char *text, size_t length)
{
    for (const char *end = text + length; text < end; text++) {
        size_t size = utf8_length((const uint8_t *)text, (size_t)(end - text));
        char shown[16];
        if (utf8_invisible((const uint8_t *)text, size)) {
            buf_add_text(out, text_escape(shown, sizeof shown, text, size));
            text += size - 1;
        } else if (strchr("<>&\"'", *text)) {
            buf_format(out, "&#%d;", *text);
        } else {
            buf_add(out, iscntrl((unsigned char)*text) ? " " : text, 1);
        }
    }
}

size_t bytes_that_fit(const char *text, size_t columns)
{
    enum { FIRST_WIDE_LEAD = 0xe3 }; /* U+3000 and up: CJK and emoji take two columns */
    size_t length = 0;
    for (size_t used = 0; text[length]; length++) {
        used += starts_character(text[length]) + ((unsigned char)text[length] >= FIRST_WIDE_LEAD);
        if (used > columns)
            break;
    }
    return length;
}

void print_document(struct buf *out, json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    json_decref(value);
    /* JSON allows a bare DEL, but a report is read again as YAML, which does not. */
    for (char *rest = text; rest;) {
        buf_add_text(out, strsep(&rest, "\x7f"));
        buf_add_text(out, rest ? "\\u007f" : "\n");
    }
    out->failed |= !text;
}

const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}
