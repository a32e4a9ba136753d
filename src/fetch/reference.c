#include "fetch/reference.h"

#include <ctype.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALPHANUMERIC LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { MAX_TAG = 128 };

static bool is_made_of(const char *text, const char *allowed)
{
    return *text && isalnum((unsigned char)*text) && !text[strspn(text, allowed)];
}

/* Ends `text` at `separator`, which may be NULL, and returns what followed it. */
static const char *cut_off(char *separator)
{
    if (!separator)
        return NULL;
    *separator = '\0';
    return separator + 1;
}

static bool split(char *name, struct reference *out)
{
    const char *digest = cut_off(strchr(name, '@')), *registry = DOCKER_HUB;
    size_t first = strcspn(name, "/");
    if (name[first] && (strcspn(name, ".:") < first || text_after(name, "localhost/"))) {
        registry = name;
        for (; *name != '/'; name++)
            *name = (char)tolower((unsigned char)*name);
        *name++ = '\0';
    }
    const char *tag = cut_off(strchr(name, ':'));
    bool is_hub = text_equal(registry, DOCKER_HUB) || text_equal(registry, "index." DOCKER_HUB);
    TEXT_COPY(out->registry, is_hub ? DOCKER_HUB : registry);
    TEXT_FORMAT(out->repository, "%s%s", is_hub && !strchr(name, '/') ? "library/" : "", name);
    TEXT_COPY(out->version, digest ? digest : tag ? tag : "latest");
    return is_made_of(registry, LOWER ".-:") && is_made_of(name, LOWER "._-/") &&
           !strstr(name, "/.") && !strstr(name, "//") && !text_ends_with(name, "/") &&
           (!digest || digest_is_valid(digest)) &&
           (!tag || (strlen(tag) <= MAX_TAG &&
                     is_made_of(tag + (*tag == '_' && tag[1]), ALPHANUMERIC "._-")));
}

int reference_parse(const char *text, struct reference *out, struct err *e)
{
    char name[256], shown[128];
    if (!TEXT_COPY(name, text) || !split(name, out))
        return err_bad_request(e,
                               "\"%s\" is no image reference, which is "
                               "[REGISTRY/]NAME[:TAG][@DIGEST] with NAME in lower case",
                               text_escape(shown, sizeof shown, text, strlen(text)));
    return 0;
}
