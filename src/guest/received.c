#include "guest/received.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/hex.h"

void received_add(struct received *r, const void *bytes, size_t length)
{
    if (!r->context && !r->failed)
        r->failed = !(r->context = EVP_MD_CTX_new()) || !EVP_DigestInit(r->context, EVP_sha256());
    r->failed = r->failed || !EVP_DigestUpdate(r->context, bytes, length);
    r->bytes += length;
}

json_t *received_describe(struct received *r)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char digits[HEX_SIZE(sizeof digest)];
    received_add(r, "", 0);
    if (r->failed || !EVP_DigestFinal(r->context, digest, NULL))
        return NULL;
    return json_pack("{ss+ sI}", "digest", "sha256:", hex_encode(digits, digest, sizeof digest),
                     "bytes", (json_int_t)r->bytes);
}

void received_free(struct received *r)
{
    EVP_MD_CTX_free(TAKE(r->context));
}
