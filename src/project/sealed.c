/* A sealed value is the text "v1.<version of the data key>.<what sealing.h writes>". */
#include "project/sealed.h"

#include <string.h>

#include "base/text.h"
#include "snapshot/sealing.h"

#define PREFIX "v1."

struct value_key {
    uint32_t version;
    uint8_t bytes[KEY_BYTES];
    struct buf context;
};

static void value_key_wipe(struct value_key *key)
{
    explicit_bzero(key->bytes, sizeof key->bytes);
    buf_free(&key->context);
}

/*
 * A version of 0 becomes the latest. Disk servers get the data key, so the key for values is
 * derived from it with one that never leaves the daemon.
 */
static int derive(struct service *service, const struct project_row *project, const char *purpose,
                  struct value_key *key, struct err *e)
{
    AUTO(data_keys_wipe) struct data_keys keys = {0};
    if (keyring_unwrap(service->keyring, project->id, project->wrapped_keys, &keys, e) < 0)
        return err_code(e);
    key->version = key->version ? key->version : keys.count;
    if (key->version > keys.count)
        return err_set(e, -EBADMSG, "the project has no data key %u", key->version);
    buf_format(&key->context, "firsthand sealed value v1 for %s: %s", project->id, purpose);
    if (buf_check(&key->context, e) < 0)
        return err_code(e);
    return keyring_mac(service->keyring, "sealed values", keys.key[key->version - 1], KEY_BYTES,
                       key->bytes, e);
}

int project_seal(struct service *service, const struct project_row *project, const char *purpose,
                 const json_t *value, struct buf *out, struct err *e)
{
    AUTO(value_key_wipe) struct value_key key = {0};
    AUTO(buf_wipe) struct buf plain = {0};
    json_append(&plain, value);
    if (buf_check(&plain, e) < 0 || derive(service, project, purpose, &key, e) < 0)
        return err_code(e);
    buf_format(out, PREFIX "%u.", key.version);
    return seal_to_text(key.bytes, key.context.bytes, plain.bytes, plain.length, out, e);
}

int project_unseal(struct service *service, const struct project_row *project, const char *purpose,
                   const char *text, json_t **out, struct err *e)
{
    AUTO(value_key_wipe) struct value_key key = {0};
    AUTO(buf_wipe) struct buf plain = {0};
    const char *digits = text ? text_after(text, PREFIX) : NULL;
    size_t length = digits ? strspn(digits, "0123456789") : 0;
    if (length < 1 || length > 2 || *digits == '0' || digits[length] != '.')
        return err_set(e, -EBADMSG, "the sealed text is malformed");
    key.version = (uint32_t)strtoul(digits, NULL, 10);
    if (derive(service, project, purpose, &key, e) < 0 ||
        unseal_text(key.bytes, key.context.bytes, digits + length + 1, &plain, e) < 0)
        return err_code(e);
    return json_parse(plain.bytes, plain.length, out, e) < 0 ? err_no_memory(e) : 0;
}
