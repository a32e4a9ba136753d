/*
 * Marks the attributes and the text of an XML document's elements.
 *
 * Expat reads it twice: first to see that it is whole, and then to mark it. A document that
 * declares entities is left alone and no DTD is read, so nothing is ever expanded or fetched.
 */
#include <ctype.h>
#include <expat.h>
#include <string.h>

#include "audit/mark/formats.h"
#include "base/text.h"

#define CDATA_START "<![CDATA["

struct xml_walk {
    XML_Parser parser;
    const char *document;
    struct rewrite *rewrite; /* NULL in the first reading */
    text_marker *mark;
    struct buf name, text;
    const char *text_start; /* where the markup before `text` ends */
    size_t name_lengths[FORMAT_MAX_DEPTH];
    int depth;
    bool is_utf8;
    ptrdiff_t result;
};

DEFINE_DROP(XML_Parser, XML_ParserFree)

/* Expat 2.9 prefers 64-bit forms of these calls, which Debian 12 lacks and no report needs. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static const char *event_start(const struct xml_walk *w)
{
    return w->document + XML_GetCurrentByteIndex(w->parser);
}

static const char *event_end(const struct xml_walk *w)
{
    return event_start(w) + XML_GetCurrentByteCount(w->parser);
}
#pragma GCC diagnostic pop

static void stop(struct xml_walk *w, ptrdiff_t result)
{
    if (!w->result)
        w->result = result;
    XML_StopParser(w->parser, XML_FALSE);
}

/* Appends one character as a number, and returns how many bytes it had. */
static size_t add_reference(struct buf *out, const uint8_t *at, size_t left)
{
    size_t length = utf8_length(at, left);
    uint32_t code = utf8_code(at, length);
    bool is_allowed = code >= ' ' || code == '\t' || code == '\n' || code == '\r';
    buf_format(out, "&#%u;", is_allowed ? code : 0xfffd);
    return length ? length : 1;
}

/* `quote` is that of an attribute, or NUL for an element's text. */
static void add_escaped(const struct xml_walk *w, struct buf *out, const struct buf *text,
                        char quote)
{
    out->failed |= text->failed;
    for (size_t i = 0; i < text->length;) {
        const uint8_t *at = (const uint8_t *)text->bytes + i;
        bool is_kept_space = !quote && (*at == '\n' || *at == '\t');
        if ((*at < ' ' && !is_kept_space) || *at == (uint8_t)quote ||
            (*at >= 0x80 && !w->is_utf8)) {
            i += add_reference(out, at, text->length - i);
            continue;
        }
        if (strchr("<>&", *at))
            buf_add_text(out, *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;");
        else
            buf_add(out, at, 1);
        i++;
    }
}

static void trim(const char **from, const char **to)
{
    while (*from < *to && isspace((unsigned char)**from))
        ++*from;
    while (*from < *to && isspace((unsigned char)(*to)[-1]))
        --*to;
}

/* Marks the text before the markup that expat is reporting. Returns where that markup starts. */
static const char *end_text(struct xml_walk *w)
{
    const char *markup = event_start(w);
    const char *from = w->text_start, *to = markup;
    const char *value = buf_text(&w->text), *value_end = value + w->text.length;
    trim(&value, &value_end);
    AUTO_BUF struct buf bare = {0}, mark = {0}, escaped = {0};
    buf_add(&bare, value, (size_t)(value_end - value));
    if (bare.length && w->mark(w->rewrite, buf_text(&w->name), buf_text(&bare), &mark)) {
        trim(&from, &to);
        if (text_after(from, CDATA_START) && w->is_utf8 && !strstr(buf_text(&mark), "]]>"))
            buf_format(&escaped, CDATA_START "%.*s%s%s]]>", (int)(value - w->text.bytes),
                       w->text.bytes, buf_text(&mark), value_end);
        else
            add_escaped(w, &escaped, &mark, '\0');
        rewrite_replace(w->rewrite, from, to, &escaped);
    }
    buf_truncate(&w->text, 0);
    w->text_start = event_end(w);
    return markup;
}

static bool is_about_xml_itself(const char *attribute)
{
    return text_equal(attribute, "xmlns") || text_after(attribute, "xmlns:") ||
           text_equal(attribute, "xml:space") || text_after(attribute, "xsi:");
}

/* Expat gives the attributes in order but not their places, and only values hold quotes. */
static void mark_attributes(struct xml_walk *w, const char *tag, const char **attributes)
{
    size_t element = w->name.length;
    int count = XML_GetSpecifiedAttributeCount(w->parser);
    for (int i = 0; i < count; i += 2) {
        const char *quote = tag + strcspn(tag, "\"'"), *end = strchr(quote + 1, *quote);
        AUTO_BUF struct buf mark = {0}, escaped = {0};
        name_add(&w->name, attributes[i]);
        if (is_about_xml_itself(attributes[i])) {
            marker_note_route_word(w->rewrite->marker, buf_text(&w->name));
        } else if (w->mark(w->rewrite, buf_text(&w->name), attributes[i + 1], &mark)) {
            add_escaped(w, &escaped, &mark, *quote);
            rewrite_replace(w->rewrite, quote + 1, end, &escaped);
        }
        buf_truncate(&w->name, element);
        tag = end + 1;
    }
}

static void start_element(void *context, const char *name, const char **attributes)
{
    struct xml_walk *w = context;
    if (w->result || w->depth == FORMAT_MAX_DEPTH) {
        stop(w, -ELOOP);
        return;
    }
    w->name_lengths[w->depth++] = w->name.length;
    if (!w->rewrite)
        return;
    const char *tag = end_text(w);
    name_add(&w->name, name);
    mark_attributes(w, tag, attributes);
}

static void end_element(void *context, const char *name)
{
    struct xml_walk *w = context;
    if (w->result)
        return;
    if (w->rewrite)
        end_text(w);
    buf_truncate(&w->name, w->name_lengths[--w->depth]);
    if (w->depth == 0)
        stop(w, event_end(w) - w->document);
}

static void add_text(void *context, const char *text, int length)
{
    struct xml_walk *w = context;
    if (w->rewrite)
        buf_add(&w->text, text, (size_t)length);
}

static void pass_comment(void *context, const char *text)
{
    struct xml_walk *w = context;
    if (!w->rewrite)
        return;
    end_text(w);
    marker_note_route_word(w->rewrite->marker, "comments");
}

static void pass_instruction(void *context, const char *target, const char *text)
{
    pass_comment(context, text);
}

static void note_encoding(void *context, const char *version, const char *encoding, int standalone)
{
    ((struct xml_walk *)context)->is_utf8 = !encoding || strcasecmp(encoding, "UTF-8") == 0;
}

static void refuse_subset(void *context, const char *name, const char *system_id,
                          const char *public_id, int has_internal_subset)
{
    if (has_internal_subset)
        stop(context, -EPERM);
}

static ptrdiff_t walk(struct xml_walk *w, size_t length)
{
    AUTO(XML_ParserFree_drop) XML_Parser parser = w->parser = XML_ParserCreate(NULL);
    if (!parser)
        return -ENOMEM;
    XML_SetUserData(parser, w);
    XML_SetElementHandler(parser, start_element, end_element);
    XML_SetCharacterDataHandler(parser, add_text);
    XML_SetCommentHandler(parser, pass_comment);
    XML_SetProcessingInstructionHandler(parser, pass_instruction);
    XML_SetXmlDeclHandler(parser, note_encoding);
    XML_SetStartDoctypeDeclHandler(parser, refuse_subset);
    /* Expat copies what it is given, and the text may go on far past this document. */
    enum XML_Status status = XML_STATUS_OK;
    for (size_t done = 0, size = 1024; done < length && status == XML_STATUS_OK; size *= 2) {
        size_t piece = length - done < size ? length - done : size;
        status = XML_Parse(parser, w->document + done, (int)piece, done + piece == length);
        done += piece;
    }
    enum XML_Error error = XML_GetErrorCode(parser);
    bool is_cut = error == XML_ERROR_NO_ELEMENTS || error == XML_ERROR_UNCLOSED_TOKEN ||
                  error == XML_ERROR_PARTIAL_CHAR || error == XML_ERROR_UNCLOSED_CDATA_SECTION;
    return w->result ? w->result : is_cut ? -EAGAIN : -EBADMSG;
}

ptrdiff_t mark_xml(struct rewrite *r, const char *root, const char *text, size_t length,
                   text_marker *mark)
{
    if (length > 1 && !text[1]) /* UTF-16 */
        return -EBADMSG;
    ptrdiff_t size = walk(&(struct xml_walk){.document = text}, length);
    if (size < 0)
        return size;
    struct xml_walk w = {.document = text, .rewrite = r, .mark = mark, .is_utf8 = true};
    buf_add_text(&w.name, root);
    r->out->failed |= walk(&w, (size_t)size) != size || w.name.failed || w.text.failed;
    buf_free(&w.name);
    buf_free(&w.text);
    return size;
}
