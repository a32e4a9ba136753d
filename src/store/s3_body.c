#include "store/s3_body.h"

#include <openssl/evp.h>
#include <openssl/md5.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/scope.h"

enum { STEP_BYTES = 64 << 10 };

DEFINE_DROP(EVP_MD_CTX *, EVP_MD_CTX_free)

ssize_t s3_body_read(const struct s3_body *body, size_t offset, void *out, size_t size)
{
    size_t length = MIN(size, body->length - offset);
    if (body->bytes)
        memcpy(out, (const char *)body->bytes + offset, length);
    else if (length > 0 && io_read_at(body->fd, out, length, offset) < 0)
        return -1;
    return (ssize_t)length;
}

/*
 * A bucket with Object Lock refuses an upload that has no checksum besides the signature's. MD5 is
 * the one that every S3 server accepts, and nothing of ours relies on it.
 */
int s3_body_checksums(const struct s3_body *body, struct s3_checksums *out, struct err *e)
{
    AUTO(EVP_MD_CTX_free_drop) EVP_MD_CTX *sha256 = EVP_MD_CTX_new();
    AUTO(EVP_MD_CTX_free_drop) EVP_MD_CTX *md5 = EVP_MD_CTX_new();
    uint8_t step[STEP_BYTES], sha256_digest[SHA256_DIGEST_LENGTH], md5_digest[MD5_DIGEST_LENGTH];
    bool hashed = sha256 && md5 && EVP_DigestInit_ex(sha256, EVP_sha256(), NULL) &&
                  EVP_DigestInit_ex(md5, EVP_md5(), NULL);
    for (size_t offset = 0; hashed && offset < body->length; offset += sizeof step) {
        ssize_t length = s3_body_read(body, offset, step, sizeof step);
        if (length < 0)
            return err_sys(e, "reading a part from the cache directory");
        hashed = EVP_DigestUpdate(sha256, step, (size_t)length) &&
                 EVP_DigestUpdate(md5, step, (size_t)length);
    }
    if (!hashed || !EVP_DigestFinal_ex(sha256, sha256_digest, NULL) ||
        !EVP_DigestFinal_ex(md5, md5_digest, NULL))
        return err_set(e, -EIO, "OpenSSL cannot compute SHA-256 and MD5");
    hex_encode(out->sha256, sha256_digest, sizeof sha256_digest);
    EVP_EncodeBlock((uint8_t *)out->md5, md5_digest, sizeof md5_digest);
    return 0;
}
