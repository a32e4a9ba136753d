#include "project/token_text.h"

#include <openssl/crypto.h>
#include <string.h>

#include "base/base64.h"
#include "base/hex.h"
#include "base/text.h"

/* A release that knows no scopes refuses the second, and so cannot take it for a project's. */
enum { VERSION_WITHOUT_SCOPE = 1, VERSION_WITH_SCOPE = 2 };

/* The MAC covers the prefix too, so a token cannot be spelled again in another shape. */
static const struct spelling {
    const char *prefix, *separator;
    bool is_hex;
    size_t mac_length;
} spellings[] = {
    /* This prefix is {"alg":"HS256","typ":"JWT"}. */
    [TOKEN_JWT] = {"eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.", ".", false, 43},
    [TOKEN_OPAQUE] = {"fh_", "", false, 43},
    [TOKEN_E2B] = {"e2b_", "", true, 2 * HASH_BYTES},
    [TOKEN_CONSOLE_LINK] = {"fhl_", "", false, 43},
    [TOKEN_CONSOLE] = {"fhc_", "", false, 43},
};

/* Near `exp` the SDK would ask Vercel for a fresh token, so real expiry is a claim of our own. */
static const json_int_t year_2200 = 7258118400;

static void spell(const struct spelling *spelling, const void *bytes, size_t length,
                  struct buf *out)
{
    if (!spelling->is_hex) {
        base64_encode(out, BASE64_URL, bytes, length);
        return;
    }
    char *digits = buf_extend(out, 2 * length);
    if (digits)
        hex_encode(digits, bytes, length);
}

static bool unspell(const struct spelling *spelling, const char *text, size_t length,
                    struct buf *out)
{
    if (!spelling->is_hex)
        return base64_decode(out, BASE64_URL, text, length);
    AUTO_FREE char *digits = strndup(text, length);
    void *bytes = buf_extend(out, length / 2);
    return digits && bytes && hex_decode(bytes, length / 2, digits);
}

/* Appends what follows the signed text: the separator and the MAC. */
static int add_mac(struct keyring *keyring, const struct spelling *spelling,
                   const char *signed_text, size_t length, struct buf *out, struct err *e)
{
    uint8_t mac[HASH_BYTES];
    if (keyring_mac(keyring, "token", signed_text, length, mac, e) < 0)
        return err_code(e);
    buf_add_text(out, spelling->separator);
    spell(spelling, mac, sizeof mac, out);
    return buf_check(out, e);
}

static json_t *write_claims(const struct token_claims *claims)
{
    const struct scope *scope = &claims->scope;
    bool limited = scope_is_limited(scope);
    AUTO_JSON json_t *payload = json_pack(
        "{si ss ss ss sI sb sI}", "v", limited ? VERSION_WITH_SCOPE : VERSION_WITHOUT_SCOPE, "jti",
        claims->id, "project_id", claims->project, "owner_id", claims->team, "exp", year_2200,
        "read_only", claims->read_only, "expires_at", (json_int_t)claims->expires_at);
    if (limited && json_object_set_new(payload, "limited_to",
                                       json_pack("{ss s[ss]}", "sandbox", scope->sandbox_id, "tag",
                                                 scope->tag_name, scope->tag_value)) < 0)
        return NULL;
    return TAKE(payload);
}

/* No SDK reads these, and a link should be short enough to copy. */
static json_t *write_console_claims(const struct token_claims *claims)
{
    return json_pack("[ss ss b II]", claims->sign_in, claims->id, claims->project,
                     claims->admin_mark, claims->read_only, (json_int_t)claims->expires_at,
                     (json_int_t)claims->link_expires_at);
}

static bool is_for_console(const struct spelling *spelling)
{
    return spelling == &spellings[TOKEN_CONSOLE_LINK] || spelling == &spellings[TOKEN_CONSOLE];
}

int token_encode(struct keyring *keyring, const struct token_claims *claims, enum token_shape shape,
                 struct buf *out, struct err *e)
{
    const struct spelling *spelling = &spellings[shape];
    AUTO_JSON json_t *payload =
        is_for_console(spelling) ? write_console_claims(claims) : write_claims(claims);
    AUTO_BUF struct buf text = {0};
    json_append(&text, payload);
    buf_add_text(out, spelling->prefix);
    spell(spelling, buf_text(&text), text.length, out);
    if (buf_check(&text, e) < 0 || buf_check(out, e) < 0)
        return err_code(e);
    return add_mac(keyring, spelling, out->bytes, out->length, out, e);
}

static bool read_scope(json_t *payload, struct scope *out)
{
    const char *sandbox, *name, *value;
    *out = (struct scope){0};
    if (json_int(payload, "v") != VERSION_WITH_SCOPE)
        return json_int(payload, "v") == VERSION_WITHOUT_SCOPE;
    return json_unpack(payload, "{s{ss s[ss]}}", "limited_to", "sandbox", &sandbox, "tag", &name,
                       &value) == 0 &&
           TEXT_COPY(out->sandbox_id, sandbox) && TEXT_COPY(out->tag_name, name) &&
           TEXT_COPY(out->tag_value, value) && scope_is_limited(out);
}

static bool read_claims(const struct buf *text, struct token_claims *out)
{
    AUTO_JSON json_t *payload = NULL;
    struct err ignored;
    const char *id, *project, *team;
    if (json_parse(text->bytes, text->length, &payload, &ignored) < 0 ||
        !read_scope(payload, &out->scope) ||
        json_unpack(payload, "{ss ss ss}", "jti", &id, "project_id", &project, "owner_id", &team) <
            0)
        return false;
    out->read_only = json_flag(payload, "read_only");
    out->expires_at = json_int(payload, "expires_at");
    return TEXT_COPY(out->id, id) && TEXT_COPY(out->project, project) && TEXT_COPY(out->team, team);
}

static bool read_console_claims(const struct buf *text, struct token_claims *out)
{
    json_error_t ignored;
    AUTO_JSON json_t *payload = json_loadb(text->bytes, text->length, 0, &ignored);
    const char *sign_in, *id, *project, *mark;
    int read_only;
    json_int_t expires_at, link_expires_at;
    if (json_unpack(payload, "[ss ss b II !]", &sign_in, &id, &project, &mark, &read_only,
                    &expires_at, &link_expires_at) < 0)
        return false;
    out->read_only = read_only;
    out->expires_at = expires_at;
    out->link_expires_at = link_expires_at;
    return TEXT_COPY(out->sign_in, sign_in) && TEXT_COPY(out->id, id) &&
           TEXT_COPY(out->project, project) && TEXT_COPY(out->admin_mark, mark);
}

static int refuse_token(struct err *e)
{
    return err_refuse(e, -EACCES, REFUSED_FORBIDDEN,
                      "this server did not issue that token; `firsthand token create` makes one");
}

bool token_has_shape(const char *text, enum token_shape shape)
{
    return text_after(text, spellings[shape].prefix) != NULL;
}

static const struct spelling *spelling_of(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (text_after(text, spellings[i].prefix))
            return &spellings[i];
    }
    return NULL;
}

int token_decode(struct keyring *keyring, const char *text, struct token_claims *out, struct err *e)
{
    const struct spelling *spelling = spelling_of(text);
    *out = (struct token_claims){0};
    if (!spelling)
        return refuse_token(e);
    const char *claims = text + strlen(spelling->prefix);
    size_t length = strlen(claims), tail = strlen(spelling->separator) + spelling->mac_length;
    if (length <= tail || length > TOKEN_TEXT_LIMIT)
        return refuse_token(e);
    const char *signed_end = claims + length - tail;

    AUTO_BUF struct buf expected = {0}, payload = {0};
    if (add_mac(keyring, spelling, text, (size_t)(signed_end - text), &expected, e) < 0)
        return err_code(e);
    if (CRYPTO_memcmp(expected.bytes, signed_end, tail) != 0 ||
        !unspell(spelling, claims, length - tail, &payload) ||
        !(is_for_console(spelling) ? read_console_claims : read_claims)(&payload, out))
        return refuse_token(e);
    return 0;
}
