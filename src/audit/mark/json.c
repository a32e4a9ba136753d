/* Marks JSON, and the JSON or XML that another format carries as text. */
#include <ctype.h>
#include <string.h>

#include "audit/mark/formats.h"
#include "audit/mark/json_spans.h"
#include "base/text.h"

enum { MAX_NESTING = 4 };

static span_visitor mark_value;

bool mark_text(const struct rewrite *r, const char *name, const char *value, struct buf *out)
{
    size_t length = strlen(value), before = r->marker->replaced;
    while (length && isspace((unsigned char)value[length - 1]))
        length--;
    struct rewrite inner = {r->marker, value, out, r->nesting + 1};
    bool may_nest = r->nesting < MAX_NESTING;
    if (may_nest && (*value == '{' || *value == '[') &&
        json_spans(value, length, "", NULL, NULL) == (ptrdiff_t)length)
        json_spans(value, length, name, mark_value, &inner);
    else if (!may_nest || !text_after(value, "<?xml ") ||
             mark_xml(&inner, name, value, length, mark_text) < 0)
        return marker_mark(r->marker, name, value, VALUE_TEXT, out);
    rewrite_up_to(&inner, value + strlen(value));
    return r->marker->replaced > before;
}

static void mark_string(struct rewrite *r, const char *name, const char *value, size_t length)
{
    AUTO_JSON json_t *decoded = json_loadb(value, length, JSON_DECODE_ANY, NULL);
    AUTO_BUF struct buf mark = {0}, quoted = {0};
    if (!decoded) {
        marker_note_untraced(r->marker, name, "text that holds a NUL or is not Unicode");
    } else if (mark_text(r, name, json_string_value(decoded), &mark)) {
        AUTO_JSON json_t *encoded = json_string_lossy(buf_text(&mark), mark.length);
        json_append(&quoted, encoded);
        quoted.failed |= mark.failed;
        rewrite_replace(r, value, value + length, &quoted);
    }
}

static enum value_kind kind_of(const char *value, size_t length)
{
    if (*value == '[' || *value == '{')
        return *value == '[' ? VALUE_EMPTY_LIST : VALUE_EMPTY_OBJECT;
    if (isdigit((unsigned char)value[length - 1]))
        return VALUE_NUMBER;
    return *value == 't' || *value == 'f' ? VALUE_BOOLEAN : VALUE_NULL;
}

static void mark_value(void *context, const char *name, const char *value, size_t length)
{
    struct rewrite *r = context;
    AUTO_BUF struct buf bare = {0}, mark = {0};
    if (*value == '"') {
        mark_string(r, name, value, length);
        return;
    }
    buf_add(&bare, value, length);
    if (marker_mark(r->marker, name, buf_text(&bare), kind_of(value, length), &mark))
        rewrite_replace(r, value, value + length, &mark);
}

ptrdiff_t mark_json(struct rewrite *r, const char *root, const char *text, size_t length)
{
    ptrdiff_t size = json_spans(text, length, "", NULL, NULL);
    return size < 0 ? size : json_spans(text, length, root, mark_value, r);
}
