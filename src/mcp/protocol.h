/*
 * protocol.h: what each message of the Model Context Protocol asks for. It does no input or output.
 *
 * Both of the protocol's forms are served. From 2026-07-28 each request names its version. Before
 * that, a client begins with `initialize`.
 *
 * Trust: a line may hold any bytes.
 */
#pragma once

#include "mcp/lines.h"
#include "mcp/tool.h"

#define MCP_MAX_MESSAGE (16u << 20)

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* It starts as zeros. */
struct mcp_connection {
    bool is_initialized;
};

struct mcp_request {
    json_t *id;
    bool names_version; /* so its result takes the form of 2026-07-28 */
};

/* At most one of `reply`, `tool` and `cancelled_id` is set. */
struct mcp_action {
    struct mcp_request request;
    json_t *reply;
    const struct tool *tool;
    json_t *arguments; /* the tool's: an object, which is not checked yet */
    json_t *cancelled_id;
};

void mcp_interpret(struct mcp_connection *connection, const struct line_reader *line,
                   struct mcp_action *out);
void mcp_action_clear(struct mcp_action *action);

/* Takes over `result`. If that is NULL, the reply is an internal error. */
json_t *mcp_reply(const struct mcp_request *request, json_t *result);
/* `id` is NULL if the message had none that could be read. */
json_t *mcp_error(json_t *id, enum rpc_code code, const char *format, ...) PRINTF(3, 4);
