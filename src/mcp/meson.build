mcp_sources = files(
  'guest_text.c',
  'guest_tools.c',
  'lines.c',
  'protocol.c',
  'result.c',
  'sandbox_tools.c',
  'schema.c',
  'server.c',
  'tool.c',
)
