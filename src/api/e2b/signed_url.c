#include "api/e2b/signed_url.h"

#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>

#include "api/e2b/identity.h"
#include "api/e2b/rpc.h"
#include "base/base64.h"
#include "base/clock.h"
#include "base/text.h"
#include "sandbox/sandbox_rows.h"

#define VERSION "v1_"

/* Searches get a tenth of one processor's time, and ten failures a second, after a burst. */
enum { COST_OF_TIME = 10, COST_OF_FAILURE_MS = 100, BURST_MS = 5 * SECOND_MS };

struct signed_url {
    struct service *service;
    const char *path, *operation, *username, *expiration;
    uint8_t digest[SIGNATURE_DIGEST_BYTES];
    char signer[ID_SIZE];
};

bool signature_parse(const char *text, uint8_t out[static SIGNATURE_DIGEST_BYTES])
{
    const char *encoded = text_after(text, VERSION);
    AUTO_BUF struct buf digest = {0};
    char padded[48];
    if (!encoded || !TEXT_FORMAT(padded, "%s=", encoded) ||
        !base64_decode(&digest, BASE64_STANDARD, padded, strlen(padded)) ||
        digest.length != SIGNATURE_DIGEST_BYTES)
        return false;
    memcpy(out, digest.bytes, digest.length);
    return true;
}

static int refuse_signature(struct err *e)
{
    return err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED, "invalid signature");
}

static const char *query_or_empty(const struct request *request, const char *name)
{
    const char *value = request_query(request, name);
    return value ? value : "";
}

static int read_url(const struct request *request, struct signed_url *out, struct err *e)
{
    uint64_t seconds;
    *out = (struct signed_url){.service = request_service(request),
                               .path = query_or_empty(request, "path"),
                               .operation =
                                   text_equal(request_method(request), "POST") ? "write" : "read",
                               .username = query_or_empty(request, "username"),
                               .expiration = request_query(request, "signature_expiration")};
    if (!signature_parse(query_or_empty(request, "signature"), out->digest) ||
        strlen(out->path) >= PATH_MAX || strlen(out->username) >= RPC_USER_SIZE ||
        (out->expiration &&
         (strlen(out->expiration) > 20 || !text_to_u64(out->expiration, &seconds))))
        return refuse_signature(e);
    return 0;
}

/* Notes the sandbox as the signer if its token gives the URL's digest. */
static int try_sandbox(struct signed_url *url, const char *id, int64_t created_at, struct err *e)
{
    char subject[E2B_SUBJECT_SIZE];
    char token[E2B_TOKEN_SIZE], text[PATH_MAX + RPC_USER_SIZE + 128];
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (e2b_token_make(url->service, TOKEN_FOR_ENVD, e2b_subject(id, created_at, subject), token,
                       e) < 0)
        return err_code(e);
    TEXT_FORMAT(text, "%s:%s:%s:%s%s%s", url->path, url->operation, url->username, token,
                url->expiration ? ":" : "", url->expiration ? url->expiration : "");
    if (SHA256((const uint8_t *)text, strlen(text), digest) &&
        CRYPTO_memcmp(digest, url->digest, sizeof digest) == 0)
        TEXT_COPY(url->signer, id);
    return 0;
}

static int try_row(void *url, const char *const *columns, size_t count, struct err *e)
{
    return try_sandbox(url, columns[0], strtoll(columns[1], NULL, 10), e);
}

int signed_url_check(const struct request *request, const struct sandbox_row *sandbox,
                     struct err *e)
{
    struct signed_url url = {0};
    uint64_t expires_at;
    if (read_url(request, &url, e) < 0 ||
        try_sandbox(&url, sandbox->id, sandbox->created_at, e) < 0)
        return err_code(e);
    if (!*url.signer)
        return refuse_signature(e);
    if (url.expiration && text_to_u64(url.expiration, &expires_at) &&
        expires_at < (uint64_t)(clock_wall_ms() / SECOND_MS))
        return err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED, "signature is already expired");
    return 0;
}

/* Adds to what searches have cost, unless that is `most` ahead of the clock already. */
static bool charge(int64_t cost, int64_t most)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t paid_at;
    int64_t now = clock_steady_ms();
    LOCKED(&lock);
    if (paid_at - now > most)
        return false;
    paid_at = MAX(paid_at, now) + cost;
    return true;
}

int signed_url_search(const struct request *request, char sandbox_id[static ID_SIZE], struct err *e)
{
    struct signed_url url = {0};
    int64_t began_at = clock_steady_ms();
    if (read_url(request, &url, e) < 0)
        return err_code(e);
    /* A failure is paid for ahead, so that many searches at once cannot all get in. */
    if (!charge(COST_OF_FAILURE_MS, BURST_MS))
        return err_refuse(e, -EDQUOT, REFUSED_RATE_LIMITED,
                          "too many signed URLs name no sandbox; try again, or use E2B_DOMAIN");
    int result = sandboxes_each_running(url.service, try_row, &url, e);
    charge(COST_OF_TIME * (clock_steady_ms() - began_at) - (*url.signer ? COST_OF_FAILURE_MS : 0),
           INT64_MAX);
    text_copy(sandbox_id, ID_SIZE, url.signer);
    return result < 0 ? result : *url.signer ? 0 : refuse_signature(e);
}
