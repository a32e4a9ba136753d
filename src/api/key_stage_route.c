/* The first step of a rotation on several hosts. */
#include "api/request.h"
#include "base/log.h"
#include "service/service.h"

static int stage_keys(struct request *request, struct err *e)
{
    char id[KEY_ID_SIZE];
    if (keyring_stage(request_service(request)->keyring, id, e) < 0)
        return err_code(e);
    log_info("the key %s is staged", id);
    return reply_json(request, json_pack("{ss}", "keyid", id), e);
}

static const struct route key_stage_routes[] = {
    {"POST", "/operator/keys/stage", stage_keys, .access = ACCESS_OPERATOR, .ignores_body = true},
    {0},
};
REGISTER_ROUTES(key_stage_routes);
