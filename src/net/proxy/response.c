#include "net/proxy/response.h"

/* These are what llhttp takes from on_headers_complete. */
enum { BODY_AS_FRAMED, NO_BODY };

static int end_head(llhttp_t *parser)
{
    struct server_response *response = parser->data;
    unsigned status = parser->status_code;
    if (status < 100 || (status == 101 && !response->request->wants_websocket))
        return -1;
    if (status >= 200 || status == 101)
        response->status = status;
    return status < 200 || status == 204 || status == 304 ||
                   response->request->parser.method == HTTP_HEAD
               ? NO_BODY
               : BODY_AS_FRAMED;
}

static int end_message(llhttp_t *parser)
{
    struct server_response *response = parser->data;
    response->has_ended = response->status != 0;
    response->keeps_alive = llhttp_should_keep_alive(parser);
    return HPE_PAUSED;
}

static void begin_message(struct server_response *response)
{
    static const llhttp_settings_t callbacks = {.on_headers_complete = end_head,
                                                .on_message_complete = end_message};
    llhttp_init(&response->parser, HTTP_RESPONSE, &callbacks);
    response->parser.data = response;
}

void server_response_init(struct server_response *response, const struct guest_request *request)
{
    *response = (struct server_response){.request = request};
    begin_message(response);
}

ssize_t server_response_follow(struct server_response *response, const char *bytes, size_t length,
                               struct err *e)
{
    llhttp_errno_t result = llhttp_execute(&response->parser, bytes, length);
    if (result == HPE_OK)
        return (ssize_t)length;
    if (result != HPE_PAUSED)
        return err_set(e, -EBADMSG, "its response is malformed: %s",
                       llhttp_get_error_reason(&response->parser));
    ssize_t used = llhttp_get_error_pos(&response->parser) - bytes;
    if (!response->has_ended) /* The final response follows an interim one. */
        begin_message(response);
    return used;
}
