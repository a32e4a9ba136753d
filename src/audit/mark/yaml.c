/*
 * Marks the scalars of YAML documents. libyaml reads them twice: first to see that they are whole,
 * and then to mark them. Aliases are never expanded.
 */
#include <ctype.h>
#include <string.h>
#include <yaml.h>

#include "audit/mark/formats.h"
#include "audit/print.h"
#include "base/text.h"

#define DIGITS "0123456789"

struct collection {
    size_t name_length;
    const char *start;
    bool is_mapping, expects_value, is_empty;
};

struct yaml_walk {
    struct rewrite *rewrite; /* NULL in the first reading */
    const char *start, *at, *end;
    const char *scalar_end; /* of the last one */
    size_t characters;      /* before `at` */
    struct buf name;
    struct collection open[FORMAT_MAX_DEPTH];
    int depth;
};

/* libyaml counts characters, not bytes. Its marks mostly move forward. */
static const char *place_of(struct yaml_walk *w, yaml_mark_t mark)
{
    for (; w->characters < mark.index && w->at < w->end; w->characters++) {
        do
            w->at++;
        while (w->at < w->end && (*w->at & 0xc0) == 0x80);
    }
    for (; w->characters > mark.index; w->characters--) {
        do
            w->at--;
        while ((*w->at & 0xc0) == 0x80);
    }
    return w->at;
}

static bool is_among(const char *value, const char *words)
{
    char spaced[16];
    return !strchr(value, ' ') && TEXT_FORMAT(spaced, " %s ", value) && strstr(words, spaced);
}

/* Returns VALUE_KIND_COUNT for a number in a notation that a mark would turn into text. */
static enum value_kind kind_of_plain(const char *value)
{
    if (!*value || is_among(value, " ~ null Null NULL .nan .NaN .inf -.inf .Inf "))
        return VALUE_NULL;
    if (is_among(value,
                 " true True TRUE false False FALSE yes Yes YES no No NO on On ON off Off OFF "))
        return VALUE_BOOLEAN;
    const char *digits = value + (*value == '-' || *value == '+');
    AUTO_JSON json_t *number = json_loads(value, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    if (json_is_number(number))
        return VALUE_NUMBER;
    const char *point = strchr(digits, '.');
    bool is_odd_number = !digits[strspn(digits, DIGITS "_:.")] && strpbrk(digits, DIGITS) &&
                         (!point || !strchr(point + 1, '.'));
    return is_odd_number || text_after(digits, "0x") || text_after(digits, "0o") ? VALUE_KIND_COUNT
                                                                                 : VALUE_TEXT;
}

/* Whether the text means itself without quotes, inside brackets too. */
static bool can_be_plain(const char *text)
{
    for (const char *at = text; *at; at++) {
        bool is_inner_colon = *at == ':' && (isalnum((unsigned char)at[1]) || at[1] == '/');
        if (!isalnum((unsigned char)*at) && !strchr("_./-+=@() ", *at) && !is_inner_colon)
            return false;
    }
    return (isalnum((unsigned char)*text) || *text == '/') && !text_ends_with(text, " ") &&
           kind_of_plain(text) == VALUE_TEXT;
}

/* An event starts at its anchor or tag, which stay, and a block ends after its blank lines. */
static void narrow_to_value(const char **from, const char **to)
{
    while (*from < *to && strchr("&!#", **from)) {
        const char *ends = **from == '#' ? "\r\n" : " \t\r\n";
        while (*from < *to && !strchr(ends, **from))
            ++*from;
        while (*from < *to && isspace((unsigned char)**from))
            ++*from;
    }
    while (*from < *to && isspace((unsigned char)(*to)[-1]))
        --*to;
}

static void mark_scalar(struct yaml_walk *w, const yaml_event_t *event)
{
    const char *name = buf_text(&w->name), *value = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    const char *from = place_of(w, event->start_mark), *to = place_of(w, event->end_mark);
    narrow_to_value(&from, &to);
    bool is_plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    enum value_kind kind = is_plain && !tag ? kind_of_plain(value) : VALUE_TEXT;
    AUTO_BUF struct buf mark = {0}, spelt = {0};
    if (strlen(value) != event->data.scalar.length || kind == VALUE_KIND_COUNT ||
        (tag && !text_equal(tag, YAML_STR_TAG))) {
        marker_note_untraced(w->rewrite->marker, name, "in a notation of YAML that marks lack");
        return;
    }
    if (from == to && (!from[-1] || !strchr(":-", from[-1]))) {
        marker_note_untraced(w->rewrite->marker, name, "null, or not a number");
        return;
    }
    if (kind == VALUE_TEXT ? !mark_text(w->rewrite, name, value, &mark)
                           : !marker_mark(w->rewrite->marker, name, value, kind, &mark))
        return;
    bool needs_quotes = kind == VALUE_TEXT && !(is_plain && can_be_plain(buf_text(&mark)));
    /* libyaml lets a block's header stand as far left as its key, where no other scalar may. */
    const char *before = from;
    while (from < to && strchr("|>", *from) && strchr(" \t", before[-1]) && before - 1 > w->start)
        before--;
    bool needs_space = from == to || (strchr("|>", *from) && !strchr(":-", before[-1]));
    buf_format(&spelt, "%s%s", needs_space ? " " : "", needs_quotes ? "\"" : "");
    if (needs_quotes)
        print_escaped(&spelt, buf_text(&mark));
    else
        buf_add_text(&spelt, buf_text(&mark));
    buf_add_text(&spelt, needs_quotes ? "\"" : "");
    rewrite_replace(w->rewrite, from, to, &spelt);
}

static void close_collection(struct yaml_walk *w, const yaml_event_t *event)
{
    const struct collection *closed = &w->open[--w->depth];
    buf_truncate(&w->name, closed->name_length);
    if (!w->rewrite || !closed->is_empty)
        return;
    const char *from = closed->start, *to = place_of(w, event->end_mark);
    narrow_to_value(&from, &to);
    AUTO_BUF struct buf mark = {0};
    if (marker_mark(w->rewrite->marker, buf_text(&w->name), "",
                    closed->is_mapping ? VALUE_EMPTY_OBJECT : VALUE_EMPTY_LIST, &mark))
        rewrite_replace(w->rewrite, from, to, &mark);
}

/* Takes a scalar, an alias or the start of a collection. Returns false if it cannot be named. */
static bool take_node(struct yaml_walk *w, const yaml_event_t *event)
{
    struct collection *parent = w->depth ? &w->open[w->depth - 1] : NULL;
    bool is_scalar = event->type == YAML_SCALAR_EVENT;
    if (parent) {
        parent->is_empty = false;
        parent->expects_value ^= parent->is_mapping;
    }
    if (parent && parent->expects_value) { /* so this is the key */
        buf_truncate(&w->name, parent->name_length);
        name_add(&w->name, is_scalar ? (const char *)event->data.scalar.value : "");
        return is_scalar;
    }
    if (is_scalar && !parent) /* To YAML, any prose is a document. */
        return event->data.scalar.length == 0;
    if (is_scalar && w->rewrite)
        mark_scalar(w, event);
    if (event->type == YAML_ALIAS_EVENT && w->rewrite)
        marker_note_untraced(w->rewrite->marker, buf_text(&w->name), "an alias of another value");
    if (is_scalar || event->type == YAML_ALIAS_EVENT)
        return true;
    if (w->depth == FORMAT_MAX_DEPTH)
        return false;
    w->open[w->depth++] = (struct collection){w->name.length, place_of(w, event->start_mark),
                                              event->type == YAML_MAPPING_START_EVENT, false, true};
    return true;
}

/* libyaml does not report comments, but outside a scalar a "#" can be nothing else. */
static void note_comments(struct yaml_walk *w, const yaml_event_t *event)
{
    if (!w->rewrite || (event->type != YAML_SCALAR_EVENT && event->type != YAML_STREAM_END_EVENT))
        return;
    const char *start = place_of(w, event->start_mark);
    if (start > w->scalar_end && memchr(w->scalar_end, '#', (size_t)(start - w->scalar_end)))
        marker_note_route_word(w->rewrite->marker, "comments");
    w->scalar_end = place_of(w, event->end_mark);
}

static bool take_events(struct yaml_walk *w)
{
    AUTO(yaml_parser_delete) yaml_parser_t parser = {0};
    if (!yaml_parser_initialize(&parser))
        return false;
    /* With the encoding given, a byte-order mark is counted like any other character. */
    yaml_parser_set_encoding(&parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&parser, (const unsigned char *)w->at, (size_t)(w->end - w->at));
    for (;;) {
        AUTO(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event))
            return false;
        note_comments(w, &event);
        switch (event.type) {
        case YAML_STREAM_END_EVENT:
            return true;
        case YAML_SEQUENCE_END_EVENT:
        case YAML_MAPPING_END_EVENT:
            close_collection(w, &event);
            break;
        case YAML_ALIAS_EVENT:
        case YAML_SCALAR_EVENT:
        case YAML_SEQUENCE_START_EVENT:
        case YAML_MAPPING_START_EVENT:
            if (!take_node(w, &event))
                return false;
            break;
        default:
            break;
        }
    }
}

static bool walk(struct rewrite *rewrite, const char *text, size_t length)
{
    struct yaml_walk w = {
        .rewrite = rewrite, .start = text, .scalar_end = text, .at = text, .end = text + length};
    bool is_whole = take_events(&w) && !w.name.failed;
    buf_free(&w.name);
    return is_whole;
}

bool mark_yaml(struct rewrite *r, const char *text, size_t length)
{
    if (!walk(NULL, text, length))
        return false;
    r->out->failed |= !walk(r, text, length);
    return true;
}
