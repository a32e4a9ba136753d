/* Runs a request here, or on the host that has its sandbox. */
#include "api/exchange.h"
#include "base/text.h"

int request_dispatch(struct request *request, struct err *e)
{
    if (request_check_scope(request, e) < 0)
        return err_code(e);
    return request->match.route->handle(request, e);
}
