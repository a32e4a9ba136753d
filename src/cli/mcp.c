/* `firsthand mcp`. */
#include "mcp/server.h"

static int serve(const struct call *call, struct err *e)
{
    AUTO_CLIENT struct client *client = NULL;
    return client_open(call, &client, e) < 0 ? err_code(e) : mcp_serve(client, e);
}

static const struct command mcp_commands[] = {
    {"mcp", .summary = "Offer sandboxes to an agent, as a Model Context Protocol server",
     .details = "An MCP client starts it, and speaks to it on standard input and output. The\n"
                "agent can do whatever the token may, so give it one from `token create --tag`.",
     .flags = {tenant_flags}, .run = serve},
    {0},
};
REGISTER_COMMANDS(mcp_commands);
