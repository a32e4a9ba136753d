#include "base/units.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"

struct unit {
    const char *suffix;
    uint64_t factor;
};

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Moves past a run of at most `most` digits. */
static bool take_digits(const char **text, size_t most, uint64_t *out)
{
    char digits[21];
    size_t length = strspn(*text, DIGITS);
    if (length > most)
        return false;
    text_copy(digits, length + 1, *text);
    *text += length;
    return text_to_u64(digits, out);
}

/* Moves past a unit and the spaces around it. Returns its factor, or 0 if it is none of these. */
static uint64_t take_unit(const char **text, const struct unit *units)
{
    const char *word = *text + strspn(*text, " ");
    size_t length = strspn(word, LETTERS);
    *text = word + length + strspn(word + length, " ");
    for (; units->suffix; units++) {
        if (strlen(units->suffix) == length && strncasecmp(word, units->suffix, length) == 0)
            return units->factor;
    }
    return 0;
}

/*
 * Moves past a number and its unit, such as "1.5 G", and adds it to `total`. Returns the unit's
 * factor, or 0 for a mistake. A fraction is rounded up, since 0 often means "never" or "none".
 */
static uint64_t add_term(const char **text, const struct unit *units, uint64_t *total)
{
    uint64_t whole, fraction = 0, scale = 1, amount;
    if (!take_digits(text, 20, &whole))
        return 0;
    if (**text == '.') {
        const char *start = ++*text;
        /* With six digits, the product below fits in 64 bits. */
        if (!take_digits(text, 6, &fraction))
            return 0;
        for (; start < *text; start++)
            scale *= 10;
    }
    uint64_t factor = take_unit(text, units);
    bool overflows =
        __builtin_mul_overflow(whole, factor, &amount) ||
        __builtin_add_overflow(amount, (fraction * factor + scale - 1) / scale, &amount) ||
        __builtin_add_overflow(*total, amount, total) || *total > INT64_MAX;
    return overflows || (factor == 1 && scale > 1) ? 0 : factor;
}

int size_parse(const char *text, uint64_t *bytes, struct err *e)
{
    static const struct unit units[] = {
        {"", 1},      {"B", 1},    {"K", KIB},   {"KB", KIB},  {"Ki", KIB},
        {"KiB", KIB}, {"M", MIB},  {"MB", MIB},  {"Mi", MIB},  {"MiB", MIB},
        {"G", GIB},   {"GB", GIB}, {"Gi", GIB},  {"GiB", GIB}, {"T", TIB},
        {"TB", TIB},  {"Ti", TIB}, {"TiB", TIB}, {0},
    };
    const char *rest = text;
    *bytes = 0;
    if (!add_term(&rest, units, bytes) || *rest)
        return err_set(e, -EINVAL, "\"%s\" is not a size; write it like 512M, 1.5G or 4 GB", text);
    return 0;
}

int duration_parse(const char *text, int64_t *ms, struct err *e)
{
    static const struct unit units[] = {
        {"ms", 1},          {"s", SECOND_MS}, {"sec", SECOND_MS}, {"m", MINUTE_MS},
        {"min", MINUTE_MS}, {"h", HOUR_MS},   {"d", DAY_MS},      {0},
    };
    uint64_t total = 0, previous = UINT64_MAX;
    bool is_zero = *text && !text[strspn(text, "0")];
    for (const char *rest = text; !is_zero && (*rest || rest == text);) {
        uint64_t factor = add_term(&rest, units, &total);
        if (!factor || factor >= previous)
            return err_set(e, -EINVAL,
                           "\"%s\" is not a duration; write it like 30s, 5m, 1h30m or 7d", text);
        previous = factor;
    }
    *ms = (int64_t)total;
    return 0;
}

const char *size_format(char out[static UNITS_TEXT_SIZE], uint64_t bytes)
{
    static const struct unit units[] = {{"TiB", TIB}, {"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (bytes >= units[i].factor) {
            text_format(out, UNITS_TEXT_SIZE, "%.1f %s", (double)bytes / (double)units[i].factor,
                        units[i].suffix);
            return out;
        }
    }
    text_format(out, UNITS_TEXT_SIZE, "%" PRIu64 " B", bytes);
    return out;
}
