#include "api/e2b/identity.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#include "base/text.h"

void e2b_id_of(const char *sandbox_id, char out[static ID_SIZE])
{
    text_format(out, ID_SIZE, E2B_ID_PREFIX "%s", sandbox_id + strlen(ID_SANDBOX "_"));
}

bool e2b_id_parse(const char *text, size_t length, char sandbox_id[static ID_SIZE])
{
    const size_t skipped = strlen(E2B_ID_PREFIX);
    return length > skipped && length < ID_SIZE && text_after(text, E2B_ID_PREFIX) &&
           text_format(sandbox_id, ID_SIZE, ID_SANDBOX "_%.*s", (int)(length - skipped),
                       text + skipped) &&
           id_is_valid(sandbox_id, ID_SANDBOX);
}

bool e2b_owns(const struct sandbox_row *sandbox)
{
    char id[ID_SIZE];
    return e2b_id_parse(sandbox->name, strlen(sandbox->name), id) && text_equal(id, sandbox->id);
}

const char *e2b_subject(const char *sandbox_id, int64_t created_at,
                        char out[static E2B_SUBJECT_SIZE])
{
    text_format(out, E2B_SUBJECT_SIZE, "%s %" PRId64, sandbox_id, created_at);
    return out;
}

int e2b_token_make(struct service *service, enum e2b_token use, const char *object_id,
                   char out[static E2B_TOKEN_SIZE], struct err *e)
{
    static const char *const purposes[] = {[TOKEN_FOR_ENVD] = "e2b-envd",
                                           [TOKEN_FOR_TRAFFIC] = "e2b-traffic",
                                           [TOKEN_FOR_VOLUME] = "e2b-volume"};
    uint8_t mac[HASH_BYTES];
    if (keyring_mac(service->keyring, purposes[use], object_id, strlen(object_id), mac, e) < 0)
        return err_code(e);
    hex_encode(out, mac, sizeof mac);
    return 0;
}

int e2b_token_matches(struct service *service, enum e2b_token use, const char *object_id,
                      const char *given, struct err *e)
{
    char token[E2B_TOKEN_SIZE];
    if (e2b_token_make(service, use, object_id, token, e) < 0)
        return err_code(e);
    return given && strlen(given) == strlen(token) &&
           CRYPTO_memcmp(given, token, sizeof token) == 0;
}

/* A client that gets no domain sends its traffic to E2B, so there always is one. */
json_t *e2b_domain(const struct request *request)
{
    const char *chosen = request_service(request)->config.e2b_domain;
    const char *host = strstr(request_origin(request), "://") + strlen("://");
    if (chosen)
        return json_string(chosen);
    if (text_after(host, "api."))
        return json_string(text_after(host, "api."));
    /* An address has no names beneath it, but many systems resolve those beneath localhost. */
    const char *port = text_after(host, "[::1]");
    if (text_after(host, "127.0.0.1"))
        port = strchrnul(host, ':');
    return port ? json_sprintf("localhost%s", port) : json_string(host);
}
