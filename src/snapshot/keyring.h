/*
 * keyring.h: the installation's master and signing keys, and the data keys that they wrap.
 *
 * Trust:   the keys lie in files of their own, outside the database and the store.
 * Threads: safe to share, also during a rotation.
 */
#pragma once

#include "base/json.h"
#include "snapshot/format.h"

struct keyring;

/* Makes the first keys if the directory has none and `may_create` is set. Takes the descriptor. */
int keyring_open(int dir_fd, bool may_create, struct keyring **out, struct err *e);
void keyring_close(struct keyring *keyring);

/* Adds a new master key and a new signing key. The old ones go on unwrapping and verifying. */
int keyring_rotate(struct keyring *keyring, struct err *e);

/* The id of the first signing key: the same on every host of an installation, for ever. */
const char *keyring_identity(const struct keyring *keyring);

/* {"keys": [{"keyid", "algorithm": "ed25519", "publicKey": PEM, "current": bool}]} */
json_t *keyring_public_keys(struct keyring *keyring);

/* HMAC-SHA-256 under a key for `purpose` alone. A rotation does not change it. */
int keyring_mac(struct keyring *keyring, const char *purpose, const void *bytes, size_t length,
                uint8_t out[static HASH_BYTES], struct err *e);

/*
 * Appends to `out`, as text, the keys in `wrapped` (NULL for a new owner) plus one new version,
 * wrapped under the current master key and bound to `owner`.
 */
int keyring_add_data_key(struct keyring *keyring, const char *owner, const char *wrapped,
                         struct buf *out, struct err *e);
int keyring_unwrap(struct keyring *keyring, const char *owner, const char *wrapped,
                   struct data_keys *out, struct err *e);
