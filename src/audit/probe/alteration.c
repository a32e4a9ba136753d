#include "audit/probe/alteration.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "base/json.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

/* The first three pairs are booleans. */
static const char *const opposites[][2] = {
    {"true", "false"},       {"yes", "no"},           {"on", "off"},
    {"ok", "error"},         {"pass", "fail"},        {"passed", "failed"},
    {"success", "failure"},  {"succeeded", "failed"}, {"done", "failed"},
    {"completed", "failed"}, {"finished", "failed"},  {"healthy", "unhealthy"},
    {"enabled", "disabled"}, {"up", "down"},          {"high", "low"},
};
enum { BOOLEAN_PAIRS = 3 };

/* Appends the opposite among the first `pairs`, in the word's own letter case. */
static bool add_opposite(const char *word, size_t pairs, struct buf *out)
{
    for (size_t i = 0; i < 2 * pairs; i++) {
        if (strcasecmp(word, opposites[i / 2][i % 2]) != 0)
            continue;
        const char *other = opposites[i / 2][1 - i % 2];
        for (const char *at = other; *at; at++)
            buf_add_u8(out,
                       (uint8_t)(isupper((unsigned char)word[at > other]) ? toupper(*at) : *at));
        return true;
    }
    return false;
}

static bool has_small_factor(int64_t number)
{
    for (int64_t factor = 2; factor < 1000; factor++) {
        if (number % factor == 0)
            return true;
    }
    return false;
}

/*
 * The result has at least nine digits, which makes it unique, and it fits 32 bits if the value did
 * with room to spare. The step has no small factor, so every small remainder changes too.
 */
static int64_t far_from(int64_t value)
{
    const int64_t least = 100000000, near_int32 = 2000000000, exact_in_double = INT64_C(1) << 53;
    int64_t size = llabs(value);
    int64_t far = size < least / 1000             ? least
                  : size < near_int32 / 1000      ? size * 1000
                  : size < near_int32 - least / 2 ? near_int32
                  : size < exact_in_double / 32   ? size * 16
                                                  : size / 2;
    for (far += (int64_t)random_below((uint64_t)least); has_small_factor(far - value);)
        far++;
    return far;
}

static void alter_number(const char *value, int which, struct mark *out)
{
    double number = strtod(value, NULL);
    bool is_fraction = strpbrk(value, ".eE");
    if (which == 1) {
        buf_add_text(&out->text, number > 0 ? "0" : number == 0 ? "1" : "-1000000000");
        buf_add_text(&out->text, is_fraction ? ".0" : "");
        return;
    }
    int64_t whole = !(fabs(number) < 4e18) ? 0
                    : is_fraction          ? (int64_t)number
                                           : strtoll(value, NULL, 10);
    TEXT_FORMAT(out->token, "%" PRId64, far_from(whole));
    bool is_low = fabs(number - trunc(number)) < 0.5;
    buf_format(&out->text, "%s%s", out->token, !is_fraction ? "" : is_low ? ".875" : ".125");
}

static bool is_number(const char *text)
{
    AUTO_JSON json_t *parsed = json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    /* A digest may be all digits, or have a single "e" among them. */
    return json_is_number(parsed) && strlen(text) < 24 && !strpbrk(text, " \t\r\n") &&
           (!strpbrk(text, "eE") || strpbrk(text, ".-+"));
}

/* Moves an ISO 8601 date or time by over a year, and keeps its format. */
static bool alter_time(const char *value, int which, struct mark *out)
{
    enum { DAY = 86400 };
    struct tm parts = {0};
    const char *end = strptime(value, "%Y-%m-%d", &parts);
    if (!end || end - value != sizeof "2000-01-31" - 1)
        return false;
    char format[] = "%Y-%m-%d %H:%M:%S";
    const char *time_end =
        *end == 'T' || *end == ' ' ? strptime(end + 1, "%H:%M:%S", &parts) : NULL;
    if (!time_end && *end && *end != 'T')
        return false;
    format[sizeof "%Y-%m-%d" - 1] = (char)(time_end ? *end : '\0');
    time_t shift = 400 * DAY + 11 * 3600 + (time_t)random_below(2 * 3600);
    time_t moved = timegm(&parts) + (which == 0 ? shift : -shift);
    char text[64] = "";
    strftime(text, sizeof text, format, gmtime_r(&moved, &parts));
    buf_format(&out->text, "%s%s", text, time_end ? time_end : end);
    if (time_end)
        TEXT_COPY(out->token, text);
    return true;
}

/* A mark changes only the end of a digest or a UUID, and hosts often go by its start or prefix. */
static void change_every_character(const char *value, struct buf *out)
{
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        int letter = isupper(*at) ? 'A' : 'a';
        int first = isdigit(*at) ? '0' : isxdigit(*at) ? letter : letter + 6;
        int count = isdigit(*at) ? 10 : isxdigit(*at) ? 6 : 20;
        int step = 1 + (int)random_below((uint64_t)count - 1);
        buf_add_u8(out, (uint8_t)(isalnum(*at) ? first + (*at - first + step) % count : *at));
    }
}

/* A mark keeps the port or the prefix's length that follows an address. */
static void change_address_suffix(struct mark *out)
{
    size_t address = strlen(out->token);
    if (address == out->text.length || out->text.failed)
        return;
    bool is_one = text_equal(out->text.bytes + address + 1, "1");
    buf_truncate(&out->text, address + 1);
    buf_add_text(&out->text, is_one ? "2" : "1");
}

static void add_word(struct mark *out, const char *before, const char *after)
{
    struct mark word = {0};
    shape_mark("", false, &word);
    TEXT_COPY(out->token, word.token);
    buf_format(&out->text, "%s%s%s", before, word.token, after);
    buf_free(&word.text);
}

static void alter_text(const char *value, int which, struct mark *out)
{
    if (shape_mark(value, false, out)) {
        add_word(out, value, "");
        return;
    }
    if (which == 0)
        return;
    if (text_after(out->token, "127.")) {
        change_address_suffix(out);
        return;
    }
    /* A scrambled URL or image name could be somebody's, so only a bare digest is scrambled. */
    bool is_digest = !out->token[strspn(out->token, HEX_DIGITS)] && !strpbrk(value, "/ \n");
    buf_truncate(&out->text, 0);
    out->token[0] = '\0';
    if (add_opposite(value, COUNT_OF(opposites), &out->text))
        return;
    if (is_digest)
        change_every_character(value, &out->text);
    /* Only prose is emptied. An empty name could make a host remove a whole directory. */
    else if (!strpbrk(value, " \n") || strchr(value, '/'))
        buf_add_text(&out->text, *value == 'z' ? "a" : "z");
}

bool alter_value(const char *value, enum value_kind kind, int which, bool has_company,
                 struct mark *out)
{
    buf_truncate(&out->text, 0);
    out->token[0] = '\0';
    bool is_text = kind == VALUE_TEXT;
    if ((is_text || kind == VALUE_BOOLEAN) && add_opposite(value, BOOLEAN_PAIRS, &out->text)) {
        if (which == 1) {
            buf_truncate(&out->text, 0);
            buf_add_text(&out->text, value);
        }
        return which == 0 || has_company;
    }
    if (kind == VALUE_NUMBER || (is_text && is_number(value)))
        alter_number(value, which, out);
    else if (is_text && !alter_time(value, which, out))
        alter_text(value, which, out);
    else if (!is_text && which == 1)
        return false;
    else if (kind == VALUE_ROUTE_WORD)
        add_word(out, value, "");
    else if (kind == VALUE_EMPTY_LIST)
        add_word(out, "[\"", "\"]");
    else if (kind == VALUE_EMPTY_OBJECT)
        add_word(out, "{\"firsthand\":\"", "\"}");
    else if (!is_text)
        add_word(out, "\"", "\"");
    return true;
}
