#include "image/digest.h"

#include <string.h>

#include "base/text.h"

#define PREFIX_LENGTH (sizeof("sha256:") - 1)

static const EVP_MD *algorithm_of(const char *text)
{
    if (!text)
        return NULL;
    const EVP_MD *algorithm = text_after(text, "sha256:")   ? EVP_sha256()
                              : text_after(text, "sha512:") ? EVP_sha512()
                                                            : NULL;
    uint8_t hash[EVP_MAX_MD_SIZE];
    if (!algorithm || !hex_decode(hash, (size_t)EVP_MD_get_size(algorithm), text + PREFIX_LENGTH))
        return NULL;
    return algorithm;
}

bool digest_is_valid(const char *text)
{
    return algorithm_of(text) != NULL;
}

int digest_start(struct digest *digest, const char *declared, struct err *e)
{
    const EVP_MD *algorithm = algorithm_of(declared);
    if (!algorithm)
        return err_set(e, -EINVAL, "a digest is not sha256 or sha512 in lower-case hexadecimal");
    *digest = (struct digest){.context = EVP_MD_CTX_new(), .declared = declared};
    if (!digest->context || !EVP_DigestInit_ex(digest->context, algorithm, NULL))
        return err_no_memory(e);
    return 0;
}

void digest_add(struct digest *digest, const void *bytes, size_t length)
{
    if (!EVP_DigestUpdate(digest->context, bytes, length))
        digest->failed = true;
}

int digest_check(struct digest *digest, const char *kind, struct err *e)
{
    uint8_t hash[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    char computed[HEX_SIZE(EVP_MAX_MD_SIZE)];
    if (digest->failed || !EVP_DigestFinal_ex(digest->context, hash, &length))
        return err_set(e, -EIO, "OpenSSL could not compute a digest");
    if (!text_equal(hex_encode(computed, hash, length), digest->declared + PREFIX_LENGTH))
        return err_set(e, -EBADMSG, "its %s is declared as %s, but its bytes give %.*s%s", kind,
                       digest->declared, (int)PREFIX_LENGTH, digest->declared, computed);
    return 0;
}

void digest_free(struct digest *digest)
{
    EVP_MD_CTX_free(TAKE(digest->context));
}
