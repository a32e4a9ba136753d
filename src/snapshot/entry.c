#include "snapshot/entry.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <string.h>

#include "base/scope.h"
#include "base/text.h"
#include "snapshot/compression.h"

#define NONCE_BYTES 12

enum entry_encoding { ENCODING_RAW, ENCODING_ZSTD };

DEFINE_DROP(EVP_CIPHER_CTX *, EVP_CIPHER_CTX_free)
DEFINE_DROP(EVP_KDF_CTX *, EVP_KDF_CTX_free)

/* The algorithms are looked up once, since OpenSSL would otherwise take a lock for every block. */
static struct algorithms {
    EVP_MD *sha256;
    EVP_CIPHER *aes_gcm;
    EVP_KDF *hkdf;
} fetched;

static void fetch_algorithms(void)
{
    fetched.sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    fetched.aes_gcm = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
    fetched.hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
}

static const struct algorithms *algorithms(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_algorithms);
    return &fetched;
}

static bool derive_key(const uint8_t *data_key, const struct pack_keys *keys, const char *purpose,
                       uint8_t out[static KEY_BYTES])
{
    char info[96];
    TEXT_FORMAT(info, "firsthand pack %d %s %s", PACK_FORMAT_VERSION, purpose, keys->owner);
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)data_key, KEY_BYTES),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, (void *)&keys->pack,
                                          sizeof keys->pack),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, info, strlen(info)),
        OSSL_PARAM_construct_end(),
    };
    AUTO(EVP_KDF_CTX_free_drop) EVP_KDF_CTX *kdf = EVP_KDF_CTX_new(algorithms()->hkdf);
    return kdf && EVP_KDF_derive(kdf, out, KEY_BYTES, parameters) == 1;
}

int pack_keys_derive(const struct owner *owner, uint32_t key_version, const struct pack_id *pack,
                     struct pack_keys *out, struct err *e)
{
    if (key_version == 0 || key_version > owner->keys.count)
        return err_set(e, -EBADMSG, "%s has no data key of version %u", owner->id, key_version);
    const uint8_t *data_key = owner->keys.key[key_version - 1];
    *out = (struct pack_keys){.pack = *pack};
    TEXT_COPY(out->owner, owner->id);
    if (!derive_key(data_key, out, "entries", out->entries) ||
        !derive_key(data_key, out, "index", out->index))
        return err_set(e, -EIO, "OpenSSL could not derive a pack's keys");
    return 0;
}

void pack_keys_wipe(struct pack_keys *keys)
{
    explicit_bzero(keys, sizeof *keys);
}

int entry_hash(const uint8_t *plain, uint8_t out[static HASH_BYTES], struct err *e)
{
    if (!EVP_Digest(plain, BLOCK_BYTES, out, NULL, algorithms()->sha256, NULL))
        return err_set(e, -EIO, "OpenSSL could not hash a block");
    return 0;
}

bool block_is_zero(const uint8_t block[static BLOCK_BYTES])
{
    return block[0] == 0 && memcmp(block, block + 1, BLOCK_BYTES - 1) == 0;
}

size_t entry_encode(enum entry_type type, const uint8_t *plain, uint8_t *out)
{
    /* What barely shrinks is not worth decompressing on every read. */
    size_t plain_length = entry_plain_bytes(type), worthwhile = plain_length - plain_length / 32;
    size_t length = compression_shrink(plain, plain_length, out + 1, worthwhile);
    out[0] = length == 0 ? ENCODING_RAW : ENCODING_ZSTD;
    if (out[0] == ENCODING_RAW) {
        length = plain_length;
        memcpy(out + 1, plain, length);
    }
    return length + ENTRY_OVERHEAD;
}

static bool decode(const uint8_t *body, size_t length, uint8_t *plain, size_t plain_length)
{
    if (body[0] == ENCODING_ZSTD)
        return compression_expand(body + 1, length - 1, plain, plain_length);
    if (body[0] != ENCODING_RAW || length - 1 != plain_length)
        return false;
    memcpy(plain, body + 1, plain_length);
    return true;
}

struct associated_data {
    uint8_t version, type;
    char owner[ID_SIZE];
    struct pack_id pack;
    uint8_t hash[HASH_BYTES];
};
_Static_assert(sizeof(struct associated_data) == 98, "this layout is part of the stored format");

/* Runs the cipher over `body` in place. The caller finishes, and handles the tag. */
static bool transform(EVP_CIPHER_CTX *cipher, bool sealing, const struct pack_keys *keys,
                      enum entry_type type, const struct ref *ref, uint8_t *body, size_t length)
{
    struct associated_data bound = {PACK_FORMAT_VERSION, (uint8_t)type, .pack = keys->pack};
    memcpy(bound.owner, keys->owner, strlen(keys->owner));
    memcpy(bound.hash, ref->hash, HASH_BYTES);
    uint32_t nonce[NONCE_BYTES / sizeof(uint32_t)] = {htole32(ref->locator.entry)};
    int done;
    return EVP_CipherInit_ex2(cipher, algorithms()->aes_gcm, keys->entries, (uint8_t *)nonce,
                              sealing, NULL) &&
           EVP_CipherUpdate(cipher, NULL, &done, (uint8_t *)&bound, sizeof bound) &&
           EVP_CipherUpdate(cipher, body, &done, body, (int)length);
}

int entry_seal(const struct pack_keys *keys, enum entry_type type, const struct ref *ref,
               uint8_t *entry, size_t length, struct err *e)
{
    AUTO(EVP_CIPHER_CTX_free_drop) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    size_t body = length - ENTRY_TAG_BYTES;
    int done;
    if (!cipher || !transform(cipher, true, keys, type, ref, entry, body) ||
        !EVP_CipherFinal_ex(cipher, entry + body, &done) ||
        !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, ENTRY_TAG_BYTES, entry + body))
        return err_set(e, -EIO, "OpenSSL could not seal an entry");
    return 0;
}

int entry_open(const struct pack_keys *keys, enum entry_type type, const struct ref *ref,
               uint8_t *entry, size_t length, uint8_t *plain, struct err *e)
{
    uint32_t number = ref->locator.entry;
    if (length <= ENTRY_OVERHEAD || length > ENTRY_MAX_BYTES)
        return err_set(e, -EBADMSG, "entry %u has an impossible length", number);
    AUTO(EVP_CIPHER_CTX_free_drop) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    size_t body = length - ENTRY_TAG_BYTES;
    int done;
    if (!cipher || !transform(cipher, false, keys, type, ref, entry, body) ||
        !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, ENTRY_TAG_BYTES, entry + body))
        return err_set(e, -EIO, "OpenSSL could not open an entry");
    if (!EVP_CipherFinal_ex(cipher, entry + body, &done))
        return err_set(e, -EBADMSG, "entry %u has been altered", number);
    if (!decode(entry, body, plain, entry_plain_bytes(type)))
        return err_set(e, -EBADMSG, "entry %u cannot be decoded", number);

    /* The seal is not enough: every disk server that uses an image holds that image's key. */
    uint8_t hash[HASH_BYTES];
    if (entry_hash(plain, hash, e) < 0)
        return err_code(e);
    if (memcmp(hash, ref->hash, HASH_BYTES) != 0)
        return err_set(e, -EBADMSG, "entry %u does not match its hash", number);
    return 0;
}
