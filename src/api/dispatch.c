/* Runs a request here, or on the host that has its sandbox. */
#include "api/exchange.h"
#include "api/forward.h"
#include "api/request_memory.h"

int request_dispatch(struct request *request, struct err *e)
{
    if (request_check_scope(request, e) < 0)
        return err_code(e);
    int forwarded = forward_if_elsewhere(request, e);
    if (forwarded != 0)
        return forwarded < 0 ? forwarded : 0;
    /* A project that does not read its answers gets no more of them for now. */
    if (request->tenant && request_memory_reserve(request, MEMORY_REPLIES, 0, e) < 0)
        return err_code(e);
    return request->match.route->handle(request, e);
}
