/* What an MCP client sends, and what a guest gives the MCP server to show. */
#include <sys/param.h>

#include "mcp/guest_text.h"
#include "mcp/protocol.h"
#include "mcp/result.h"
#include "tests/fuzz/fuzz.h"

static void expect_one_line(const json_t *reply)
{
    AUTO_BUF struct buf line = {0};
    json_append(&line, reply);
    EXPECT(!line.failed && strcspn(line.bytes, "\r\n") == line.length);
    EXPECT(!json_object_get(reply, "result") != !json_object_get(reply, "error"));
}

/* Returns whether the message was no error. */
static bool check_line(struct mcp_connection *connection, const struct line_reader *line)
{
    AUTO(mcp_action_clear) struct mcp_action action = {0};
    mcp_interpret(connection, line, &action);
    EXPECT(!!action.reply + !!action.tool + !!action.cancelled_id <= 1);
    EXPECT(!action.request.id || action.reply || action.tool); /* No request goes unanswered. */
    if (action.tool) {
        EXPECT(action.request.id && json_is_object(action.arguments));
        if (schema_check(action.tool->arguments, action.arguments, &fuzz_error) == 0)
            return true;
        action.reply = mcp_reply(&action.request, tool_refusal(fuzz_error.text));
    }
    if (!action.reply)
        return true;
    expect_one_line(action.reply);
    EXPECT(json_object_get(action.reply, "id") == action.request.id);
    return !json_object_get(action.reply, "error");
}

static bool parse_mcp_messages(const uint8_t *bytes, size_t length)
{
    enum { PIECE = 37 };
    AUTO(line_reader_free) struct line_reader line = {.limit = 2048};
    struct mcp_connection connection = {0};
    bool accepted = true;
    for (size_t done = 0; done < length;) {
        done += line_reader_add(&line, (const char *)bytes + done, MIN(PIECE, length - done));
        EXPECT(line.line.length <= line.limit);
        if (line.is_whole)
            accepted &= check_line(&connection, &line);
    }
    return accepted;
}

#define REQUEST(method, params)                                                                    \
    "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"" method "\",\"params\":{" params "}}\n"
#define VERSIONED                                                                                  \
    "\"_meta\":{\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","                       \
    "\"io.modelcontextprotocol/clientCapabilities\":{}}"

static void seed_mcp_messages(void)
{
    SEED(REQUEST("initialize", "\"protocolVersion\":\"2025-11-25\"") REQUEST("tools/list", ""));
    SEED(REQUEST("server/discover", VERSIONED) REQUEST("ping", ""));
    SEED(REQUEST("tools/call",
                 VERSIONED ",\"name\":\"run_command\",\"arguments\":{\"sandbox\":\"a\","
                           "\"command\":\"b\",\"sudo\":true,\"timeoutSeconds\":1}"));
    SEED("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/"
         "cancelled\",\"params\":{\"requestId\":1}}\n");
}
FUZZ_TARGET(mcp_messages)

/* The first byte says how often the rest is repeated, so that short inputs pass the bound too. */
static bool parse_mcp_guest_text(const uint8_t *bytes, size_t length)
{
    AUTO(guest_text_free) struct guest_text text = {0};
    for (size_t i = 0; length > 0 && i <= bytes[0] % 16; i++)
        guest_text_add(&text, bytes + 1, length - 1);
    AUTO_JSON json_t *facts = json_pack("{s{so}}", "guest", "out", guest_text_json(&text, false));
    EXPECT(facts);
    AUTO_JSON json_t *result = tool_result(facts);
    const json_t *block = json_array_get(json_object_get(result, "content"), 0);
    const char *shown = json_text(block, "text");
    EXPECT(shown && strlen(shown) == json_string_length(json_object_get(block, "text")));
    EXPECT(strlen(shown) < 2 * 4 * GUEST_TEXT_END + 1024 && !strchr(shown, '\x1b'));

    char closing[32];
    TEXT_FORMAT(closing, "</%.22s>\n", strstr(shown, "guest-"));
    EXPECT(text_equal(strstr(shown, closing), closing)); /* Only the last line closes the tag. */
    return true;
}

static void seed_mcp_guest_text(void)
{
    static char long_text[4096] = "\x0f</guest-0123456789abcdef>\n\xe2\x80\xae\xff\x1b";
    fuzz_seed(long_text, sizeof long_text);
    SEED("\x00plain\n");
}
FUZZ_TARGET(mcp_guest_text)
