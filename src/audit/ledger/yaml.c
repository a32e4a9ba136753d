/* Reads a ledger in YAML or JSON. libyaml takes both, and unlike jansson it keeps line numbers. */
#include <string.h>
#include <yaml.h>

#include "audit/ledger/build.h"
#include "base/text.h"

enum { MAX_DEPTH = 32, MAX_MERGES = 32 };

static size_t line_of(const yaml_node_t *node)
{
    return node->start_mark.line + 1;
}

/* Returns the first of `most` lines that is a C-style comment, or 0 if there is none. */
static size_t find_slash_comment(const char *text, size_t most)
{
    for (size_t line = 1; *text && line <= most; line++) {
        text += strspn(text, " \t");
        if (text_after(text, "//") || text_after(text, "/*"))
            return line;
        text += strcspn(text, "\n");
        text += *text == '\n';
    }
    return 0;
}

static int syntax_error(const yaml_parser_t *parser, const char *text, struct err *e)
{
    size_t line = parser->problem_mark.line + 1;
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
        line += text[i] == '\n';
    size_t comment = find_slash_comment(text, line);
    if (comment)
        return err_set(e, -EINVAL, "line %zu: start a comment with #, not with a slash", comment);
    return err_set(e, -EINVAL, "line %zu: this is not valid YAML or JSON: %s", line,
                   parser->problem ? parser->problem : "out of memory");
}

static bool start_parser(yaml_parser_t *parser, const char *text)
{
    if (!yaml_parser_initialize(parser))
        return false;
    yaml_parser_set_input_string(parser, (const unsigned char *)text, strlen(text));
    return true;
}

/*
 * Checks the depth and the number of documents first, since libyaml's loader takes time in the
 * square of the depth and overlooks a second document.
 */
static int check_shape(const char *text, struct err *e)
{
    AUTO(yaml_parser_delete) yaml_parser_t parser = {0};
    if (!start_parser(&parser, text))
        return err_no_memory(e);
    for (int depth = 0, documents = 0;;) {
        AUTO(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event))
            return syntax_error(&parser, text, e);
        if (event.type == YAML_STREAM_END_EVENT)
            return 0;
        size_t line = event.start_mark.line + 1;
        bool opens =
            event.type == YAML_MAPPING_START_EVENT || event.type == YAML_SEQUENCE_START_EVENT;
        if (opens && depth == 0 && ++documents > 1)
            return err_set(e, -EINVAL, "line %zu: a second document; a ledger is one", line);
        depth += opens;
        depth -= event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT;
        if (depth > MAX_DEPTH)
            return err_set(e, -EINVAL, "line %zu: nested more than %d deep", line, MAX_DEPTH);
    }
}

/* JSON may spell a character as two \u escapes, which YAML does not allow. */
static void join_surrogates(const char *text, struct buf *out)
{
    enum { PAIR = sizeof "\\ud83d\\ude00" - 1 };
    while (*text) {
        char quoted[PAIR + 3];
        AUTO_JSON json_t *character = NULL;
        if (strncasecmp(text, "\\ud", 3) == 0 && strnlen(text, PAIR) == PAIR && text[6] == '\\') {
            TEXT_FORMAT(quoted, "\"%.*s\"", PAIR, text);
            character = json_loads(quoted, JSON_DECODE_ANY, NULL);
        }
        bool is_pair =
            json_string_length(character) == 4 && (uint8_t)*json_string_value(character) >= 0xf0;
        size_t length = is_pair ? PAIR : *text == '\\' && text[1] ? 2 : 1 + strcspn(text + 1, "\\");
        buf_add(out, is_pair ? json_string_value(character) : text, is_pair ? 4 : length);
        text += length;
    }
}

static const char *scalar(const yaml_node_t *node, struct err *e)
{
    if (node->type != YAML_SCALAR_NODE) {
        (void)err_set(e, -EINVAL, "line %zu: expected one value here, not a %s", line_of(node),
                      node->type == YAML_SEQUENCE_NODE ? "list" : "mapping");
        return NULL;
    }
    const char *text = (const char *)node->data.scalar.value;
    if (strlen(text) == node->data.scalar.length)
        return text;
    (void)err_set(e, -EINVAL, "line %zu: a value holds a NUL", line_of(node));
    return NULL;
}

struct field_reading {
    yaml_document_t *document;
    struct ledger_field field;
    unsigned given; /* key bits */
    int merges;
};

static int set_scalar(struct field_reading *r, const struct ledger_key *key,
                      const yaml_node_t *node, struct err *e)
{
    const char *text = scalar(node, e);
    if (!text)
        return err_code(e);
    return ledger_field_set(&r->field, key, text, e) < 0 ? err_at_line(e, line_of(node)) : 0;
}

static int set_value(struct field_reading *r, const struct ledger_key *key, const yaml_node_t *node,
                     struct err *e)
{
    if (node->type != YAML_SEQUENCE_NODE || !ledger_key_takes_list(key))
        return set_scalar(r, key, node, e);
    for (yaml_node_item_t *item = node->data.sequence.items.start;
         item < node->data.sequence.items.top; item++) {
        if (set_scalar(r, key, yaml_document_get_node(r->document, *item), e) < 0)
            return err_code(e);
    }
    return 0;
}

/* A field's own keys come first, then those that it merges in with "<<". */
static int read_keys(struct field_reading *r, const yaml_node_t *node, struct err *e)
{
    if (node->type != YAML_MAPPING_NODE)
        return err_set(e, -EINVAL, "line %zu: expected a field, such as \"- name: ...\"",
                       line_of(node));
    const yaml_node_t *merged = NULL;
    unsigned here = 0;
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key_node = yaml_document_get_node(r->document, pair->key);
        const yaml_node_t *value = yaml_document_get_node(r->document, pair->value);
        const char *typed = scalar(key_node, e);
        if (!typed)
            return err_code(e);
        if (text_equal(typed, "<<") && !merged) {
            merged = value;
            continue;
        }
        const struct ledger_key *key = ledger_key_require(typed, e);
        if (!key)
            return err_at_line(e, line_of(key_node));
        unsigned bit = ledger_key_bit(key);
        if (here & bit)
            return err_set(e, -EINVAL, "line %zu: \"%.80s\" is given twice", line_of(key_node),
                           typed);
        here |= bit;
        if (bit && !(r->given & bit) && set_value(r, key, value, e) < 0)
            return err_code(e);
    }
    r->given |= here;
    if (merged && ++r->merges > MAX_MERGES)
        return err_set(e, -EINVAL, "line %zu: more than %d merges", line_of(node), MAX_MERGES);
    return merged ? read_keys(r, merged, e) : 0;
}

static int read_fields(yaml_document_t *document, const yaml_node_t *list, struct ledger *out,
                       struct err *e)
{
    if (list->type != YAML_SEQUENCE_NODE)
        return err_set(e, -EINVAL, "line %zu: fields must be a list, each starting \"- name: ...\"",
                       line_of(list));
    int status = 0;
    for (yaml_node_item_t *item = list->data.sequence.items.start;
         status == 0 && item < list->data.sequence.items.top; item++) {
        const yaml_node_t *node = yaml_document_get_node(document, *item);
        struct field_reading r = {.document = document, .field.line = line_of(node)};
        status = read_keys(&r, node, e);
        if (status == 0)
            status = ledger_add(out, &r.field, e);
        ledger_field_free(&r.field);
    }
    return status;
}

enum top_key { TOP_FIELDS, TOP_HARNESS, TOP_TENANCY };
/* The words after the first three are those that our own commands print beside the fields. */
static const char *const top_words[] = {"fields", "harness",  "tenancy",   "summary",    "untraced",
                                        "unread", "problems", "unchanged", "not_judged", NULL};

static int read_top_key(yaml_document_t *document, int key, const yaml_node_t *value,
                        struct ledger *out, struct err *e)
{
    if (key == TOP_FIELDS)
        return read_fields(document, value, out, e);
    if (key > TOP_TENANCY)
        return 0;
    const char *text = scalar(value, e);
    if (!text || !*text)
        return text ? 0 : err_code(e);
    if (key == TOP_TENANCY)
        return tenancy_parse(text, &out->tenancy, e) < 0 ? err_at_line(e, line_of(value)) : 0;
    return (out->harness = strdup(text)) ? 0 : err_no_memory(e);
}

static int read_top(yaml_document_t *document, const yaml_node_t *top, struct ledger *out,
                    struct err *e)
{
    unsigned given = 0;
    for (yaml_node_pair_t *pair = top->data.mapping.pairs.start; pair < top->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key_node = yaml_document_get_node(document, pair->key);
        const char *typed = scalar(key_node, e);
        if (!typed)
            return err_code(e);
        if (ledger_key_is_private(typed))
            continue;
        int key = ledger_pick_word(typed, top_words, "key at the top of a ledger", e);
        if (key < 0)
            return err_at_line(e, line_of(key_node));
        if (given & 1U << key)
            return err_set(e, -EINVAL, "line %zu: \"%s\" is given twice", line_of(key_node),
                           top_words[key]);
        given |= 1U << key;
        if (read_top_key(document, key, yaml_document_get_node(document, pair->value), out, e) < 0)
            return err_code(e);
    }
    return given & 1U << TOP_FIELDS ? 0 : err_set(e, -EINVAL, "the ledger has no \"fields\"");
}

int ledger_read_yaml(const char *text, struct ledger *out, struct err *e)
{
    AUTO_BUF struct buf joined = {0};
    const char *start = text + strspn(text, " \t\n");
    if (*start == '{' || *start == '[') {
        join_surrogates(text, &joined);
        text = buf_text(&joined);
    }
    if (buf_check(&joined, e) < 0 || check_shape(text, e) < 0)
        return err_code(e);
    AUTO(yaml_parser_delete) yaml_parser_t parser = {0};
    AUTO(yaml_document_delete) yaml_document_t document = {0};
    if (!start_parser(&parser, text) || !yaml_parser_load(&parser, &document))
        return syntax_error(&parser, text, e);
    const yaml_node_t *top = yaml_document_get_root_node(&document);
    if (!top)
        return err_set(e, -EINVAL, "the ledger is empty");
    if (top->type == YAML_SCALAR_NODE)
        return ledger_read_csv(text, out, e); /* to YAML, a table is one long string */
    if (top->type == YAML_SEQUENCE_NODE)
        return read_fields(&document, top, out, e);
    return read_top(&document, top, out, e);
}
