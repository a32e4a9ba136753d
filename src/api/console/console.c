#include "api/console/console.h"

#include "api/authentication.h"
#include "api/console/files.h"
#include "api/errors.h"

/* A read-only token may ask for a link too, since its link is read-only. */
static int authenticate(struct request *request, enum access access, struct err *e)
{
    const char *token = request_bearer_token(request);
    return access == ACCESS_READ ? authenticate_tenant(request, token, e)
                                 : authenticate_operator(request, token, e);
}

static int check_built(const struct request *request, struct err *e)
{
    return console_files[0].name ? 0
                                 : err_refuse(e, -ENOENT, REFUSED_UNSUPPORTED,
                                              "this Firsthand was built without its web console; "
                                              "`make CONSOLE=true` builds it in");
}

static const struct route *const tables[] = {console_page_routes, console_sign_in_routes, NULL};

const struct api console_api = {.tables = tables,
                                .accesses = MAY(ACCESS_CONSOLE) | MAY(ACCESS_READ) |
                                            MAY(ACCESS_OPERATOR) | MAY(ACCESS_ADMIN),
                                .authenticate = authenticate,
                                .check = check_built,
                                .describe_error = describe_error,
                                .reply_error = reply_json_error};
