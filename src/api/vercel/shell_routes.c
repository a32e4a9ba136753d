/* The interactive shell: a project's token buys a ticket, and the ticket opens one WebSocket. */
#include <strings.h>

#include "api/vercel/held_command.h"
#include "api/vercel/shell.h"
#include "api/vercel/vercel.h"
#include "base/fields.h"
#include "base/text.h"
#include "guest/session.h"
#include "guest/share.h"
#include "http/websocket.h"

#define SOCKET_SUFFIX "/interactive/socket"

enum { MAX_SHELLS = 1024 };

/* A shell's socket carries no project's token, so no quota of open requests counts it. */
static struct share_pool shells = SHARE_POOL(MAX_SHELLS);

struct open_shell {
    struct live_session *session;
    struct share *share;
    struct sign_in_watch sign_in;
};

static void open_shell_close(void *state)
{
    AUTO_FREE struct open_shell *shell = state;
    session_release_drop(&shell->session);
    share_give_back_drop(&shell->share);
}
DEFINE_DROP(struct open_shell *, open_shell_close)

/* The token is "<project>.<ticket>". Naming a project grants nothing: it says where to look. */
static int issue_token(struct request *request, struct err *e)
{
    char ticket[ID_SIZE];
    AUTO_LIVE_SESSION struct live_session *session = NULL;
    if (hold_requested_session(request, &session, e) < 0 ||
        fields_check(request_body(request), (const struct field[]){{0}}, NULL, e) < 0)
        return err_code(e);
    struct guest *guest = session_guest(session);
    ticket_issue(guest_tickets(guest), request_claims(request)->sign_in, ticket);
    json_t *url = json_sprintf("ws%s/v2/sandboxes/sessions/%s" SOCKET_SUFFIX,
                               request_origin(request) + strlen("http"), guest_session_id(guest));
    json_t *token = json_sprintf("%s.%s", request_project(request), ticket);
    return reply_json(request, json_pack("{so so}", "url", url, "token", token), e);
}

static int redeem_token(struct request *request, struct open_shell *out, struct err *e)
{
    char text[2 * ID_SIZE] = "", *ticket = text;
    if (request_query(request, "token"))
        TEXT_COPY(text, request_query(request, "token"));
    const char *project = strsep(&ticket, ".");
    if (!ticket || !id_is_valid(project, ID_PROJECT) ||
        session_hold(request_service(request), project, request_param(request, "session"),
                     &out->session, e) < 0 ||
        !ticket_redeem(guest_tickets(session_guest(out->session)), ticket, out->sign_in.id))
        return err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED,
                          "this shell token is unknown, used or expired");
    out->sign_in.service = request_service(request);
    if (sign_in_watch_check(&out->sign_in, e) < 0)
        return err_code(e);
    out->share = share_take(&shells, project);
    if (!out->share)
        return err_refuse(e, -EDQUOT, REFUSED_RATE_LIMITED,
                          "this project has its share of the host's %d shells; close some",
                          MAX_SHELLS);
    return 0;
}

static void run_shell(void *state, int socket, const void *early, size_t early_length)
{
    struct open_shell *shell = state;
    shell_serve(session_guest(shell->session), &shell->sign_in, socket, early, early_length);
}

static int open_socket(struct request *request, struct err *e)
{
    const char *upgrade = request_header(request, "Upgrade");
    const char *key = request_header(request, "Sec-WebSocket-Key");
    if (!upgrade || strcasecmp(upgrade, "websocket") != 0 || !key ||
        !text_equal(request_header(request, "Sec-WebSocket-Version"), "13"))
        return err_bad_request(e, "this address takes only a WebSocket, of version 13");
    AUTO_BUF struct buf accept = {0};
    AUTO(open_shell_close_drop) struct open_shell *shell = calloc(1, sizeof *shell);
    if (!shell)
        return err_no_memory(e);
    websocket_accept_key(&accept, key);
    if (buf_check(&accept, e) < 0 || redeem_token(request, shell, e) < 0)
        return err_code(e);
    const char *const headers[] = {"Upgrade", "websocket", "Sec-WebSocket-Accept", accept.bytes,
                                   NULL};
    return reply_upgrade(request, headers,
                         (struct upgrade_handler){TAKE(shell), run_shell, open_shell_close}, e);
}

/* A shell's socket has no token but its ticket, which starts with the project's id. */
static int host_of_ticket(const struct request *request, struct host_choice *out, struct err *e)
{
    char project[ID_SIZE] = "";
    const char *ticket = request_query(request, "token");
    if (ticket)
        TEXT_FORMAT(project, "%.*s", (int)strcspn(ticket, "."), ticket);
    return placement_of_session(request_service(request), project,
                                request_param(request, "session"), &out->destination, e);
}

const struct route vercel_shell_routes[] = {
    {"POST", SESSION_PATH "/interactive", issue_token, ACCESS_WRITE, .runs_on = session_host,
     .activity = "shell.open", .scoped = session_in_scope},
    {"GET", SESSION_PATH SOCKET_SUFFIX, open_socket, ACCESS_PUBLIC, .runs_on = host_of_ticket},
    {0},
};
