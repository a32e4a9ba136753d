#include "snapshot/layout.h"

#include <sys/param.h>

#include "base/hex.h"
#include "base/text.h"

int64_t layout_object_cost(uint64_t size)
{
    return (int64_t)roundup(size, OBJECT_PAGE_BYTES);
}

static const char *key_under(char out[static STORE_KEY_SIZE], const char *owner, const char *folder,
                             const char *name)
{
    const char *kind = id_is_valid(owner, ID_IMAGE) ? "images" : "projects";
    text_format(out, STORE_KEY_SIZE, "%s/%s/%s%s", kind, owner, folder, name);
    return out;
}

const char *layout_owner_prefix(char out[static STORE_KEY_SIZE], const char *owner)
{
    return key_under(out, owner, "", "");
}

const char *layout_packs_prefix(char out[static STORE_KEY_SIZE], const char *owner)
{
    return key_under(out, owner, "packs/", "");
}

const char *layout_pack_key(char out[static STORE_KEY_SIZE], const char *owner,
                            const struct pack_id *pack)
{
    char name[HEX_SIZE(sizeof *pack)];
    return key_under(out, owner, "packs/", hex_encode(name, pack, sizeof *pack));
}

const char *layout_tag_key(char out[static STORE_KEY_SIZE], const char *owner, struct pack_tag tag)
{
    char name[HEX_SIZE(sizeof tag)];
    return key_under(out, owner, "packs/", hex_encode(name, &tag, sizeof tag));
}

const char *layout_record_key(char out[static STORE_KEY_SIZE], const char *owner, const char *id)
{
    if (id_is_valid(owner, ID_IMAGE))
        return key_under(out, owner, "", "record");
    return key_under(out, owner, "snapshots/", id);
}

bool layout_parse_pack_key(const char *key, const char *owner, struct pack_id *out)
{
    char prefix[STORE_KEY_SIZE];
    const char *name = text_after(key, layout_packs_prefix(prefix, owner));
    return name && hex_decode(out, sizeof *out, name);
}
