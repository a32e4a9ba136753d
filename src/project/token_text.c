#include "project/token_text.h"

#include <openssl/crypto.h>
#include <string.h>

#include "base/base64.h"
#include "base/text.h"

#define JWT_PREFIX "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9." /* {"alg":"HS256","typ":"JWT"} */
#define OPAQUE_PREFIX "fh_"

enum { TOKEN_VERSION = 1, MAC_TEXT_LENGTH = 43 };

/* Near `exp` the SDK would ask Vercel for a fresh token, so real expiry is a claim of our own. */
static const json_int_t year_2200 = 7258118400;

static int add_mac(struct keyring *keyring, const char *signed_text, size_t length, struct buf *out,
                   struct err *e)
{
    uint8_t mac[HASH_BYTES];
    if (keyring_mac(keyring, "token", signed_text, length, mac, e) < 0)
        return err_code(e);
    base64_encode(out, BASE64_URL, mac, sizeof mac);
    return buf_check(out, e);
}

int token_encode(struct keyring *keyring, const struct token_claims *claims, bool opaque,
                 struct buf *out, struct err *e)
{
    AUTO_JSON json_t *payload =
        json_pack("{si ss ss ss sI sb sI}", "v", TOKEN_VERSION, "jti", claims->id, "project_id",
                  claims->project, "owner_id", claims->team, "exp", year_2200, "read_only",
                  claims->read_only, "expires_at", (json_int_t)claims->expires_at);
    AUTO_BUF struct buf text = {0};
    json_append(&text, payload);
    buf_add_text(out, opaque ? OPAQUE_PREFIX : JWT_PREFIX);
    base64_encode(out, BASE64_URL, buf_text(&text), text.length);
    size_t signed_length = out->length;
    buf_add_text(out, opaque ? "" : ".");
    if (buf_check(&text, e) < 0 || buf_check(out, e) < 0)
        return err_code(e);
    return add_mac(keyring, out->bytes, signed_length, out, e);
}

static bool read_claims(const char *encoded, size_t length, struct token_claims *out)
{
    AUTO_BUF struct buf text = {0};
    AUTO_JSON json_t *payload = NULL;
    struct err ignored;
    const char *id, *project, *team;
    if (!base64_decode(&text, BASE64_URL, encoded, length) ||
        json_parse(text.bytes, text.length, &payload, &ignored) < 0 ||
        json_int(payload, "v") != TOKEN_VERSION ||
        json_unpack(payload, "{ss ss ss}", "jti", &id, "project_id", &project, "owner_id", &team) <
            0)
        return false;
    out->read_only = json_flag(payload, "read_only");
    out->expires_at = json_int(payload, "expires_at");
    return TEXT_COPY(out->id, id) && TEXT_COPY(out->project, project) && TEXT_COPY(out->team, team);
}

static int refuse_token(struct err *e)
{
    return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                      "this server did not issue that token; `firsthand token create` makes one");
}

int token_decode(struct keyring *keyring, const char *text, struct token_claims *out, struct err *e)
{
    const char *in_jwt = text_after(text, JWT_PREFIX);
    const char *claims = in_jwt ? in_jwt : text_after(text, OPAQUE_PREFIX);
    size_t length = claims ? strlen(claims) : 0;
    if (length <= MAC_TEXT_LENGTH + 1 || length > TOKEN_TEXT_LIMIT)
        return refuse_token(e);
    const char *mac = claims + length - MAC_TEXT_LENGTH;
    const char *signed_end = in_jwt ? mac - 1 : mac;

    AUTO_BUF struct buf expected = {0};
    if (add_mac(keyring, text, (size_t)(signed_end - text), &expected, e) < 0)
        return err_code(e);
    if (CRYPTO_memcmp(expected.bytes, mac, MAC_TEXT_LENGTH) != 0 ||
        (in_jwt && *signed_end != '.') || !read_claims(claims, (size_t)(signed_end - claims), out))
        return refuse_token(e);
    return 0;
}
