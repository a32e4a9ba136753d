/* digest.h: compares bytes with the digest that an image declares for them, "sha256:<hex>". */
#pragma once

#include <openssl/evp.h>

#include "base/hex.h"
#include "base/scope.h"
#include "image/spool.h"

#define DIGEST_TEXT_SIZE (sizeof("sha512:") + HEX_SIZE(EVP_MAX_MD_SIZE))

struct digest {
    EVP_MD_CTX *context;
    const char *declared; /* the caller's */
    bool failed;
};

/* A valid digest is SHA-256 or SHA-512 in lower case, and so is safe in a path or a message. */
bool digest_is_valid(const char *text);

int digest_start(struct digest *digest, const char *declared, struct err *e);
void digest_add(struct digest *digest, const void *bytes, size_t length);
/* Returns -EBADMSG on a mismatch. `kind` names the digest in the message. */
int digest_check(struct digest *digest, const char *kind, struct err *e);
void digest_free(struct digest *digest);
#define AUTO_DIGEST AUTO(digest_free)
