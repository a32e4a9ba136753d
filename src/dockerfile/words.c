#include "dockerfile/words.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/fields.h"

#define BLANKS " \t"

json_t *words_split(const char *text, char escape)
{
    AUTO_JSON json_t *words = json_array();
    for (const char *at = text + strspn(text, BLANKS); *at; at += strspn(at, BLANKS)) {
        const char *start = at;
        for (char quote = 0; *at && (quote || !strchr(BLANKS, *at)); at++) {
            if (*at == escape && quote != '\'' && at[1])
                at++;
            else if (*at == quote)
                quote = 0;
            else if (!quote && (*at == '"' || *at == '\''))
                quote = *at;
        }
        if (json_array_append_new(words, json_stringn(start, (size_t)(at - start))) < 0)
            return NULL;
    }
    return TAKE(words);
}

struct lexer {
    const struct expansion *how;
    const char *at;
    unsigned depth;
    bool is_document;
};

static int spend(const struct lexer *lexer, size_t work, struct err *e)
{
    *lexer->how->budget -= (int64_t)work;
    return *lexer->how->budget < 0 ? err_bad_request(e, "its variables take too long to expand")
                                   : 0;
}

static int add(const struct lexer *lexer, struct buf *out, const char *bytes, size_t length,
               struct err *e)
{
    if (out->length + length > WORD_MAX_BYTES)
        return err_bad_request(e, "a word is longer than 1 MiB once its variables are replaced");
    buf_add(out, bytes, length);
    return spend(lexer, length, e) < 0 ? err_code(e) : buf_check(out, e);
}

/* Returns 1 if the pattern matches exactly `length` bytes of text. */
static int matches(const struct lexer *lexer, const struct buf *pattern, const char *text,
                   size_t length, struct err *e)
{
    enum { COST_OF_CALL = 64 };
    if (spend(lexer, COST_OF_CALL + (length + 1) * (pattern->length + 1), e) < 0)
        return err_code(e);
    AUTO_FREE char *part = strndup(text, length);
    return part ? fnmatch(buf_text(pattern), part, 0) == 0 : err_no_memory(e);
}

/* Handles ${NAME#pattern} and ${NAME%pattern}, whose sign is doubled for the longest match. */
static int trim(const struct lexer *lexer, const char *value, bool from_end, bool longest,
                const struct buf *pattern, struct buf *out, struct err *e)
{
    size_t length = strlen(value);
    for (size_t i = 0; i <= length; i++) {
        size_t cut = longest ? length - i : i;
        int found = matches(lexer, pattern, from_end ? value + length - cut : value, cut, e);
        if (found)
            return found < 0 ? found
                             : add(lexer, out, value + (from_end ? 0 : cut), length - cut, e);
    }
    return add(lexer, out, value, length, e);
}

static int replace(const struct lexer *lexer, const char *value, bool all,
                   const struct buf *pattern, const struct buf *with, struct buf *out,
                   struct err *e)
{
    while (*value) {
        size_t length = strlen(value);
        int found = 0;
        while (length > 0 && (found = matches(lexer, pattern, value, length, e)) == 0)
            length--;
        if (found < 0 || (found ? add(lexer, out, buf_text(with), with->length, e)
                                : add(lexer, out, value, 1, e)) < 0)
            return err_code(e);
        value += found ? length : 1;
        if (found && !all)
            break;
    }
    return add(lexer, out, value, strlen(value), e);
}

static int read_until(struct lexer *lexer, const char *stops, struct buf *out, struct err *e);

static bool take(struct lexer *lexer, char wanted)
{
    return *lexer->at == wanted && lexer->at++;
}

/* Reads an operand of ${NAME...}, up to one of `stops`. */
static int read_operand(struct lexer *lexer, const char *stops, struct buf *out, struct err *e)
{
    if (++lexer->depth > WORD_MAX_DEPTH)
        return err_bad_request(e, "variables nest more than %d deep", WORD_MAX_DEPTH);
    if (read_until(lexer, stops, out, e) < 0)
        return err_code(e);
    lexer->depth--;
    return *lexer->at ? 0 : err_bad_request(e, "a \"${\" has no \"}\"");
}

/* Handles the forms that test whether a variable is set. `value` is NULL if it counts as unset. */
static int choose(const struct lexer *lexer, const char *name, const char *value, char sign,
                  const struct buf *word, struct buf *out, struct err *e)
{
    if (sign == '?' && !value)
        return err_bad_request(e, "%.100s: %.200s", name,
                               word->length ? buf_text(word) : "it must be set");
    const char *chosen = sign == '+' ? (value ? buf_text(word) : "")
                         : value     ? value
                                     : buf_text(word);
    return add(lexer, out, chosen, strlen(chosen), e);
}

static int read_modifier(struct lexer *lexer, const char *name, const char *value, struct buf *out,
                         struct err *e)
{
    AUTO_BUF struct buf word = {0}, with = {0};
    bool empty_is_unset = take(lexer, ':');
    char sign = *lexer->at;
    if (!sign || !strchr(empty_is_unset ? "-+?" : "-+?#%/", sign))
        return err_bad_request(e, "${%.100s...} is no form of variable that a Dockerfile has",
                               name);
    lexer->at++;
    bool doubled = strchr("#%/", sign) && take(lexer, sign);
    if (read_operand(lexer, sign == '/' ? "/}" : "}", &word, e) < 0 ||
        (take(lexer, '/') && read_operand(lexer, "}", &with, e) < 0))
        return err_code(e);
    lexer->at++;
    if (sign == '/')
        return replace(lexer, value ? value : "", doubled, &word, &with, out, e);
    if (sign == '#' || sign == '%')
        return trim(lexer, value ? value : "", sign == '%', doubled, &word, out, e);
    return choose(lexer, name, value && (*value || !empty_is_unset) ? value : NULL, sign, &word,
                  out, e);
}

/* The lexer is just past a "$". */
static int read_variable(struct lexer *lexer, struct buf *out, struct err *e)
{
    bool has_braces = take(lexer, '{');
    const char *start = lexer->at;
    while (isalnum((unsigned char)*lexer->at) || *lexer->at == '_')
        lexer->at++;
    if (lexer->at == start)
        return has_braces ? err_bad_request(e, "a \"${\" is not followed by a name")
                          : add(lexer, out, "$", 1, e);
    AUTO_FREE char *name = strndup(start, (size_t)(lexer->at - start));
    if (!name)
        return err_no_memory(e);
    const char *value = json_text(lexer->how->variables, name);
    if (has_braces && !*lexer->at)
        return err_bad_request(e, "a \"${\" has no \"}\"");
    if (has_braces && !take(lexer, '}'))
        return read_modifier(lexer, name, value, out, e);
    return value ? add(lexer, out, value, strlen(value), e) : 0;
}

/* Reads a variable or one character. An escape counts only before one of `special`, if given. */
static int read_piece(struct lexer *lexer, const char *special, struct buf *out, struct err *e)
{
    char escape = lexer->how->escape, next = lexer->at[1];
    if (take(lexer, '$'))
        return read_variable(lexer, out, e);
    if (*lexer->at == escape && (!special || (next && (next == escape || strchr(special, next)))))
        lexer->at++;
    return *lexer->at ? add(lexer, out, lexer->at++, 1, e) : 0;
}

static int read_quoted(struct lexer *lexer, struct buf *out, struct err *e)
{
    char quote = *lexer->at++;
    while (!take(lexer, quote)) {
        if (!*lexer->at)
            return err_bad_request(e, "a %s quote is not closed",
                                   quote == '"' ? "double" : "single");
        if ((quote == '"' ? read_piece(lexer, "\"$", out, e) : add(lexer, out, lexer->at++, 1, e)) <
            0)
            return err_code(e);
    }
    return 0;
}

static int read_until(struct lexer *lexer, const char *stops, struct buf *out, struct err *e)
{
    while (!strchr(stops, *lexer->at)) {
        bool is_quote = !lexer->is_document && strchr("\"'", *lexer->at);
        if ((is_quote ? read_quoted(lexer, out, e)
                      : read_piece(lexer, lexer->is_document ? "$" : NULL, out, e)) < 0)
            return err_code(e);
    }
    return 0;
}

int word_expand(const struct expansion *how, const char *word, struct buf *out, struct err *e)
{
    return read_until(&(struct lexer){.how = how, .at = word}, "", out, e);
}

int document_expand(const struct expansion *how, const char *text, struct buf *out, struct err *e)
{
    return read_until(&(struct lexer){.how = how, .at = text, .is_document = true}, "", out, e);
}
