/*
 * certificates.h: the certificates with which the proxy ends a guest's TLS.
 *
 * A project's root signs one certificate for each proxy, and that signs one for each server name.
 * So the root's key stays in the daemon.
 */
#pragma once

#include <openssl/x509.h>

#include "base/json.h"

DEFINE_DROP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_DROP(X509 *, X509_free)

struct certified_key {
    EVP_PKEY *key;
    X509 *certificate;
};

void certified_key_free(struct certified_key *certified);

enum certificate_use { CERTIFICATE_ROOT, CERTIFICATE_PROXY, CERTIFICATE_SERVER };

/* Makes a key and its certificate. `name` is a server's or a label, and a root has no issuer. */
int certificate_issue(enum certificate_use use, const char *name,
                      const struct certified_key *issuer, struct certified_key *out, struct err *e);

/* These write and read {"key": PEM, "certificate": PEM}. */
json_t *certified_key_to_json(const struct certified_key *certified);
int certified_key_from_json(const json_t *object, struct certified_key *out, struct err *e);

/* These write and read a private key as PEM, and return NULL if they cannot. */
json_t *private_key_to_json(const EVP_PKEY *key);
EVP_PKEY *private_key_from_json(const json_t *text);
