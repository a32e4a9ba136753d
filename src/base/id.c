#include "base/id.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/hex.h"
#include "base/text.h"

enum { RANDOM_BYTES = 16, RANDOM_DIGITS = 2 * RANDOM_BYTES };

void random_fill(void *out, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = getrandom((char *)out + done, length - done, 0);
        if (got < 0 && errno != EINTR)
            abort();
        done += got > 0 ? (size_t)got : 0;
    }
}

void id_mint(char out[static ID_SIZE], const char *prefix)
{
    uint8_t random[RANDOM_BYTES];
    char digits[HEX_SIZE(RANDOM_BYTES)];
    random_fill(random, sizeof random);
    text_format(out, ID_SIZE, "%s_%s", prefix, hex_encode(digits, random, sizeof random));
}

bool id_is_valid(const char *text, const char *prefix)
{
    const char *rest = text_after(text, prefix);
    return rest && *rest == '_' && strspn(rest + 1, "0123456789abcdef") == RANDOM_DIGITS &&
           rest[1 + RANDOM_DIGITS] == '\0';
}

bool name_is_valid(const char *text)
{
    size_t length =
        strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-");
    return length > 0 && length < NAME_SIZE && text[length] == '\0';
}
