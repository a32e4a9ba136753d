#include "store/sigv4.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/hex.h"
#include "base/text.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

void sigv4_identity_wipe(struct sigv4_identity *identity)
{
    explicit_bzero(identity, sizeof *identity);
}

const char *sigv4_time(char out[static SIGV4_TIME_SIZE], time_t when)
{
    struct tm parts;
    if (!gmtime_r(&when, &parts) || !strftime(out, SIGV4_TIME_SIZE, "%Y%m%dT%H%M%SZ", &parts))
        out[0] = '\0';
    return out;
}

int sigv4_hash(char out[static SIGV4_HASH_SIZE], const void *bytes, size_t length, struct err *e)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!SHA256(bytes, length, digest))
        return err_set(e, -EIO, "OpenSSL cannot compute a hash");
    hex_encode(out, digest, sizeof digest);
    return 0;
}

void sigv4_add_parameter(struct buf *query, const char *name, const char *value)
{
    if (!value)
        return;
    buf_format(query, "%s%s=", query->length ? "&" : "", name);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        if ((isascii(*at) && isalnum(*at)) || strchr("-._~", *at))
            buf_add_u8(query, *at);
        else
            buf_format(query, "%%%02X", *at);
    }
}

static int hash_canonical_form(const struct sigv4_request *request, struct buf *names,
                               char out[static SIGV4_HASH_SIZE], struct err *e)
{
    AUTO_BUF struct buf text = {0};
    buf_format(&text, "%s\n%s\n%s\n", request->method, request->path, request->query);
    for (size_t i = 0; i < request->header_count; i++) {
        const struct sigv4_header *header = &request->headers[i];
        if (!header->value)
            continue;
        buf_format(&text, "%s:%s\n", header->name, header->value);
        buf_format(names, "%s%s", names->length ? ";" : "", header->name);
    }
    buf_format(&text, "\n%s\n%s", buf_text(names), request->body_hash);
    if (buf_check(names, e) < 0 || buf_check(&text, e) < 0)
        return err_code(e);
    return sigv4_hash(out, text.bytes, text.length, e);
}

/* Each text is MACed under the result for the one before it. */
static bool chain_macs(const char *secret, const char *const *texts, size_t count,
                       char out[static SIGV4_HASH_SIZE])
{
    char key[sizeof "AWS4" + sizeof((struct sigv4_identity *)0)->secret];
    uint8_t mac[SHA256_DIGEST_LENGTH] = {0};
    bool done = TEXT_FORMAT(key, "AWS4%s", secret);
    for (size_t i = 0; done && i < count; i++) {
        int key_length = i == 0 ? (int)strlen(key) : (int)sizeof mac;
        done = HMAC(EVP_sha256(), key, key_length, (const uint8_t *)texts[i], strlen(texts[i]), mac,
                    NULL);
        memcpy(key, mac, sizeof mac);
    }
    explicit_bzero(key, sizeof key);
    hex_encode(out, mac, sizeof mac);
    return done;
}

int sigv4_authorize(const struct sigv4_identity *identity, const struct sigv4_request *request,
                    struct buf *out, struct err *e)
{
    AUTO_BUF struct buf names = {0};
    char day[sizeof "20130524"], scope[128], hash[SIGV4_HASH_SIZE], statement[320];
    if (hash_canonical_form(request, &names, hash, e) < 0)
        return err_code(e);
    TEXT_COPY(day, request->time);
    TEXT_FORMAT(scope, "%s/%s/s3/aws4_request", day, identity->region);
    TEXT_FORMAT(statement, ALGORITHM "\n%s\n%s\n%s", request->time, scope, hash);

    const char *const texts[] = {day, identity->region, "s3", "aws4_request", statement};
    if (!chain_macs(identity->secret, texts, COUNT_OF(texts), hash))
        return err_set(e, -EIO, "OpenSSL cannot compute a MAC");
    buf_format(out, ALGORITHM " Credential=%s/%s,SignedHeaders=%s,Signature=%s", identity->key_id,
               scope, buf_text(&names), hash);
    return buf_check(out, e);
}
