/* The interactive shell: a project's token buys a ticket, and the ticket opens one WebSocket. */
#include <strings.h>

#include "api/held_command.h"
#include "api/shell.h"
#include "base/fields.h"
#include "base/text.h"
#include "base/websocket.h"
#include "guest/session.h"

#define SOCKET_SUFFIX "/interactive/socket"

/* The token is "<project>.<ticket>". Naming a project grants nothing: it says where to look. */
static int issue_token(struct request *request, struct err *e)
{
    char ticket[ID_SIZE];
    AUTO_LIVE_SESSION struct live_session *session = NULL;
    if (hold_requested_session(request, &session, e) < 0 ||
        fields_check(request_body(request), (const struct field[]){{0}}, NULL, e) < 0)
        return err_code(e);
    struct guest *guest = session_guest(session);
    ticket_issue(guest_tickets(guest), ticket);
    json_t *url = json_sprintf("ws%s/v2/sandboxes/sessions/%s" SOCKET_SUFFIX,
                               request_origin(request) + strlen("http"), guest_session_id(guest));
    json_t *token = json_sprintf("%s.%s", request_project(request), ticket);
    return reply_json(request, json_pack("{so so}", "url", url, "token", token), e);
}

static int redeem_token(struct request *request, struct live_session **out, struct err *e)
{
    char text[2 * ID_SIZE] = "", *ticket = text;
    if (request_query(request, "token"))
        TEXT_COPY(text, request_query(request, "token"));
    const char *project = strsep(&ticket, ".");
    if (ticket && id_is_valid(project, ID_PROJECT) &&
        session_hold(request_service(request), project, request_param(request, "session"), out,
                     e) == 0 &&
        ticket_redeem(guest_tickets(session_guest(*out)), ticket))
        return 0;
    return err_refuse(e, -EPERM, "unauthorized", "this shell token is unknown, used or expired");
}

static void run_shell(void *session, int socket, const void *early, size_t early_length)
{
    shell_serve(session_guest(session), socket, early, early_length);
}

static void release_session(void *session)
{
    session_release(session);
}

static int open_socket(struct request *request, struct err *e)
{
    const char *upgrade = request_header(request, "Upgrade");
    const char *key = request_header(request, "Sec-WebSocket-Key");
    if (!upgrade || strcasecmp(upgrade, "websocket") != 0 || !key ||
        !text_equal(request_header(request, "Sec-WebSocket-Version"), "13"))
        return err_bad_request(e, "this address takes only a WebSocket, of version 13");
    AUTO_BUF struct buf accept = {0};
    AUTO_LIVE_SESSION struct live_session *session = NULL;
    websocket_accept_key(&accept, key);
    if (buf_check(&accept, e) < 0 || redeem_token(request, &session, e) < 0)
        return err_code(e);
    const char *const headers[] = {"Upgrade", "websocket", "Sec-WebSocket-Accept", accept.bytes,
                                   NULL};
    return reply_upgrade(request, headers,
                         (struct upgrade_handler){TAKE(session), run_shell, release_session}, e);
}

static const struct route shell_routes[] = {
    {"POST", SESSION_PATH "/interactive", issue_token, ACCESS_WRITE, .activity = "shell.open"},
    {"GET", SESSION_PATH SOCKET_SUFFIX, open_socket, .access = ACCESS_PUBLIC},
    {0},
};
REGISTER_ROUTES(shell_routes);
