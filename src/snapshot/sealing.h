/* sealing.h: short values under AES-256-GCM, as the base64url of nonce, ciphertext and tag. */
#pragma once

#include "base/buf.h"
#include "snapshot/format.h"

/* Appends the text. `context` is authenticated, and is not a part of it. */
int seal_to_text(const uint8_t key[static KEY_BYTES], const char *context, const void *bytes,
                 size_t length, struct buf *out, struct err *e);
/* `out` must be empty. Fails with -EBADMSG if the text, the key or the context is another. */
int unseal_text(const uint8_t key[static KEY_BYTES], const char *context, const char *text,
                struct buf *out, struct err *e);

/* Frees a buffer that held a secret. */
void buf_wipe(struct buf *secret);
