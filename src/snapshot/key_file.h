/*
 * key_file.h: the keyring's file, and the keys that it holds. Private to the keyring.
 *
 *   {"version": 1, "macKey": HEX, "generations": [{"masterKey": HEX, "signingKey": HEX}, ...]}
 *
 * With "staged": true, the last generation is known but not yet used.
 */
#pragma once

#include <openssl/types.h>

#include "snapshot/keyring.h"

#define KEY_GENERATIONS_MAX 1024

/* A rotation adds one generation. Both of its keys go by the id of the signing key. */
struct key_generation {
    char id[KEY_ID_SIZE];
    uint8_t master[KEY_BYTES];
    EVP_PKEY *signing;
};

/* A set only ever grows, so a pointer to a generation stays valid. */
struct key_set {
    uint8_t mac_key[KEY_BYTES];
    size_t count, current;
    struct key_generation *generations[KEY_GENERATIONS_MAX];
};

const struct key_generation *key_set_find(const struct key_set *set, const char *id);
void key_set_wipe(struct key_set *set);

/* Adds the file's keys to `set`. Unless that is empty, they must be of the same installation. */
int key_file_merge(int dir_fd, struct key_set *set, struct err *e);
/*
 * Writes `set` durably, with a last generation that is newer than the current one: the one that is
 * staged, or else a new one. For an empty set it also makes the MAC key.
 */
int key_file_advance(int dir_fd, const struct key_set *set, bool only_stage, struct err *e);
