/*
 * Marks the messages that a job prints for its CI system:
 *
 *   ::set-output name=url::VALUE                    GitHub Actions
 *   ##vso[task.setvariable variable=url;]VALUE      Azure Pipelines, also without "vso"
 *   ##teamcity[setParameter name='url' value='V']   TeamCity
 *
 * A message that sets a variable gives it a name such as "set-output.url". The other properties
 * are fields of their own, such as "testFinished.duration".
 */
#include <ctype.h>
#include <string.h>

#include "audit/mark/formats.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum { MAX_PROPERTIES = 32, MAX_REMEMBERED = 100000 };

/* A list of escapes has each spelling followed by its character, and ends with an empty string. */
struct dialect {
    const char *opening, *closing;
    char separator; /* between properties; in TeamCity each value is in quotes instead */
    const char *value_escapes, *property_escapes;
    const char *naming; /* the commands and properties that name a variable, between spaces */
};

#define LINE_ENDS "%0D\r\0%0A\n\0"
#define TEAMCITY_ESCAPES "|||\0|''\0|n\n\0|r\r\0|[[\0|]]\0"

static const struct dialect dialects[] = {
    {"::", "::", ',', "%25%\0" LINE_ENDS, "%25%\0%3A:\0%2C,\0" LINE_ENDS,
     " set-output.name set-env.name save-state.name "},
    {"##vso[", "]", ';', "%AZP25%\0" LINE_ENDS, "%AZP25%\0%3B;\0%5D]\0" LINE_ENDS,
     " task.setvariable.variable task.settaskvariable.variable "},
    {"##[", "]", ';', "%25%\0" LINE_ENDS, "%25%\0%3B;\0%5D]\0" LINE_ENDS,
     " set-output.name set-env.name save-state.name "},
    {"##teamcity[", "]", '\0', TEAMCITY_ESCAPES, TEAMCITY_ESCAPES,
     " setParameter.name buildStatisticValue.key "},
};

struct span {
    const char *from, *to;
};

struct ci_message {
    const struct dialect *dialect;
    const char *start, *end;
    struct span command, value; /* the value's `from` is NULL if there is none */
    struct span keys[MAX_PROPERTIES], values[MAX_PROPERTIES];
    size_t count;
};

static struct span take_name(const char **at)
{
    struct span name = {*at, *at + strspn(*at, NAME_CHARACTERS)};
    *at = name.to;
    return name;
}

static bool take_quoted(const char **at, struct span *out)
{
    if (**at != '\'')
        return false;
    const char *end = *at + 1;
    while (*end && *end != '\'')
        end += *end == '|' && end[1] ? 2 : 1;
    *out = (struct span){*at + 1, end};
    *at = end + (*end != '\0');
    return *end;
}

static bool parse_quoted_properties(struct ci_message *m, const char *at)
{
    for (at += strspn(at, " "); *at != ']'; at += strspn(at, " ")) {
        if (*at == '\'' && !m->count && !m->value.from) {
            take_quoted(&at, &m->value);
            continue;
        }
        if (m->count == MAX_PROPERTIES || m->value.from)
            return false;
        m->keys[m->count] = take_name(&at);
        if (*at++ != '=' || !take_quoted(&at, &m->values[m->count++]))
            return false;
    }
    m->end = at + 1;
    return true;
}

static bool parse_separated_properties(struct ci_message *m, const char *at)
{
    const char *closing = strstr(at, m->dialect->closing);
    if (!closing || (at < closing && *at != ' '))
        return false;
    for (; (at += strspn(at, (char[]){' ', m->dialect->separator, '\0'})) < closing; m->count++) {
        if (m->count == MAX_PROPERTIES)
            return false;
        m->keys[m->count] = take_name(&at);
        if (*at++ != '=')
            return false;
        const char *end = memchr(at, m->dialect->separator, (size_t)(closing - at));
        m->values[m->count] = (struct span){at, end ? end : closing};
        at = m->values[m->count].to;
    }
    at = closing + strlen(m->dialect->closing);
    m->end = at + strlen(at);
    m->value = (struct span){at, m->end};
    return true;
}

static bool parse_message(const char *line, struct ci_message *m)
{
    for (const struct dialect *d = dialects; d < dialects + COUNT_OF(dialects); d++) {
        /* Two colons are common enough that they count only at the start of a line. */
        const char *start = strstr(line, d->opening);
        if (!start || (*start == ':' && start > line))
            continue;
        const char *at = start + strlen(d->opening);
        if (!isalpha((unsigned char)*at))
            continue;
        *m = (struct ci_message){.dialect = d, .start = start, .command = take_name(&at)};
        return d->separator ? parse_separated_properties(m, at) : parse_quoted_properties(m, at);
    }
    return false;
}

bool line_has_ci_message(const char *line)
{
    struct ci_message message;
    return parse_message(line, &message);
}

/* Decodes `text` by the list of escapes, or with `encodes` does the reverse. */
static void translate(struct buf *out, struct span text, const char *escapes, bool encodes)
{
    while (text.from < text.to) {
        const char *escape = escapes;
        size_t spelling = 0;
        for (; *escape; escape += spelling + 2) {
            spelling = strlen(escape) - 1;
            if (encodes ? *text.from == escape[spelling] : !strncmp(text.from, escape, spelling))
                break;
        }
        /* TeamCity's escapes for other characters, such as |0x00e9, pass through both ways. */
        if (!*escape || !strncmp(text.from, "|0x", 3)) {
            buf_add(out, text.from++, 1);
            continue;
        }
        buf_add(out, encodes ? escape : escape + spelling, encodes ? spelling : 1);
        text.from += encodes ? 1 : spelling;
    }
}

/* With `named`, the same value gets the same mark each time. */
static void mark_span(struct rewrite *r, const char *name, struct span span, const char *escapes,
                      json_t *named)
{
    AUTO_BUF struct buf value = {0}, mark = {0}, escaped = {0};
    translate(&value, span, escapes, false);
    const char *known = json_text(named, buf_text(&value));
    if (known)
        buf_add_text(&mark, known);
    else if (!mark_text(r, name, buf_text(&value), &mark))
        return;
    if (named && !known && json_object_size(named) < MAX_REMEMBERED)
        json_object_set_new(named, buf_text(&value), json_string(buf_text(&mark)));
    const char *text = buf_text(&mark);
    translate(&escaped, (struct span){text, text + mark.length}, escapes, true);
    rewrite_replace(r, span.from, span.to, &escaped);
}

static void add_span(struct buf *name, struct span span)
{
    buf_format(name, "%s%.*s", name->length ? "." : "", (int)(span.to - span.from), span.from);
}

static bool span_is(struct span span, const char *text)
{
    return text_after(span.from, text) == span.to;
}

/* Returns the position of the property that names the variable, or the count if there is none. */
static size_t find_variable(const struct ci_message *m)
{
    size_t i = 0;
    for (; i < m->count; i++) {
        char wanted[64];
        TEXT_FORMAT(wanted, " %.*s.%.*s ", (int)(m->command.to - m->command.from), m->command.from,
                    (int)(m->keys[i].to - m->keys[i].from), m->keys[i].from);
        if (strstr(m->dialect->naming, wanted))
            break;
    }
    return i;
}

/* TeamCity pairs the start and the end of a test, a suite, a block or a flow by these. */
static const char *shared_name(const struct ci_message *m, struct span key)
{
    if (m->dialect->separator)
        return NULL;
    if (span_is(key, "flowId") || span_is(key, "parent"))
        return "flowId";
    if (!span_is(key, "name") && !span_is(key, "testName"))
        return NULL;
    return text_after(m->command.from, "testSuite") ? "testSuite.name"
           : text_after(m->command.from, "test")    ? "test.name"
           : text_after(m->command.from, "block")   ? "block.name"
                                                    : NULL;
}

static json_t *marks_of(json_t **named, const char *name)
{
    if (!*named)
        *named = json_object();
    if (!json_object_get(*named, name))
        json_object_set_new(*named, name, json_object());
    return json_object_get(*named, name);
}

bool mark_ci_message(struct rewrite *r, const char *line, json_t **named)
{
    struct ci_message m;
    if (!parse_message(line, &m))
        return false;
    if (m.start > line || m.end[strspn(m.end, " \t")])
        marker_note_untraced(r->marker, "other text", "it shares a line with a CI message");
    AUTO_BUF struct buf name = {0};
    add_span(&name, m.command);
    size_t variable = find_variable(&m);
    if (variable < m.count)
        add_span(&name, m.values[variable]);
    for (size_t i = 0, subject = name.length; i < m.count; i++, buf_truncate(&name, subject)) {
        const char *shared = shared_name(&m, m.keys[i]);
        if (variable == m.count || !span_is(m.keys[i], "value"))
            add_span(&name, m.keys[i]);
        if (i != variable)
            mark_span(r, shared ? shared : buf_text(&name), m.values[i],
                      m.dialect->property_escapes,
                      shared && !marker_is_probing(r->marker) ? marks_of(named, shared) : NULL);
    }
    if (m.value.from && (m.value.from < m.value.to || variable < m.count))
        mark_span(r, buf_text(&name), m.value, m.dialect->value_escapes, NULL);
    return true;
}
