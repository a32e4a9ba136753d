/*
 * envelope.h: DSSE envelopes around in-toto statements, with exactly one signature.
 *
 * Trust: an envelope may come from anyone. Its payload is handed over only once it has verified.
 */
#pragma once

#include "snapshot/keyring.h"

#define STATEMENT_TYPE "https://in-toto.io/Statement/v1"

/* Both append to `out`. */
int envelope_sign(struct keyring *keyring, const char *key_id, const struct buf *payload,
                  struct buf *out, struct err *e);
int envelope_open(struct keyring *keyring, const char *envelope, char key_id[static KEY_ID_SIZE],
                  struct buf *out, struct err *e);
