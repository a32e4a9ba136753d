#include "daemon/certificate.h"

#include <openssl/pem.h>

#include "base/log.h"

DEFINE_DROP(BIO *, BIO_free_all)
DEFINE_DROP(X509 *, X509_free)
DEFINE_DROP(EVP_PKEY *, EVP_PKEY_free)

int certificate_check(const struct buf *chain, const struct buf *key, struct err *e)
{
    AUTO(BIO_free_all_drop) BIO *chain_text = BIO_new_mem_buf(chain->bytes, (int)chain->length);
    AUTO(BIO_free_all_drop) BIO *key_text = BIO_new_mem_buf(key->bytes, (int)key->length);
    if (!chain_text || !key_text)
        return err_no_memory(e);
    /* With no passphrase at all, OpenSSL would ask for one on the terminal. */
    char no_passphrase[] = "";
    AUTO(X509_free_drop) X509 *first = PEM_read_bio_X509(chain_text, NULL, NULL, no_passphrase);
    AUTO(EVP_PKEY_free_drop)
    EVP_PKEY *secret = PEM_read_bio_PrivateKey(key_text, NULL, NULL, no_passphrase);
    if (!first)
        return err_set(e, -EINVAL, "the file of --tls-cert holds no PEM certificate");
    if (!secret)
        return err_set(e, -EINVAL, "the file of --tls-key holds no PEM key without a passphrase");
    if (X509_check_private_key(first, secret) != 1)
        return err_set(e, -EINVAL,
                       "--tls-key is not the key of the first certificate in --tls-cert");
    if (X509_cmp_current_time(X509_get0_notAfter(first)) < 0)
        log_warning("the TLS certificate has expired, so clients will refuse it");
    return 0;
}
