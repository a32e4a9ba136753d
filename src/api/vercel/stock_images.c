#include "api/vercel/stock_images.h"

#include <string.h>

#include "base/text.h"

static bool is_version(const char *text)
{
    return *text >= '1' && *text <= '9' && !text[strspn(text, "0123456789.")];
}

struct image_alias stock_image_alias(const char *name)
{
    static const char *const tools[] = {"node", "python", "universal"};
    const char *short_name = name ? text_after(name, "vercel/sandbox/") : NULL;
    for (size_t i = 0; name && i < COUNT_OF(tools); i++) {
        struct image_alias alias = {.is_set = true};
        const char *rest = text_after(short_name ? short_name : name, tools[i]);
        if (!rest)
            continue;
        if (short_name && (!*rest || text_equal(rest, ":latest")))
            return alias;
        rest += *rest == ':';
        if (!text_equal(tools[i], "universal") && is_version(rest) &&
            TEXT_COPY(alias.tool, tools[i]) && TEXT_COPY(alias.version, rest))
            return alias;
    }
    return (struct image_alias){0};
}
