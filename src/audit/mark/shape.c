#include "audit/mark/shape.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/id.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define BASE64_DIGITS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+/-_"

enum {
    WORD_LENGTH = 14,
    FEWEST_DIGITS = 4,
    EXACT_DIGITS = 15, /* this many digits survive conversion to a double */
    MOST_DIGITS = 23,  /* a string of more digits is taken for a digest */
    SHORTEST_HEX = 8,
};

uint64_t random_below(uint64_t bound)
{
    uint64_t value;
    random_fill(&value, sizeof value);
    return value % bound;
}

static void fill_from(char *out, size_t length, const char *alphabet)
{
    for (size_t i = 0; i < length; i++)
        out[i] = alphabet[random_below(strlen(alphabet))];
    out[length] = '\0';
}

/* The mark is the value with the token in place of [from, to). */
static const char *splice(struct mark *out, const char *value, const char *from, const char *to)
{
    buf_add(&out->text, value, (size_t)(from - value));
    buf_add_text(&out->text, out->token);
    buf_add_text(&out->text, to);
    return NULL;
}

static const char *splice_word(struct mark *out, const char *value, const char *from,
                               const char *to)
{
    TEXT_COPY(out->token, "fh");
    fill_from(out->token + 2, WORD_LENGTH - 2, "abcdefghijklmnopqrstuvwxyz234567");
    return splice(out, value, from, to);
}

static const char *splice_hex(struct mark *out, const char *value, const char *from, const char *to)
{
    size_t length = MIN((size_t)(to - from), TOKEN_SIZE - 1);
    bool upper = strcspn(from, "ABCDEF") < length && strcspn(from, "abcdef") >= length;
    fill_from(out->token, 1, upper ? "ABCDEF" : "abcdef"); /* so that it is never a number */
    fill_from(out->token + 1, length - 1, upper ? DIGITS "ABCDEF" : DIGITS "abcdef");
    return splice(out, value, to - length, to);
}

/*
 * The mark is within 5% of the value and has as many digits. It is never round, since hosts have
 * round numbers of their own.
 */
static const char *mark_integer(const char *value, const char *digits, struct mark *out)
{
    size_t length = strlen(digits), changed = MIN(length, 8);
    if (length < FEWEST_DIGITS)
        return "a number too small to be unique";
    if (length > MOST_DIGITS)
        return "a number too large to change";
    uint64_t low = strtoull(digits + length - changed, NULL, 10), near;
    uint64_t limit = (uint64_t)llround(pow(10, (double)changed));
    uint64_t least = length == changed ? limit / 10 : 0;
    uint64_t span = length > 7 ? 99999 : MIN(low / 20, 99999);
    bool at_a_type_limit = length > changed || (low & (low + 1)) == 0;
    uint64_t most = MIN(at_a_type_limit && low > least + span ? low : low + span, limit - 1);
    least = MAX(least, low > span ? low - span : 0);
    do
        near = least + random_below(most - least + 1);
    while (near == low || near % 10 == 0);
    TEXT_FORMAT(out->token, "%.*s%0*" PRIu64, (int)(length - changed), digits, (int)changed, near);
    return splice(out, value, digits, digits + length);
}

/* Keeps two decimals. The last digit is outside the token, since printing may round it. */
static const char *mark_fraction(const char *value, struct mark *out)
{
    double size = fabs(strtod(value, NULL));
    if (!(size < 1e10))
        return "a fraction too large to take more digits";
    long long hundredths = (long long)(size * 100 + 1e-6);
    hundredths -= hundredths > 0 && fabs(size - round(size)) < 1e-9; /* 1.0 may be a maximum */
    TEXT_FORMAT(out->token, "%lld.%02lld", hundredths / 100, hundredths % 100);
    size_t kept = strlen(out->token);
    fill_from(out->token + kept, MIN(8, EXACT_DIGITS - kept), "123456789");
    buf_format(&out->text, "%s%s5", *value == '-' ? "-" : "", out->token);
    return NULL;
}

static bool is_decimal_fraction(const char *digits)
{
    size_t whole = strspn(digits, DIGITS);
    const char *decimals = digits + whole + 1;
    return whole && digits[whole] == '.' && *decimals && !decimals[strspn(decimals, DIGITS)];
}

/* The mark is on loopback, so that a host that connects to it reaches nobody else. */
static bool mark_address(const char *value, struct mark *out)
{
    char host[INET_ADDRSTRLEN];
    struct in_addr parsed;
    size_t length = strcspn(value, ":/");
    if (!TEXT_FORMAT(host, "%.*s", (int)MIN(length, sizeof host), value) ||
        inet_pton(AF_INET, host, &parsed) != 1 ||
        (value[length] && value[length + 1 + strspn(value + length + 1, DIGITS)]))
        return false;
    TEXT_FORMAT(out->token, "127.%d.%d.%d", 100 + (int)random_below(155),
                100 + (int)random_below(155), 100 + (int)random_below(155));
    splice(out, value, value, value + length);
    return true;
}

/* The mark is in the microseconds, which survive a change of format or zone. */
static bool mark_time(const char *value, struct mark *out)
{
    struct tm parsed = {0};
    const char *date_end = strptime(value, "%Y-%m-%d", &parsed);
    if (!date_end || (*date_end != 'T' && *date_end != ' '))
        return false;
    const char *end = strptime(date_end + 1, "%H:%M:%S", &parsed);
    if (!end || end[-3] != ':')
        return false;
    TEXT_FORMAT(out->token, "%.2s.", end - 2);
    fill_from(out->token + 3, 6, "123456789");
    splice(out, value, end - 2, *end == '.' ? end + 1 + strspn(end + 1, DIGITS) : end);
    return true;
}

static const char *last_run(const char *from, const char *to)
{
    while (to > from && isalnum((unsigned char)to[-1]))
        to--;
    return to;
}

static bool is_digest(const char *from, const char *to, const char *value)
{
    size_t length = (size_t)(to - from);
    bool ends_uuid = length == 12 && from - value >= 24 && from[-1] == '-' && from[-6] == '-';
    return length >= SHORTEST_HEX && strspn(from, HEX_DIGITS) >= length &&
           (strspn(from, DIGITS) < length || length > MOST_DIGITS || ends_uuid);
}

/* Changes the last part, and keeps its extension, a final slash and a query. */
static const char *mark_path(const char *value, struct mark *out)
{
    const char *scheme_end = strstr(value, "://");
    const char *start = scheme_end ? scheme_end + 3 + strcspn(scheme_end + 3, "/?#") : value;
    const char *end = start + strcspn(start, scheme_end ? "?#" : "");
    if (end == start) {
        buf_format(&out->text, "%.*s/", (int)(end - value), value);
        return splice_word(out, end, end, end);
    }
    end -= end - start > 1 && end[-1] == '/';
    const char *part = end;
    while (part > start && part[-1] != '/' && part[-1] != '\\')
        part--;
    const char *dot = end - part > 1 ? memchr(part + 1, '.', (size_t)(end - part - 1)) : NULL;
    end = dot ? dot : end;
    const char *run = last_run(part, end);
    return is_digest(run, end, value) ? splice_hex(out, value, run, end)
                                      : splice_word(out, value, part, end);
}

static const char *mark_words(const char *value, struct mark *out)
{
    size_t length = strlen(value), base64 = strspn(value, BASE64_DIGITS);
    const char *end = value + length, *run = last_run(value, end), *at = strchr(value, '@');
    bool has_spaces = strpbrk(value, " \t\n");
    if (base64 > WORD_LENGTH + 4 && length % 4 == 0 &&
        (text_equal(value + base64, "=") || text_equal(value + base64, "==")))
        return splice_word(out, value, value, value + WORD_LENGTH);
    if (*value == '/' || (strchr(value, '/') && !has_spaces) ||
        (isalpha((unsigned char)*value) && text_after(value + 1, ":\\")))
        return mark_path(value, out);
    if (length > 2 && value[0] == '0' && value[1] == 'x' && is_digest(value + 2, end, value))
        return splice_hex(out, value, value + 2, end);
    if (is_digest(run, end, value))
        return splice_hex(out, value, run, end);
    if (at && !has_spaces)
        return splice_word(out, value, at, at);
    if (end - run >= WORD_LENGTH && strpbrk(run, DIGITS))
        return splice_word(out, value, end - WORD_LENGTH, end);
    while (end > value && isspace((unsigned char)end[-1]))
        end--;
    return splice_word(out, value, end, end);
}

const char *shape_mark(const char *value, bool is_number, struct mark *out)
{
    buf_truncate(&out->text, 0);
    const char *digits = value + (*value == '-');
    size_t count = strspn(digits, DIGITS);
    bool is_integer = count && !digits[count];
    if (is_integer && (count < FEWEST_DIGITS || *digits != '0') &&
        (is_number || count <= MOST_DIGITS))
        return mark_integer(value, digits, out);
    if (is_number || is_decimal_fraction(digits))
        return mark_fraction(value, out);
    if (!strcasecmp(value, "true") || !strcasecmp(value, "false"))
        return "a boolean";
    struct tm date = {0};
    if (text_equal(strptime(value, "%Y-%m-%d", &date), ""))
        return "a date, which cannot be unique";
    return mark_address(value, out) || mark_time(value, out) ? NULL : mark_words(value, out);
}
