#include "api/e2b/reference.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "catalog/images.h"

#define TAG_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

enum { MAX_NAME = 150, MAX_TAG = 100 };

bool e2b_reference_split(const char *text, struct e2b_reference *out)
{
    struct err malformed;
    if (image_check_name(text, &malformed) < 0)
        return false;
    /* A colon also comes before a registry's port, and within a digest. */
    const char *colon = strrchr(text, ':');
    bool has_tag = colon && colon > text && colon[1] && !strchr(colon, '/') && !strchr(text, '@');
    TEXT_FORMAT(out->name, "%.*s", (int)(has_tag ? (size_t)(colon - text) : strlen(text)), text);
    TEXT_COPY(out->tag, has_tag ? colon + 1 : "");
    return true;
}

int e2b_reference_read_new(const char *text, struct e2b_reference *out, struct err *e)
{
    if (!e2b_reference_split(text, out) || strpbrk(out->name, ":@") || *out->name == '.' ||
        strlen(out->name) > MAX_NAME)
        return err_bad_request(e,
                               "a template's name is 1 to %d letters, digits and \"._-/\", and "
                               "perhaps \":tag\"",
                               MAX_NAME);
    return 0;
}

int e2b_image_name(const char *name, const char *tag, char out[static IMAGE_NAME_SIZE],
                   struct err *e)
{
    size_t length = strspn(tag, TAG_CHARACTERS);
    bool is_bare = text_equal(tag, E2B_DEFAULT_TAG) || text_equal(tag, "latest");
    if (length == 0 || length > MAX_TAG || tag[length] ||
        !text_format(out, IMAGE_NAME_SIZE, "%s%s%s", name, is_bare ? "" : ":", is_bare ? "" : tag))
        return err_bad_request(e, "a tag is 1 to %d letters, digits and \"._-\"", MAX_TAG);
    return 0;
}
