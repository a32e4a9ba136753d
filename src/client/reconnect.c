#include "client/reconnect.h"

int client_perform_reconnecting(struct client *client, const struct client_request *request,
                                json_t **reply, struct err *e)
{
    int result = client_perform(client, request, reply, e);
    int64_t deadline = clock_steady_ms() + RECONNECT_TIMEOUT_MS;
    while (result < 0 && client_lost_daemon(client) && clock_steady_ms() < deadline) {
        clock_sleep_ms(RECONNECT_PAUSE_MS);
        if (request->tick && request->tick(request->state, e) < 0)
            return err_code(e);
        result = client_perform(client, request, reply, e);
    }
    return result;
}
