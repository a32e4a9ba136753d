/*
 * received.h: the host's own count and SHA-256 of bytes that a guest sent.
 *
 * Trust: the guest chose the bytes. The digest says what the host received, not that it is true.
 */
#pragma once

#include <openssl/types.h>

#include "base/json.h"

/* Zero-initialised means that nothing has come. */
struct received {
    EVP_MD_CTX *context;
    uint64_t bytes;
    bool failed;
};

void received_add(struct received *received, const void *bytes, size_t length);
/* Ends the digest. Returns {"digest": "sha256:<hex>", "bytes": N}, or NULL on failure. */
json_t *received_describe(struct received *received);
void received_free(struct received *received);
