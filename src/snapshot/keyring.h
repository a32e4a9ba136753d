/*
 * keyring.h: the installation's master and signing keys, and the data keys that they wrap.
 *
 * Trust:   the keys lie in a file of their own, outside the database and the store.
 * Hosts:   a replaced key file is noticed without a restart, so a rotation spreads by copying it.
 *          A key that was once loaded is never forgotten.
 * Threads: safe to share, also during a rotation.
 */
#pragma once

#include "base/json.h"
#include "snapshot/format.h"

#define KEYRING_FILE "keyring.json"
#define KEY_ID_SIZE 65 /* the SHA-256 of a public key's DER form, in hex */
#define SIGNATURE_BYTES 64

struct keyring;

struct signature {
    char key_id[KEY_ID_SIZE];
    uint8_t bytes[SIGNATURE_BYTES];
};

/* Makes the first keys if the directory has none and `may_create` is set. Takes the descriptor. */
int keyring_open(int dir_fd, bool may_create, struct keyring **out, struct err *e);
void keyring_close(struct keyring *keyring);
DEFINE_DROP(struct keyring *, keyring_close)

/* Adds a new master key and a new signing key. The old ones go on unwrapping and verifying. */
int keyring_rotate(struct keyring *keyring, struct err *e);
/* Makes the keys of the next rotation now, so that other hosts can have them before any is used. */
int keyring_stage(struct keyring *keyring, char id[static KEY_ID_SIZE], struct err *e);

/* Returns the first signing key's id, which is the same on every host of an installation. */
const char *keyring_identity(const struct keyring *keyring);

/* {"keys": [{"keyid", "algorithm": "ed25519", "publicKey": PEM, "current": bool}]} */
json_t *keyring_public_keys(struct keyring *keyring);

/* The id of the current signing key. The text lasts as long as the keyring. */
const char *keyring_current_key(struct keyring *keyring);

/* These use Ed25519, under the key that `signature` names. Verifying fails with -EBADMSG. */
int keyring_sign(struct keyring *keyring, const void *bytes, size_t length,
                 struct signature *signature, struct err *e);
int keyring_verify(struct keyring *keyring, const void *bytes, size_t length,
                   const struct signature *signature, struct err *e);

/* Computes HMAC-SHA-256 under a key for `purpose` alone, which no rotation changes. */
int keyring_mac(struct keyring *keyring, const char *purpose, const void *bytes, size_t length,
                uint8_t out[static HASH_BYTES], struct err *e);

/*
 * Appends to `out`, as text, the keys in `wrapped` (NULL for a new owner) plus one new version,
 * wrapped under the current master key and bound to `owner`.
 */
int keyring_add_data_key(struct keyring *keyring, const char *owner, const char *wrapped,
                         struct buf *out, struct err *e);
/* Returns -EBADMSG if the keys were altered, or wrapped for another owner or installation. */
int keyring_unwrap(struct keyring *keyring, const char *owner, const char *wrapped,
                   struct data_keys *out, struct err *e);
void data_keys_wipe(struct data_keys *keys);
