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

static bool parse_with(const struct unit *units, size_t count, const char *text, uint64_t *out)
{
    char digits[21];
    size_t length = strspn(text, "0123456789");
    if (length >= sizeof digits)
        return false;
    text_copy(digits, length + 1, text);
    if (!text_to_u64(digits, out))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(text + length, units[i].suffix) == 0)
            return !__builtin_mul_overflow(*out, units[i].factor, out) && *out <= INT64_MAX;
    }
    return *out == 0 && text[length] == '\0';
}

int size_parse(const char *text, uint64_t *bytes, struct err *e)
{
    static const struct unit units[] = {
        {"", 1},      {"B", 1},    {"K", KIB},   {"KB", KIB},  {"KiB", KIB},
        {"M", MIB},   {"MB", MIB}, {"MiB", MIB}, {"G", GIB},   {"GB", GIB},
        {"GiB", GIB}, {"T", TIB},  {"TB", TIB},  {"TiB", TIB},
    };
    if (!parse_with(units, COUNT_OF(units), text, bytes))
        return err_set(e, -EINVAL, "\"%s\" is not a size; write it like 512M or 4G", text);
    return 0;
}

int duration_parse(const char *text, int64_t *ms, struct err *e)
{
    static const struct unit units[] = {
        {"ms", 1}, {"s", SECOND_MS}, {"m", MINUTE_MS}, {"h", HOUR_MS}, {"d", DAY_MS},
    };
    uint64_t value = 0;
    if (!parse_with(units, COUNT_OF(units), text, &value))
        return err_set(e, -EINVAL, "\"%s\" is not a duration; write it like 30s, 5m, 2h or 7d",
                       text);
    *ms = (int64_t)value;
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
