#include "dockerfile/dockerfile.h"

#include <string.h>
#include <strings.h>

#include "base/fields.h"
#include "base/text.h"
#include "dockerfile/flags.h"
#include "dockerfile/words.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define KEYWORD_NAME(name) #name,
const char *const keyword_names[KEYWORD_COUNT] = {KEYWORDS(KEYWORD_NAME)};

struct lines {
    const char *next;
    unsigned number;
    struct buf current; /* without its line ending */
};

static void lines_free(struct lines *lines)
{
    buf_free(&lines->current);
}

static bool next_line(struct lines *lines)
{
    if (!*lines->next)
        return false;
    size_t length = strcspn(lines->next, "\n");
    buf_truncate(&lines->current, 0);
    buf_add(&lines->current, lines->next, length - (length && lines->next[length - 1] == '\r'));
    lines->next += length + (lines->next[length] == '\n');
    lines->number++;
    return true;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

static void trim_end(struct buf *text)
{
    while (text->length && strchr(BLANKS, text->bytes[text->length - 1]))
        buf_truncate(text, text->length - 1);
}

/* Returns 1 if the line is a directive, such as "# escape=`". */
static int read_directive(const char *line, char *escape, struct err *e)
{
    char name[16], value[256];
    if (sscanf(line, " # %15[A-Za-z] = %255s", name, value) != 2)
        return 0;
    if (strcasecmp(name, "escape") == 0) {
        if (!text_equal(value, "\\") && !text_equal(value, "`"))
            return err_bad_request(e, "the escape character must be \\ or `");
        *escape = *value;
        return 1;
    }
    if (strcasecmp(name, "syntax") == 0 && !strstr(value, "docker/dockerfile"))
        return err_bad_request(e, "the syntax %.100s is not supported, only docker/dockerfile",
                               value);
    return strcasecmp(name, "syntax") == 0 || strcasecmp(name, "check") == 0;
}

static int read_directives(const char *text, char *escape, struct err *e)
{
    AUTO(lines_free) struct lines lines = {.next = text};
    int found = 1;
    while (found > 0 && next_line(&lines))
        found = read_directive(buf_text(&lines.current), escape, e);
    return found < 0 ? err_wrap(e, "line %u", lines.number) : 0;
}

/* Joins continued lines, and skips comments and empty lines. Returns the first's number, or 0. */
static unsigned read_joined(struct lines *lines, char escape, struct buf *out)
{
    unsigned first = 0;
    while (next_line(lines)) {
        trim_end(&lines->current);
        const char *line = buf_text(&lines->current), *start = skip_blanks(line);
        if (!*start || *start == '#')
            continue;
        const char *end = line + lines->current.length;
        bool continues = end[-1] == escape && (end - 1 == start || end[-2] != escape);
        start = first ? line : start;
        buf_add(out, start, (size_t)(end - start) - continues);
        first = first ? first : lines->number;
        if (!continues)
            break;
    }
    trim_end(out);
    return first;
}

/* Returns what follows "<<" in a word such as "<<EOF" or "3<<-'EOF'", or NULL. */
static const char *after_redirection(const char *word)
{
    const char *rest = text_after(word + strspn(word, "0123456789"), "<<");
    return rest && !strchr(rest, '<') ? rest : NULL;
}

bool word_begins_document(const char *word)
{
    return after_redirection(word) != NULL;
}

static int read_document(struct lines *lines, const char *marker, bool strips_tabs,
                         json_t *documents, struct err *e)
{
    AUTO_BUF struct buf name = {0}, body = {0}, source = {0};
    for (const char *at = marker; *at; at++)
        buf_add(&name, at, !strchr("\"'\\", *at));
    if (json_array_size(documents) == INSTRUCTION_MAX_PARTS)
        return err_bad_request(e, "it has more than %d here-documents", INSTRUCTION_MAX_PARTS);
    for (bool ended = false; !ended;) {
        if (!next_line(lines))
            return err_bad_request(e, "the here-document does not end: no line holds only %.60s",
                                   buf_text(&name));
        const char *line = buf_text(&lines->current);
        buf_format(&source, "%s\n", line);
        line += strips_tabs ? strspn(line, "\t") : 0;
        if (!(ended = text_equal(line, buf_text(&name))))
            buf_format(&body, "%s\n", line);
    }
    json_t *document =
        json_pack("{ss ss sb ss}", "name", buf_text(&name), "body", buf_text(&body), "expands",
                  name.length == strlen(marker), "source", buf_text(&source));
    return json_array_append_new(documents, document) < 0 || body.failed || source.failed
               ? err_no_memory(e)
               : 0;
}

/* Within "$(( ))" a "<<" is a shift. Returns how many parentheses are open there after the word. */
static int arithmetic_depth(const char *word, int depth)
{
    for (const char *at = word; *at; at++) {
        if (depth > 0 || text_after(at, "(("))
            depth += (*at == '(') - (*at == ')');
    }
    return depth;
}

static int read_documents(struct lines *lines, struct instruction *instruction, char escape,
                          struct err *e)
{
    AUTO_JSON json_t *words = words_split(instruction->rest, escape);
    int depth = 0;
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        const char *marker = depth > 0 ? NULL : after_redirection(word);
        depth = arithmetic_depth(word, depth);
        bool strips_tabs = marker && *marker == '-';
        if (marker && !*(marker += strips_tabs))
            marker = json_string_value(json_array_get(words, ++i));
        if (marker && read_document(lines, marker, strips_tabs, instruction->documents, e) < 0)
            return err_code(e);
    }
    return words ? 0 : err_no_memory(e);
}

json_t *dockerfile_read_list(const char *text)
{
    size_t cost;
    struct err too_large;
    if (*text != '[' || json_check_size(text, strlen(text), &cost, &too_large) < 0)
        return NULL;
    AUTO_JSON json_t *list = json_loads(text, 0, NULL);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return NULL;
    }
    return TAKE(list);
}

static int read_keyword(const char **text, enum keyword *out, struct err *e)
{
    char shown[64];
    size_t length = strcspn(*text, BLANKS);
    for (*out = 0; *out < KEYWORD_COUNT; (*out)++) {
        const char *name = keyword_names[*out];
        if (strlen(name) == length && strncasecmp(name, *text, length) == 0) {
            *text = skip_blanks(*text + length);
            return 0;
        }
    }
    return err_bad_request(e, "%s is no instruction",
                           text_escape(shown, sizeof shown, *text, length));
}

static bool has_documents(enum keyword keyword)
{
    return keyword == KEYWORD_RUN || keyword == KEYWORD_COPY || keyword == KEYWORD_ADD;
}

static int read_arguments(struct lines *lines, struct instruction *instruction, char escape,
                          struct err *e)
{
    enum keyword acting = instruction->keyword;
    const char *trigger = instruction->rest;
    if (flags_read(instruction, escape, e) < 0)
        return err_code(e);
    if (!*instruction->rest)
        return err_bad_request(e, "it needs an argument");
    if (acting == KEYWORD_ONBUILD) {
        if (read_keyword(&trigger, &acting, e) < 0)
            return err_code(e);
        if (acting == KEYWORD_ONBUILD || acting == KEYWORD_FROM)
            return err_bad_request(e, "%s cannot follow it", keyword_names[acting]);
    }
    instruction->list = dockerfile_read_list(instruction->rest);
    return !instruction->list && has_documents(acting)
               ? read_documents(lines, instruction, escape, e)
               : 0;
}

static int add_instruction(struct lines *lines, unsigned line, struct buf *text,
                           struct dockerfile *out, struct err *e)
{
    if (out->count == DOCKERFILE_MAX_INSTRUCTIONS)
        return err_bad_request(e, "line %u: a Dockerfile may have %d instructions", line,
                               DOCKERFILE_MAX_INSTRUCTIONS);
    struct instruction *all = reallocarray(out->instructions, out->count + 1, sizeof *all);
    if (!all)
        return err_no_memory(e);
    out->instructions = all;
    struct instruction *added = &all[out->count++];
    *added = (struct instruction){
        .line = line, .text = TAKE(text->bytes), .flags = json_array(), .documents = json_array()};
    added->rest = added->text;
    if (!added->text || !added->flags || !added->documents || text->failed)
        return err_no_memory(e);
    if (read_keyword(&added->rest, &added->keyword, e) < 0)
        return err_wrap(e, "line %u", line);
    return read_arguments(lines, added, out->escape, e) < 0 ? err_in_instruction(e, added) : 0;
}

static int read_instructions(const char *text, struct dockerfile *out, struct err *e)
{
    AUTO(lines_free) struct lines lines = {.next = text};
    for (;;) {
        AUTO_BUF struct buf joined = {0};
        unsigned line = read_joined(&lines, out->escape, &joined);
        if (!line)
            return buf_check(&lines.current, e);
        if (joined.length && add_instruction(&lines, line, &joined, out, e) < 0)
            return err_code(e);
    }
}

static int check_order(const struct dockerfile *dockerfile, struct err *e)
{
    size_t stages = 0;
    for (size_t i = 0; i < dockerfile->count; i++) {
        const struct instruction *instruction = &dockerfile->instructions[i];
        stages += instruction->keyword == KEYWORD_FROM;
        if (stages == 0 && instruction->keyword != KEYWORD_ARG)
            return err_bad_request(e, "line %u: %s comes before any FROM", instruction->line,
                                   keyword_names[instruction->keyword]);
        if (stages > DOCKERFILE_MAX_STAGES)
            return err_bad_request(e, "line %u: a Dockerfile may have %d stages", instruction->line,
                                   DOCKERFILE_MAX_STAGES);
    }
    return stages ? 0 : err_bad_request(e, "the Dockerfile has no FROM");
}

int dockerfile_parse(const char *text, struct dockerfile *out, struct err *e)
{
    *out = (struct dockerfile){.escape = '\\'};
    if (strlen(text) > DOCKERFILE_MAX_BYTES)
        return err_bad_request(e, "a Dockerfile may have 1 MiB");
    if (strchr(text, '\r') && !strchr(text, '\n'))
        return err_bad_request(e, "the Dockerfile's lines end with CR alone; use LF or CRLF");
    text += text_after(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    if (read_directives(text, &out->escape, e) < 0 || read_instructions(text, out, e) < 0)
        return err_code(e);
    return check_order(out, e);
}

int dockerfile_parse_trigger(const char *text, struct dockerfile *out, struct err *e)
{
    *out = (struct dockerfile){.escape = '\\'};
    if (read_instructions(text, out, e) < 0)
        return err_code(e);
    if (out->count != 1 || out->instructions->keyword == KEYWORD_FROM ||
        out->instructions->keyword == KEYWORD_ONBUILD)
        return err_bad_request(e, "it is not one instruction that may follow ONBUILD");
    return 0;
}

void dockerfile_free(struct dockerfile *dockerfile)
{
    for (size_t i = 0; i < dockerfile->count; i++) {
        struct instruction *instruction = &dockerfile->instructions[i];
        free(instruction->text);
        json_decref(instruction->flags);
        json_decref(instruction->list);
        json_decref(instruction->documents);
    }
    free(dockerfile->instructions);
    *dockerfile = (struct dockerfile){0};
}

const char *instruction_flag(const struct instruction *instruction, const char *name)
{
    for (size_t i = json_array_size(instruction->flags); i-- > 0;) {
        const json_t *flag = json_array_get(instruction->flags, i);
        if (text_equal(json_string_value(json_array_get(flag, 0)), name))
            return json_string_value(json_array_get(flag, 1));
    }
    return NULL;
}

json_t *instruction_words(const struct instruction *instruction, char escape)
{
    return instruction->list ? json_incref(instruction->list)
                             : words_split(instruction->rest, escape);
}
