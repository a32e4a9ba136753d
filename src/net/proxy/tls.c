#include "net/proxy/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/clock.h"
#include "net/cidr.h"

#define HANDSHAKE_TIMEOUT_MS (30 * SECOND_MS)
#define PROTOCOLS "\x08http/1.1\x08http/1.0"
#define FIRST_PROTOCOL_SIZE 9

DEFINE_DROP(SSL *, SSL_free)
DEFINE_DROP(BIO *, BIO_free)

static SSL_CTX *to_guests, *to_servers;

static int choose_protocol(SSL *tls, const uint8_t **out, uint8_t *out_length,
                           const uint8_t *offered, unsigned length, void *unused)
{
    return SSL_select_next_proto((uint8_t **)out, out_length, (const uint8_t *)PROTOCOLS,
                                 sizeof PROTOCOLS - 1, offered, length) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

static int trust(const struct buf *authorities, struct err *e)
{
    AUTO(BIO_free_drop) BIO *pem = BIO_new_mem_buf(buf_text(authorities), (int)authorities->length);
    STACK_OF(X509_INFO) *all = pem ? PEM_X509_INFO_read_bio(pem, NULL, NULL, "") : NULL;
    if (!all)
        return err_set(e, -EBADMSG, "the list of certificate authorities is malformed");
    for (int i = 0; i < sk_X509_INFO_num(all); i++)
        X509_STORE_add_cert(SSL_CTX_get_cert_store(to_servers), sk_X509_INFO_value(all, i)->x509);
    sk_X509_INFO_pop_free(all, X509_INFO_free);
    ERR_clear_error();
    return 0;
}

int tls_set_up(const struct buf *authorities, struct err *e)
{
    to_guests = new_context(TLS_server_method());
    to_servers = new_context(TLS_client_method());
    if (!to_guests || !to_servers ||
        SSL_CTX_set_alpn_protos(to_servers, (const uint8_t *)PROTOCOLS, FIRST_PROTOCOL_SIZE) != 0)
        return err_no_memory(e);
    SSL_CTX_set_num_tickets(to_guests, 0);
    SSL_CTX_set_alpn_select_cb(to_guests, choose_protocol, NULL);
    /* These bytes never leave the host, so the fastest cipher comes first. */
    SSL_CTX_set_options(to_guests, SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_ciphersuites(
        to_guests, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_verify(to_servers, SSL_VERIFY_PEER, NULL);
    return trust(authorities, e);
}

int tls_accept(struct link *guest, const char *name, const struct certified_key *issuer,
               struct err *e)
{
    AUTO(certified_key_free) struct certified_key own = {0};
    AUTO(SSL_free_drop) SSL *tls = SSL_new(to_guests);
    if (certificate_issue(CERTIFICATE_SERVER, name, issuer, &own, e) < 0)
        return err_code(e);
    if (!tls || !SSL_use_cert_and_key(tls, own.certificate, own.key, NULL, 1) ||
        !SSL_add1_chain_cert(tls, issuer->certificate))
        return err_no_memory(e);
    SSL_set_accept_state(tls);
    return link_start_tls(guest, TAKE(tls), clock_steady_ms() + HANDSHAKE_TIMEOUT_MS, e);
}

int tls_connect(struct link *server, const char *name, struct err *e)
{
    struct range address;
    AUTO(SSL_free_drop) SSL *tls = SSL_new(to_servers);
    if (!tls || !SSL_set1_host(tls, name) ||
        (cidr_parse(name, &address) == CIDR_MALFORMED && !SSL_set_tlsext_host_name(tls, name)))
        return err_no_memory(e);
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(tls);
    return link_start_tls(server, TAKE(tls), clock_steady_ms() + HANDSHAKE_TIMEOUT_MS, e);
}
