#include "project/project_keys.h"

#include <openssl/core_names.h>
#include <openssl/rsa.h>

#include "base/base64.h"
#include "base/fields.h"
#include "net/certificates.h"
#include "project/projects.h"
#include "project/sealed.h"

#define TOKEN_KEY_BITS 2048

DEFINE_DROP(BIGNUM *, BN_free)
DEFINE_DROP(EVP_MD_CTX *, EVP_MD_CTX_free)

struct key_kind {
    const char *purpose;
    int (*make)(const char *project, json_t **out, struct err *e);
};

static int make_authority(const char *project, json_t **out, struct err *e)
{
    AUTO(certified_key_free) struct certified_key root = {0};
    if (certificate_issue(CERTIFICATE_ROOT, project, NULL, &root, e) < 0)
        return err_code(e);
    return (*out = certified_key_to_json(&root)) ? 0 : err_no_memory(e);
}

static json_t *number_of(const EVP_PKEY *key, const char *name)
{
    AUTO(BN_free_drop) BIGNUM *number = NULL;
    AUTO_BUF struct buf text = {0};
    uint8_t bytes[TOKEN_KEY_BITS / 8];
    if (!EVP_PKEY_get_bn_param(key, name, &number) || BN_num_bytes(number) > (int)sizeof bytes)
        return NULL;
    base64_encode(&text, BASE64_URL, bytes, (size_t)BN_bn2bin(number, bytes));
    return text.failed ? NULL : json_string(text.bytes);
}

static int make_token_key(const char *project, json_t **out, struct err *e)
{
    AUTO(EVP_PKEY_free_drop) EVP_PKEY *key = EVP_RSA_gen(TOKEN_KEY_BITS);
    char id[ID_SIZE];
    id_mint(id, "key");
    *out = key ? json_pack("{so s{ss ss ss ss so so}}", "key", private_key_to_json(key), "jwk",
                           "kty", "RSA", "use", "sig", "alg", "RS256", "kid", id, "n",
                           number_of(key, OSSL_PKEY_PARAM_RSA_N), "e",
                           number_of(key, OSSL_PKEY_PARAM_RSA_E))
               : NULL;
    return *out ? 0 : err_set(e, -EIO, "OpenSSL cannot make a key");
}

static const struct key_kind authority = {"authority", make_authority},
                             token_key = {"token key", make_token_key};

/* Leaves `out` NULL if the project has no such key. */
static int load(struct service *service, const struct project_row *project,
                const struct key_kind *kind, json_t **out, struct err *e)
{
    AUTO_BUF struct buf sealed = {0};
    int found = db_text(service->db,
                        "SELECT sealed FROM project_keys WHERE project_id = $1 AND purpose = $2",
                        DB_ARGS(DB_STR(project->id), DB_STR(kind->purpose)), &sealed, e);
    if (found > 0 && project_unseal(service, project, kind->purpose, sealed.bytes, out, e) < 0)
        return err_wrap(e, "the %s of project %s", kind->purpose, project->id);
    return found < 0 ? found : 0;
}

/* Of several that make one at once, the first to store it wins, and all use that. */
static int load_or_make(struct service *service, const struct project_row *project,
                        const struct key_kind *kind, json_t **out, struct err *e)
{
    AUTO_JSON json_t *made = NULL;
    AUTO_BUF struct buf sealed = {0};
    if (load(service, project, kind, out, e) < 0)
        return err_code(e);
    if (*out)
        return 0;
    if (kind->make(project->id, &made, e) < 0 ||
        project_seal(service, project, kind->purpose, made, &sealed, e) < 0 ||
        db_exec(service->db, "INSERT INTO project_keys VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                DB_ARGS(DB_STR(project->id), DB_STR(kind->purpose), DB_STR(sealed.bytes)), e) < 0 ||
        load(service, project, kind, out, e) < 0)
        return err_code(e);
    return *out ? 0 : err_not_found(e, "the project has been deleted");
}

int project_authority(struct service *service, const struct project_row *project, json_t **out,
                      struct err *e)
{
    return load_or_make(service, project, &authority, out, e);
}

static void add_token_part(struct buf *token, const json_t *value)
{
    AUTO_BUF struct buf text = {0};
    json_append(&text, value);
    token->failed |= text.failed;
    base64_encode(token, BASE64_URL, buf_text(&text), text.length);
}

int project_sign_token(struct service *service, const struct project_row *project,
                       const json_t *claims, json_t **out, struct err *e)
{
    AUTO_JSON json_t *stored = NULL;
    AUTO_BUF struct buf token = {0};
    if (load_or_make(service, project, &token_key, &stored, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *header = json_pack("{ss ss ss}", "alg", "RS256", "typ", "JWT", "kid",
                                         json_text(json_object_get(stored, "jwk"), "kid"));
    add_token_part(&token, header);
    buf_add_text(&token, ".");
    add_token_part(&token, claims);

    AUTO(EVP_PKEY_free_drop) EVP_PKEY *key = private_key_from_json(json_object_get(stored, "key"));
    AUTO(EVP_MD_CTX_free_drop) EVP_MD_CTX *context = EVP_MD_CTX_new();
    uint8_t signature[TOKEN_KEY_BITS / 8];
    size_t size = sizeof signature;
    if (!header || !key || !context || token.failed ||
        EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) != 1 ||
        EVP_DigestSign(context, signature, &size, (uint8_t *)token.bytes, token.length) != 1)
        return err_set(e, -EIO, "OpenSSL cannot sign a token");
    buf_add_text(&token, ".");
    base64_encode(&token, BASE64_URL, signature, size);
    *out = token.failed ? NULL : json_string(token.bytes);
    return *out ? 0 : err_no_memory(e);
}

int project_token_keys(struct service *service, const char *project_id, json_t **out, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    AUTO_JSON json_t *stored = NULL;
    if (!id_is_valid(project_id, ID_PROJECT))
        return err_bad_request(e, "an issuer is named by its project's id");
    int result = project_find(service, project_id, &project, e);
    if (result != -ENOENT && (result < 0 || load(service, &project, &token_key, &stored, e) < 0))
        return err_code(e);
    *out = json_pack("{s[O*]}", "keys", json_object_get(stored, "jwk"));
    return *out ? 0 : err_no_memory(e);
}
