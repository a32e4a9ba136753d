#include "snapshot/sealing.h"

#include <openssl/evp.h>
#include <string.h>

#include "base/base64.h"

enum { NONCE_BYTES = 12, TAG_BYTES = 16 };

DEFINE_DROP(EVP_CIPHER_CTX *, EVP_CIPHER_CTX_free)

void buf_wipe(struct buf *secret)
{
    if (secret->bytes)
        explicit_bzero(secret->bytes, secret->capacity);
    buf_free(secret);
}

static EVP_CIPHER_CTX *start_cipher(const uint8_t *key, const uint8_t *nonce, const char *context,
                                    bool sealing)
{
    int count = 0;
    AUTO(EVP_CIPHER_CTX_free_drop) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool started =
        cipher && EVP_CipherInit(cipher, EVP_aes_256_gcm(), key, nonce, sealing) == 1 &&
        EVP_CipherUpdate(cipher, NULL, &count, (const uint8_t *)context, (int)strlen(context)) == 1;
    return started ? TAKE(cipher) : NULL;
}

int seal_to_text(const uint8_t key[static KEY_BYTES], const char *context, const void *bytes,
                 size_t length, struct buf *out, struct err *e)
{
    AUTO_BUF struct buf sealed = {0};
    uint8_t *nonce = buf_extend(&sealed, NONCE_BYTES + length + TAG_BYTES);
    if (!nonce)
        return err_no_memory(e);
    uint8_t *body = nonce + NONCE_BYTES, *tag = body + length;
    int count = 0;
    random_fill(nonce, NONCE_BYTES);
    AUTO(EVP_CIPHER_CTX_free_drop) EVP_CIPHER_CTX *cipher = start_cipher(key, nonce, context, true);
    if (!cipher || EVP_CipherUpdate(cipher, body, &count, bytes, (int)length) != 1 ||
        EVP_CipherFinal_ex(cipher, tag, &count) != 1 ||
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, tag) != 1)
        return err_set(e, -EIO, "OpenSSL cannot seal");
    base64_encode(out, BASE64_URL, sealed.bytes, sealed.length);
    return buf_check(out, e);
}

int unseal_text(const uint8_t key[static KEY_BYTES], const char *context, const char *text,
                struct buf *out, struct err *e)
{
    AUTO_BUF struct buf sealed = {0};
    bool is_base64 = base64_decode(&sealed, BASE64_URL, text, strlen(text));
    if (buf_check(&sealed, e) < 0)
        return err_code(e);
    if (!is_base64 || sealed.length <= NONCE_BYTES + TAG_BYTES)
        return err_set(e, -EBADMSG, "the sealed text is malformed");
    size_t length = sealed.length - NONCE_BYTES - TAG_BYTES;
    uint8_t *nonce = (uint8_t *)sealed.bytes, *tag = nonce + NONCE_BYTES + length;
    uint8_t *plain = buf_extend(out, length);
    int count = 0;
    AUTO(EVP_CIPHER_CTX_free_drop)
    EVP_CIPHER_CTX *cipher = start_cipher(key, nonce, context, false);
    if (!plain)
        return err_no_memory(e);
    if (!cipher || EVP_CipherUpdate(cipher, plain, &count, nonce + NONCE_BYTES, (int)length) != 1 ||
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, tag) != 1)
        return err_set(e, -EIO, "OpenSSL cannot unseal");
    if (EVP_CipherFinal_ex(cipher, tag, &count) == 1)
        return 0;
    buf_truncate(out, 0);
    return err_set(e, -EBADMSG, "the sealed text was altered, or belongs to another owner");
}
