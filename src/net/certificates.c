#include "net/certificates.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/id.h"
#include "base/text.h"
#include "net/domain.h"

#define LONGEST_COMMON_NAME 64

DEFINE_DROP(BIO *, BIO_free)
DEFINE_DROP(X509_EXTENSION *, X509_EXTENSION_free)

/* A proxy's certificate outlasts the longest session. */
static const struct profile {
    int days;
    const char *constraints, *usage;
} profiles[] = {
    [CERTIFICATE_ROOT] = {36500, "critical,CA:TRUE,pathlen:1", "critical,keyCertSign,cRLSign"},
    [CERTIFICATE_PROXY] = {2, "critical,CA:TRUE,pathlen:0", "critical,keyCertSign,cRLSign"},
    [CERTIFICATE_SERVER] = {2, "critical,CA:FALSE", "critical,digitalSignature"},
};

void certified_key_free(struct certified_key *certified)
{
    EVP_PKEY_free(TAKE(certified->key));
    X509_free(TAKE(certified->certificate));
}

static bool add_to_name(X509_NAME *name, const char *field, const char *text)
{
    return X509_NAME_add_entry_by_txt(name, field, MBSTRING_UTF8, (const uint8_t *)text, -1, -1, 0);
}

/* It is valid from a day ago, for a guest whose clock is behind. */
static bool describe(X509 *certificate, const char *name, int days)
{
    X509_NAME *subject = X509_get_subject_name(certificate);
    uint64_t serial;
    random_fill(&serial, sizeof serial);
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
           add_to_name(subject, "O", "Firsthand") &&
           (strlen(name) > LONGEST_COMMON_NAME || add_to_name(subject, "CN", name));
}

static bool extend(X509 *certificate, X509 *issuer, int id, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    AUTO(X509_EXTENSION_free_drop)
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, id, value);
    return extension && X509_add_ext(certificate, extension, -1);
}

static bool name_server(X509 *certificate, X509 *issuer, const char *name)
{
    char alternative[DOMAIN_SIZE + 4];
    return domain_is_valid(name) && TEXT_FORMAT(alternative, "DNS:%s", name) &&
           extend(certificate, issuer, NID_subject_alt_name, alternative) &&
           extend(certificate, issuer, NID_ext_key_usage, "serverAuth");
}

int certificate_issue(enum certificate_use use, const char *name,
                      const struct certified_key *issuer, struct certified_key *out, struct err *e)
{
    const struct profile *profile = &profiles[use];
    AUTO(certified_key_free) struct certified_key made = {EVP_EC_gen("P-256"), X509_new()};
    X509 *own = made.certificate, *above = issuer ? issuer->certificate : own;
    if (!made.key || !own || !describe(own, name, profile->days) ||
        !X509_set_issuer_name(own, X509_get_subject_name(above)) ||
        !X509_set_pubkey(own, made.key) ||
        !extend(own, above, NID_basic_constraints, profile->constraints) ||
        !extend(own, above, NID_key_usage, profile->usage) ||
        !extend(own, above, NID_subject_key_identifier, "hash") ||
        !extend(own, above, NID_authority_key_identifier, "keyid:always") ||
        (use == CERTIFICATE_SERVER && !name_server(own, above, name)) ||
        !X509_sign(own, issuer ? issuer->key : made.key, EVP_sha256()))
        return err_set(e, -EIO, "OpenSSL cannot make a certificate");
    *out = (struct certified_key){TAKE(made.key), TAKE(made.certificate)};
    return 0;
}

static json_t *text_in(BIO *memory)
{
    char *bytes = NULL;
    size_t length = (size_t)BIO_get_mem_data(memory, &bytes);
    return json_stringn(bytes, length);
}

static BIO *over_text(const json_t *text)
{
    return BIO_new_mem_buf(json_string_value(text), (int)json_string_length(text));
}

json_t *private_key_to_json(const EVP_PKEY *key)
{
    AUTO(BIO_free_drop) BIO *pem = BIO_new(BIO_s_mem());
    return pem && PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL) ? text_in(pem)
                                                                                : NULL;
}

EVP_PKEY *private_key_from_json(const json_t *text)
{
    AUTO(BIO_free_drop) BIO *pem = over_text(text);
    return pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, "") : NULL;
}

json_t *certified_key_to_json(const struct certified_key *certified)
{
    AUTO(BIO_free_drop) BIO *pem = BIO_new(BIO_s_mem());
    if (!pem || !PEM_write_bio_X509(pem, certified->certificate))
        return NULL;
    return json_pack("{so so}", "key", private_key_to_json(certified->key), "certificate",
                     text_in(pem));
}

int certified_key_from_json(const json_t *object, struct certified_key *out, struct err *e)
{
    AUTO(BIO_free_drop) BIO *pem = over_text(json_object_get(object, "certificate"));
    out->key = private_key_from_json(json_object_get(object, "key"));
    out->certificate = pem ? PEM_read_bio_X509(pem, NULL, NULL, "") : NULL;
    return out->key && out->certificate ? 0 : err_set(e, -EBADMSG, "a certified key is malformed");
}
