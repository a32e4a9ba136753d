#include "net/proxy/hello.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

#include "base/reader.h"
#include "base/scope.h"
#include "net/cidr.h"

DEFINE_DROP(SSL *, SSL_free)

/* The extension is a list of one entry, which is a type and a name, and each has its length. */
static void read_name(const uint8_t *extension, size_t size, char name[static DOMAIN_SIZE])
{
    struct reader r = rd_over(extension, size);
    struct range address;
    size_t list_length = __builtin_bswap16(rd_u16(&r)), type = rd_u8(&r);
    size_t length = __builtin_bswap16(rd_u16(&r));
    const uint8_t *text = rd_bytes(&r, length);
    if (rd_finish(&r) < 0 || list_length != length + 3 || type != TLSEXT_NAMETYPE_host_name ||
        length >= DOMAIN_SIZE)
        return;
    length -= length > 0 && text[length - 1] == '.';
    for (size_t i = 0; i < length; i++)
        name[i] = (char)tolower(text[i]);
    name[length] = '\0';
    if (strlen(name) != length || !domain_is_valid(name) ||
        cidr_parse(name, &address) != CIDR_MALFORMED)
        *name = '\0';
}

static int note_name(SSL *tls, int *alert, void *unused)
{
    const uint8_t *extension;
    size_t size;
    if (SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &extension, &size))
        read_name(extension, size, SSL_get_app_data(tls));
    return SSL_CLIENT_HELLO_RETRY; /* This stops the handshake. */
}

static SSL_CTX *context;

static void make_context(void)
{
    if ((context = SSL_CTX_new(TLS_server_method())))
        SSL_CTX_set_client_hello_cb(context, note_name, NULL);
}

bool hello_read(const void *bytes, size_t length, char name[static DOMAIN_SIZE])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *name = '\0';
    if (length == 0 || *(const uint8_t *)bytes != SSL3_RT_HANDSHAKE)
        return length > 0;
    pthread_once(&once, make_context);
    AUTO(SSL_free_drop) SSL *tls = context ? SSL_new(context) : NULL;
    BIO *input = tls ? BIO_new_mem_buf(bytes, (int)length) : NULL;
    if (!input)
        return true;
    BIO_set_mem_eof_return(input, -1);
    SSL_set_bio(tls, input, BIO_new(BIO_s_null()));
    SSL_set_app_data(tls, name);
    bool wants_more = SSL_get_error(tls, SSL_accept(tls)) == SSL_ERROR_WANT_READ;
    ERR_clear_error();
    return !wants_more;
}
