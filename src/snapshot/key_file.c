#include "snapshot/key_file.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <openssl/x509.h>
#include <string.h>

#include "base/file.h"
#include "base/hex.h"
#include "base/text.h"
#include "base/units.h"

#define KEY_FILE_VERSION 1
#define KEY_FILE_LIMIT MIB

static void generation_free(struct key_generation *generation)
{
    EVP_PKEY_free(generation->signing);
    explicit_bzero(generation, sizeof *generation);
    free(generation);
}
DEFINE_DROP(struct key_generation *, generation_free)

void key_set_wipe(struct key_set *set)
{
    while (set->count > 0)
        generation_free_drop(&set->generations[--set->count]);
    explicit_bzero(set->mac_key, sizeof set->mac_key);
}

const struct key_generation *key_set_find(const struct key_set *set, const char *id)
{
    for (size_t i = 0; i < set->count; i++) {
        if (text_equal(set->generations[i]->id, id))
            return set->generations[i];
    }
    return NULL;
}

static void secret_text_free(struct buf *text)
{
    if (text->bytes)
        explicit_bzero(text->bytes, text->capacity);
    buf_free(text);
}

static bool read_key(const json_t *object, const char *name, uint8_t out[static KEY_BYTES])
{
    const char *digits = json_text(object, name);
    return digits && hex_decode(out, KEY_BYTES, digits);
}

static bool name_generation(struct key_generation *generation)
{
    uint8_t *der = NULL, digest[HASH_BYTES];
    int length = i2d_PUBKEY(generation->signing, &der);
    bool named = length > 0 && SHA256(der, (size_t)length, digest);
    if (named)
        hex_encode(generation->id, digest, sizeof digest);
    OPENSSL_free(der);
    return named;
}

static int parse_generation(const json_t *entry, struct key_generation **out, struct err *e)
{
    uint8_t seed[KEY_BYTES];
    AUTO(generation_free_drop) struct key_generation *generation = calloc(1, sizeof *generation);
    if (!generation)
        return err_no_memory(e);
    if (!read_key(entry, "masterKey", generation->master) || !read_key(entry, "signingKey", seed))
        return err_set(e, -EBADMSG, "each generation needs a masterKey and a signingKey");
    generation->signing = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, seed, sizeof seed);
    explicit_bzero(seed, sizeof seed);
    if (!generation->signing || !name_generation(generation))
        return err_set(e, -EIO, "OpenSSL cannot load an Ed25519 key");
    *out = TAKE(generation);
    return 0;
}

static int parse_set(const struct buf *text, struct key_set *out, struct err *e)
{
    AUTO_JSON json_t *file = NULL;
    /* The parser's own message would quote the keys. */
    if (json_parse(buf_text(text), text->length, &file, e) < 0)
        return err_set(e, -EBADMSG, "it is not valid JSON");
    if (json_int(file, "version") != KEY_FILE_VERSION)
        return err_set(e, -EBADMSG, "this Firsthand reads only version %d", KEY_FILE_VERSION);
    const json_t *entries = json_object_get(file, "generations");
    size_t count = json_array_size(entries);
    if (!read_key(file, "macKey", out->mac_key) || count == 0 || count > KEY_GENERATIONS_MAX)
        return err_set(e, -EBADMSG, "it needs a macKey and 1 to %d generations",
                       KEY_GENERATIONS_MAX);
    out->current = count > 1 && json_flag(file, "staged") ? count - 2 : count - 1;
    for (; out->count < count; out->count++) {
        if (parse_generation(json_array_get(entries, out->count), &out->generations[out->count],
                             e) < 0)
            return err_code(e);
    }
    return 0;
}

static int move_new_generations(struct key_set *from, struct key_set *to, struct err *e)
{
    if (to->count == 0)
        memcpy(to->mac_key, from->mac_key, sizeof to->mac_key);
    else if (!text_equal(to->generations[0]->id, from->generations[0]->id))
        return err_set(e, -EBADMSG, "it belongs to another installation");

    const char *current = from->generations[from->current]->id;
    for (size_t i = 0; i < from->count; i++) {
        if (key_set_find(to, from->generations[i]->id))
            continue;
        if (to->count == KEY_GENERATIONS_MAX)
            return err_set(e, -E2BIG, "there are over %d generations", KEY_GENERATIONS_MAX);
        to->generations[to->count++] = TAKE(from->generations[i]);
    }
    /* The current generation never moves backwards, whatever file is put back. */
    for (size_t i = to->current; i < to->count; i++) {
        if (text_equal(to->generations[i]->id, current))
            to->current = i;
    }
    return 0;
}

int key_file_merge(int dir_fd, struct key_set *set, struct err *e)
{
    AUTO(secret_text_free) struct buf text = {0};
    AUTO(key_set_wipe) struct key_set found = {0};
    if (file_read(dir_fd, KEYRING_FILE, KEY_FILE_LIMIT, &text, e) < 0)
        return err_code(e);
    if (parse_set(&text, &found, e) < 0 || move_new_generations(&found, set, e) < 0)
        return err_wrap(e, "reading " KEYRING_FILE);
    return 0;
}

/* A NULL key stands for a new one. */
static void add_key(struct buf *text, const char *name, const uint8_t *key)
{
    uint8_t fresh[KEY_BYTES];
    char digits[HEX_SIZE(KEY_BYTES)];
    if (!key)
        random_fill(fresh, sizeof fresh);
    buf_format(text, "\"%s\": \"", name);
    buf_add_text(text, hex_encode(digits, key ? key : fresh, KEY_BYTES));
    buf_add_text(text, "\"");
    explicit_bzero(fresh, sizeof fresh);
    explicit_bzero(digits, sizeof digits);
}

static void add_generation(struct buf *text, const uint8_t *master, const uint8_t *seed)
{
    buf_add_text(text, "  {");
    add_key(text, "masterKey", master);
    buf_add_text(text, ",\n   ");
    add_key(text, "signingKey", seed);
    buf_add_text(text, "}");
}

int key_file_advance(int dir_fd, const struct key_set *set, bool only_stage, struct err *e)
{
    AUTO(secret_text_free) struct buf text = {0};
    bool has_staged = set->current + 1 < set->count;
    if (!has_staged && set->count == KEY_GENERATIONS_MAX)
        return err_set(e, -E2BIG, "the keyring holds its limit of %d keys", KEY_GENERATIONS_MAX);
    buf_format(&text, "{\"version\": %d,%s\n ", KEY_FILE_VERSION,
               only_stage ? " \"staged\": true," : "");
    add_key(&text, "macKey", set->count > 0 ? set->mac_key : NULL);
    buf_add_text(&text, ",\n \"generations\": [\n");
    for (size_t i = 0; i < set->count; i++) {
        uint8_t seed[KEY_BYTES];
        size_t length = sizeof seed;
        if (EVP_PKEY_get_raw_private_key(set->generations[i]->signing, seed, &length) != 1)
            return err_set(e, -EIO, "OpenSSL cannot export an Ed25519 key");
        add_generation(&text, set->generations[i]->master, seed);
        explicit_bzero(seed, sizeof seed);
        buf_add_text(&text, has_staged && i + 1 == set->count ? "" : ",\n");
    }
    if (!has_staged)
        add_generation(&text, NULL, NULL);
    buf_add_text(&text, "]}\n");
    if (buf_check(&text, e) < 0)
        return err_code(e);
    return file_replace(dir_fd, KEYRING_FILE, text.bytes, text.length, 0600, e);
}
