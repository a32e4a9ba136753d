#include "store/s3_credentials.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"

unsigned s3_credentials_get(struct s3_credentials *credentials, struct sigv4_identity *out)
{
    LOCKED(&credentials->lock);
    *out = credentials->identity;
    return credentials->generation;
}

static bool same_credentials(const struct sigv4_identity *a, const struct sigv4_identity *b)
{
    return text_equal(a->key_id, b->key_id) && text_equal(a->secret, b->secret) &&
           text_equal(a->session_token, b->session_token);
}

bool s3_credentials_renew(struct s3_credentials *credentials, unsigned refused_generation)
{
    LOCKED(&credentials->lock);
    if (credentials->generation != refused_generation)
        return true;
    AUTO(sigv4_identity_wipe) struct sigv4_identity fresh = credentials->identity;
    struct err ignored; /* the server's refusal is the failure to report */
    if (s3_config_reload_credentials(&fresh, &ignored) < 0 ||
        same_credentials(&fresh, &credentials->identity))
        return false;
    credentials->identity = fresh;
    credentials->generation++;
    log_info("S3 refused a request, so the newer credentials in the AWS files are now used");
    return true;
}
