#include "store/xml.h"

#include <expat.h>
#include <limits.h>
#include <string.h>

enum { MAX_DEPTH = 16 };

struct builder {
    XML_Parser parser;
    json_t *open[MAX_DEPTH + 1]; /* the document, then each element that has not ended */
    size_t depth;
    struct buf text;
    bool failed;
};

static void builder_free(struct builder *builder)
{
    for (size_t i = 0; i <= builder->depth; i++)
        json_decref(builder->open[i]);
    buf_free(&builder->text);
    XML_ParserFree(builder->parser);
}

static void give_up(struct builder *builder)
{
    builder->failed = true;
    XML_StopParser(builder->parser, XML_FALSE);
}

static void on_doctype(void *builder, const char *name, const char *system_id,
                       const char *public_id, int has_subset)
{
    give_up(builder);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct builder *builder = context;
    buf_truncate(&builder->text, 0);
    if (builder->depth == MAX_DEPTH || !(builder->open[++builder->depth] = json_object()))
        give_up(builder);
}

static void on_text(void *context, const char *text, int length)
{
    buf_add(&((struct builder *)context)->text, text, (size_t)length);
}

static void on_end(void *context, const char *name)
{
    struct builder *builder = context;
    if (builder->failed)
        return;
    AUTO_JSON json_t *element = builder->open[builder->depth--];
    json_t *parent = builder->open[builder->depth];
    if (!json_object_get(parent, name))
        json_object_set_new(parent, name, json_array());
    json_t *value =
        json_object_size(element) ? json_incref(element) : json_string(buf_text(&builder->text));
    if (json_array_append_new(json_object_get(parent, name), value) < 0 || builder->text.failed)
        give_up(builder);
}

int xml_parse(const struct buf *text, json_t **out, struct err *e)
{
    AUTO(builder_free)
    struct builder builder = {.parser = XML_ParserCreate(NULL), .open = {json_object()}};
    if (!builder.parser || !builder.open[0] || text->length > INT_MAX)
        return err_no_memory(e);
    XML_SetUserData(builder.parser, &builder);
    XML_SetStartDoctypeDeclHandler(builder.parser, on_doctype);
    XML_SetElementHandler(builder.parser, on_start, on_end);
    XML_SetCharacterDataHandler(builder.parser, on_text);

    /* S3 keeps a slow reply alive with white space, even ahead of the XML declaration. */
    size_t blank = strspn(buf_text(text), " \t\r\n");
    if (XML_Parse(builder.parser, buf_text(text) + blank, (int)(text->length - blank), true) !=
        XML_STATUS_OK)
        return err_set(e, -EBADMSG, "the answer is not whole XML: %s",
                       XML_ErrorString(XML_GetErrorCode(builder.parser)));
    *out = TAKE(builder.open[0]);
    return 0;
}

json_t *xml_child(const json_t *element, const char *name)
{
    return json_array_get(json_object_get(element, name), 0);
}

const char *xml_text(const json_t *element, const char *name)
{
    return json_string_value(xml_child(element, name));
}

void xml_add_escaped(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&", *text))
            buf_format(out, "&#%d;", *text);
        else
            buf_add(out, text, 1);
    }
}
