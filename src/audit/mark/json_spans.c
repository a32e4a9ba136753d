#include "audit/mark/json_spans.h"

#include <ctype.h>
#include <string.h>

#include "base/json.h"

struct span_parser {
    const char *at, *end;
    struct buf path;
    span_visitor *visit;
    void *context;
};

static bool take(struct span_parser *w, const char *any_of)
{
    bool found = w->at < w->end && *w->at && strchr(any_of, *w->at);
    w->at += found;
    return found;
}

static void skip_spaces(struct span_parser *w)
{
    while (take(w, " \t\r\n"))
        continue;
}

static bool take_after_spaces(struct span_parser *w, const char *any_of)
{
    skip_spaces(w);
    return take(w, any_of);
}

static bool take_digits(struct span_parser *w)
{
    const char *start = w->at;
    while (w->at < w->end && isdigit((unsigned char)*w->at))
        w->at++;
    return w->at > start;
}

static bool take_string(struct span_parser *w)
{
    if (!take(w, "\""))
        return false;
    while (w->at < w->end && *w->at != '"' && (unsigned char)*w->at >= ' ')
        w->at += *w->at == '\\' && w->end - w->at > 1 ? 2 : 1;
    return take(w, "\"");
}

static bool take_scalar(struct span_parser *w)
{
    /* The last two are not JSON, but Python writes them. */
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity"};
    if (w->at < w->end && *w->at == '"')
        return take_string(w);
    take(w, "-");
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const char *letter = words[i];
        for (; *letter && w->at < w->end && *w->at == *letter; letter++)
            w->at++;
        if (letter > words[i])
            return !*letter;
    }
    if (!take_digits(w) || (take(w, ".") && !take_digits(w)))
        return false;
    if (!take(w, "eE"))
        return true;
    take(w, "+-");
    return take_digits(w);
}

static bool take_key(struct span_parser *w)
{
    skip_spaces(w);
    const char *start = w->at;
    if (!take_string(w))
        return false;
    if (w->visit) {
        size_t length = (size_t)(w->at - start);
        AUTO_JSON json_t *key = json_loadb(start, length, JSON_DECODE_ANY, NULL);
        buf_add_text(&w->path, w->path.length ? "." : "");
        buf_add(&w->path, key ? json_string_value(key) : start + 1,
                key ? json_string_length(key) : length - 2);
    }
    return take_after_spaces(w, ":");
}

static bool take_value(struct span_parser *w, int depth)
{
    skip_spaces(w);
    const char *start = w->at;
    if (depth == JSON_SPANS_MAX_DEPTH || !take(w, "{[")) {
        bool taken = take_scalar(w);
        if (taken && w->visit)
            w->visit(w->context, buf_text(&w->path), start, (size_t)(w->at - start));
        return taken;
    }
    const char *closer = *start == '{' ? "}" : "]";
    if (take_after_spaces(w, closer)) {
        if (w->visit)
            w->visit(w->context, buf_text(&w->path), start, (size_t)(w->at - start));
        return true;
    }
    size_t parent = w->path.length;
    do {
        if ((*start == '{' && !take_key(w)) || !take_value(w, depth + 1))
            return false;
        buf_truncate(&w->path, parent);
    } while (take_after_spaces(w, ","));
    return take(w, closer);
}

ptrdiff_t json_spans(const char *text, size_t length, const char *root, span_visitor *visit,
                     void *context)
{
    struct span_parser w = {.at = text, .end = text + length, .visit = visit, .context = context};
    buf_add_text(&w.path, root);
    bool whole = take_value(&w, 0);
    buf_free(&w.path);
    return whole ? w.at - text : w.at == w.end ? -EAGAIN : -EBADMSG;
}
